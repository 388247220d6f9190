"""Train a saved student further, for `--from`.

`route.py` runs the stages in order, `fine_tuning.py` adjusts the student, and `retention.py` checks
that it keeps what it knew.
"""
