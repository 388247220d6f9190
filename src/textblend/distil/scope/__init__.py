"""Teach a student which texts are out of scope.

`similarity.py` learns from the teacher how near a text is to the training rows, when `stages.py`
finds time for it. `term.py` turns that, and any rows that the user marked as out of scope, into the
student's scope term.
"""
