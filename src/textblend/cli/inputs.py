"""What the commands need besides their data, and checks on how it is read."""

import dataclasses

from textblend.cli.output import notice, report_reading
from textblend.cli.torchrun import world_size
from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import Reading, expand, read_labelled, read_texts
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


def check_text_column(reading: Reading, how: ReadOptions) -> None:
    if how.text_columns and reading.format == "lines":
        raise ConfigError(
            f"{reading.source} is read as plain lines, which have no columns. "
            "Drop --text-column, or give another --format."
        )


def validation_rows(paths: list[str], how: ReadOptions, examples: Examples) -> Examples:
    known = tuple(dict.fromkeys([*how.known_labels, *map(str, examples.labels())]))
    how = dataclasses.replace(how, task=examples.task, known_labels=known, weight_column=None)
    reading, rows = read_labelled(paths, how)
    report_reading(reading)
    return rows


def corpus_texts(paths: list[str], how: ReadOptions, *, is_main: bool = True) -> list[str]:
    """--text-column is about the main corpus, so another may still be plain lines."""
    reading, texts = read_texts(paths, how)
    if is_main:
        check_text_column(reading, how)
    if not texts:
        raise reading.no_text_error()
    report_reading(reading)
    return texts


def unlabelled_texts(paths: list[str], how: ReadOptions) -> list[str]:
    how = ReadOptions(text_columns=how.text_columns, encoding=how.encoding, no_header=how.no_header)
    reading, texts = read_texts(paths, how)
    report_reading(reading)
    notice(f"{reading.source}: read {len(texts):,} unlabelled texts.")
    return texts
