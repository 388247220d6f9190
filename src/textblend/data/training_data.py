"""Read all that one training run is given: labelled, validation and unlabelled data."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled, unlabelled_texts, validation_rows
from textblend.data.sources import as_source, expand
from textblend.errors import ConfigError, DataError
from textblend.progress import Reporter
from textblend.runtime.model import Label, Model
from textblend.tasks import TASKS


@dataclass(frozen=True)
class TrainingData:
    train: Examples
    valid: Examples | None
    unlabelled: list[str]
    are_soft: bool  # the training labels were given as probabilities
    files: dict[str, list[str]]  # those that were read, by role


def read_training_data(
    data: Any,
    valid: Any,
    unlabelled: Any,
    labels: Iterable[Label] | None,
    start: Model | None,
    read_arguments: Mapping[str, Any],
    reporter: Reporter,
) -> TrainingData:
    """The arguments are those of `textblend.train`. `start` is the model to train further.

    `data` and `valid` may also be `Examples`, from an adapter that follows another library's rules.
    """
    names = () if labels is None else _label_names(labels)
    arguments = {"task": start and start.task, **read_arguments}
    options = ReadOptions.from_arguments(**arguments, known_labels=start.labels if start else names)
    options = dataclasses.replace(options, matrix_labels=tuple(map(str, names)))
    files, are_soft, texts = {}, False, []
    if isinstance(data, Examples):
        examples = _without_blank_texts(data, reporter)
    else:
        data = as_source(data, labelled=True)
        files["data"] = expand(data)
        reading, examples = read_labelled(data, options)
        reading.report(reporter)
        are_soft = reading.soft
    if names:
        examples = _with_label_names(examples, names)
    if not isinstance(valid, Examples | None):
        valid = as_source(valid, labelled=True, name="valid")
        files["validation"] = expand(valid)
        valid = validation_rows(valid, options, examples, reporter)
    if unlabelled is not None and not (isinstance(unlabelled, list | tuple) and not unlabelled):
        unlabelled = as_source(unlabelled, labelled=False, name="unlabelled")
        files["unlabelled"] = expand(unlabelled)
        texts = unlabelled_texts(unlabelled, options, reporter)
    return TrainingData(examples, valid, texts, are_soft, files)


def _label_names(labels: Iterable[Label]) -> tuple[Label, ...]:
    is_ordered = isinstance(labels, Iterable) and not isinstance(labels, set | frozenset)
    names = tuple(labels) if is_ordered and not isinstance(labels, str | bytes) else ()
    names = tuple(name.item() if isinstance(name, np.generic) else name for name in names)
    names = tuple(int(name) if isinstance(name, bool) else name for name in names)
    if set(map(type, names)) not in ({str}, {int}) or len(set(names)) < len(names):
        raise ConfigError(
            "labels must list the name of each label once, in order, as all strings or all "
            "integers. To give each text its label, pass (texts, labels) as the data."
        )
    return names


def _with_label_names(examples: Examples, names: tuple[Label, ...]) -> Examples:
    if not TASKS[examples.task].has_labels:
        raise ConfigError("A score has no labels to name. Leave out labels.")
    known = set(map(str, names))
    if unknown := [label for label in examples.labels() if str(label) not in known]:
        raise DataError(f"The data has the label {unknown[0]!r:.60}, which labels does not list.")
    return dataclasses.replace(examples, label_names=names)


def _without_blank_texts(examples: Examples, reporter: Reporter) -> Examples:
    kept = examples.take(row for row, text in enumerate(examples.texts) if text.strip())
    if n_blank := len(examples) - len(kept):
        reporter.notice(f"Left out {n_blank:,} of the {len(examples):,} rows, which have no text.")
    return kept
