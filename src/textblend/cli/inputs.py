"""What the commands need besides their data, and checks on how it is read."""

from textblend.cli.torchrun import world_size
from textblend.data.options import ReadOptions
from textblend.data.sources import expand
from textblend.errors import ConfigError, DataError
from textblend.extras import require_extra


def require_train_extra(*packages: str, is_shared: bool = False) -> None:
    """A command that `is_shared` divides its work among the processes that torchrun starts."""
    if world_size() > 1 and not is_shared:
        raise ConfigError("Only train and lm train run under torchrun. Run this one without it.")
    require_extra("train", "This command", *packages)


def check_given(texts: list[str] | None, files: list[str] | None, how: ReadOptions) -> None:
    """For a command that takes its texts from --text or from files."""
    if texts and files:
        raise ConfigError("Give either a file or --text, not both.")
    if texts and (how.text_columns or how.no_header or how.format):
        raise ConfigError(
            "--format, --text-column and --no-header say how to read a file, so they do not go "
            "with --text. For predict's results, there is --output-format."
        )
    for phrase in (file for file in files or () if " " in file):
        try:
            expand([phrase])
        except DataError as error:
            raise DataError(f"{error} If that is the text itself, put --text before it.") from None
