"""The errors that textblend raises for a mistake its user can mend."""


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


class MissingExtraError(TextBlendError, ImportError):
    """An optional package is not installed."""
