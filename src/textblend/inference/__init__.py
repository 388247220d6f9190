"""Opening any model file, and the models that are not tables. Only networks import torch."""
