"""What the commands need besides their data, and checks on how it is read."""

import dataclasses

from textblend.cli.output import notice, report_reading
from textblend.cli.torchrun import n_processes
from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import Reading, read_labelled, read_texts
from textblend.errors import ConfigError, DataError
from textblend.extras import require_extra


def require_train_extra(*packages: str, is_shared: bool = False) -> None:
    """A command that `is_shared` divides its work among the processes that torchrun starts."""
    if n_processes() > 1 and not is_shared:
        raise ConfigError("Only train and lm train run under torchrun. Run this one without it.")
    require_extra("train", "This command", *packages)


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
    report_reading(reading)
    if not texts:
        raise DataError(f"{reading.source} has no text.")
    return texts


def unlabelled_texts(paths: list[str], how: ReadOptions) -> list[str]:
    how = ReadOptions(text_columns=how.text_columns, encoding=how.encoding, no_header=how.no_header)
    reading, texts = read_texts(paths, how)
    report_reading(reading)
    notice(f"{reading.source}: read {len(texts):,} unlabelled texts.")
    return texts
