"""Supervised learning on one dataset: what teachers and students have in common."""
