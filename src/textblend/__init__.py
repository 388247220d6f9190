"""Blend an accurate teacher into a tiny text classifier that predicts in microseconds."""

from textblend.errors import TextBlendError
from textblend.inference.loading import load
from textblend.runtime.model import Model

__version__ = "0.1.0"
__all__ = ["Model", "TextBlendError", "__version__", "load"]
