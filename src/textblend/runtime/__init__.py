"""Model files and prediction. Nothing here imports torch."""
