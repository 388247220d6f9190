"""Distil a teacher into a student. Start at `recipe.py`."""
