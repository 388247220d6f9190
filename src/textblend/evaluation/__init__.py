"""How good a model is. Nothing here imports torch or scikit-learn."""
