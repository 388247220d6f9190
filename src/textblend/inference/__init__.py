"""Loading a model file of any kind, and the kinds other than table models.

Those are our own networks, Hugging Face transformers and ensembles. torch is imported only when a
file needs it.
"""
