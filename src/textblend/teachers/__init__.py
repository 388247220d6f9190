"""Teachers, one kind a file. `protocol.py` says what a teacher is."""
