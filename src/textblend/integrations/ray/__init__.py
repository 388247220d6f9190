"""Predict for many shards with Ray, resuming where an earlier run stopped.

`predict` directs a run. `shards` is the work on one shard, `result_folder` keeps the results, and
`cluster` holds all the code that calls Ray.
"""
