"""Predict for many shards with Ray, resuming where an earlier run stopped."""
