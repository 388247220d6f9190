"""Training on few rows, by cross-validation.

A tenth of a small file is too few rows to choose or calibrate a model on, and too many to leave
untrained on. So the whole recipe is fitted once for each fold, and then once on every row. Choices,
calibration and the reported figures all rest on the folds' predictions for rows they did not see.

`route.py` runs the stages in order, and `folds.py` does their work.
"""
