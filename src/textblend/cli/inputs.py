"""What the commands that train need besides their data."""

import dataclasses
from importlib.util import find_spec

from textblend.cli.output import notice, report_reading
from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled, read_texts
from textblend.errors import DataError, TextBlendError

_TRAIN_EXTRA = ("torch", "transformers", "sklearn", "scipy")


def require_train_extra(*others: str) -> None:
    if missing := [name for name in (*_TRAIN_EXTRA, *others) if find_spec(name) is None]:
        raise TextBlendError(
            f"Training needs {missing[0]}, which comes with the train extra. "
            'In textblend\'s folder, run: pip install ".[train]"'
        )


def validation_rows(paths: list[str], how: ReadOptions, examples: Examples) -> Examples:
    known = tuple(dict.fromkeys([*how.known_labels, *map(str, examples.labels())]))
    how = dataclasses.replace(how, task=examples.task, known_labels=known, weight_column=None)
    reading, rows = read_labelled(paths, how)
    report_reading(reading)
    return rows


def corpus_texts(paths: list[str], how: ReadOptions) -> list[str]:
    reading, texts = read_texts(paths, how)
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
