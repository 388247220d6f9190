"""The errors that textblend raises for a mistake its user can mend."""

from typing import Any


class TextBlendError(Exception):
    """Base class. The message is complete, so the command line prints it and nothing else."""


class DataError(TextBlendError, ValueError):
    """Texts, labels or a data file cannot be used as they are."""


class ConfigError(TextBlendError, ValueError):
    """A setting is unknown or out of range."""


class ModelFileError(TextBlendError, ValueError):
    """A model file is missing, damaged or of a newer format."""


class TeacherError(TextBlendError, ValueError):
    """A teacher cannot be loaded or trained."""


class TrainingError(TextBlendError, ValueError):
    """Training finished, but its model is not what was asked for. `model` holds the work."""

    def __init__(self, message: str, model: Any = None, is_usable: bool = False) -> None:
        super().__init__(message)
        self.model = model
        self.is_usable = is_usable  # it is a good model, and only lacks the precision wanted


class TextBlendWarning(UserWarning):
    """What the command line prints as a notice."""


class MissingExtraError(TextBlendError, ImportError):
    """An optional package is not installed."""
