"""What a model file says of its task and labels, checked before anything relies on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from textblend.architectures import ARCHITECTURES
from textblend.errors import ModelFileError
from textblend.limits import MAX_LABELS
from textblend.runtime.abstention import NEVER
from textblend.runtime.container import Metadata, require

TASKS = ("single", "multi", "score")  # core/core.h has the same order
TRANSFORMER, ENSEMBLE, LANGUAGE_MODEL = "transformer", "ensemble", "language-model"

_LABEL_TYPES = {"str": str, "int": int}
_MAX_CUTS, _MAX_ANSWERS = 1000, 100_000_000


def new_metadata(
    architecture: str, labels: Sequence[str | int], task: str, thresholds: Sequence[float] | None
) -> Metadata:
    """What every kind of model has. A multi-label model's `thresholds` default to 0.5."""
    if task == "multi" and thresholds is None:
        thresholds = [0.5] * len(labels)
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    metadata: Metadata = {
        "architecture": architecture,
        "task": task,
        "label_type": "str" if all(isinstance(label, str) for label in labels) else "int",
        "labels": labels,
        "training": {},
    }
    if thresholds is not None:
        metadata["thresholds"] = [float(threshold) for threshold in thresholds]
    return metadata


@contextmanager
def building() -> Iterator[None]:
    """Complete the message of a check that a new model fails."""
    try:
        yield
    except ModelFileError as error:
        raise ModelFileError(f"Cannot build the model: {error}.") from error


def check_metadata(metadata: Metadata) -> None:
    require(
        metadata.get("architecture") != LANGUAGE_MODEL,
        "it is a language model, which has no labels; give it to textblend train as --teacher",
    )
    for key, known in (
        ("architecture", (*ARCHITECTURES, TRANSFORMER, ENSEMBLE)),
        ("task", TASKS),
        ("label_type", tuple(_LABEL_TYPES)),
    ):
        value = metadata.get(key)
        require(value in known, f"its {key}, {value!r:.40}, is unknown; upgrade textblend")
    task, label_type = metadata["task"], _LABEL_TYPES[metadata["label_type"]]
    require(
        isinstance(labels := metadata.get("labels"), list)
        and all(type(label) is label_type for label in labels)
        and 0 < len(labels) == len(set(labels)),
        "its labels must be distinct, and all strings or all integers",
    )
    n_labels = len(metadata["labels"])
    require(n_labels <= MAX_LABELS, f"it has {n_labels:,} labels and the limit is {MAX_LABELS:,}")
    require(task != "score" or n_labels == 1, "a score model must have one label, the score's name")
    thresholds = metadata.get("thresholds")
    if task == "multi":
        require(
            isinstance(thresholds, list)
            and len(thresholds) == n_labels
            and all(type(value) in (int, float) and 0 <= value <= 1 for value in thresholds),
            "a multi-label model must have a threshold from 0 to 1 for each label",
        )
    else:
        require(thresholds is None, "only a multi-label model has thresholds")
    require(isinstance(metadata.get("training"), dict), "its training record is missing")
    require(_is_calibration(metadata.get("calibration"), task), "its calibration is invalid")
    require(_is_abstention(metadata.get("abstention"), task), "its abstention is invalid")


def _are_numbers(values: Any, low: float, high: float) -> bool:
    return isinstance(values, list) and all(
        type(value) in (int, float) and low <= value <= high for value in values
    )


def _is_calibration(record: Any, task: str) -> bool:
    if not isinstance(record, dict):
        return record is None
    if task == "score":
        quantiles = record.get("quantiles")
        return _are_numbers(quantiles, -1e39, 1e39) and len(record["quantiles"]) > 1
    cuts = record.get("cuts")
    return isinstance(cuts, list) and len(cuts) <= _MAX_CUTS and all(map(_is_cut, cuts))


def _is_cut(cut: Any) -> bool:
    if not (_are_numbers(cut, 0, _MAX_ANSWERS) and len(cut) == 3):
        return False
    threshold, n, n_wrong = cut
    return bool(threshold <= 1 and type(n) is type(n_wrong) is int and n >= max(n_wrong, 1))


def _is_abstention(rule: Any, task: str) -> bool:
    if not isinstance(rule, dict) or task == "score":
        return rule is None
    shares = [rule.get("min_precision"), rule.get("coverage")]
    return (
        rule.keys() == {"threshold", "min_precision", "coverage"}
        and _are_numbers([rule["threshold"]], 0, NEVER)
        and (shares == [None, None] or _are_numbers(shares, 0, 1))
    )


LOCAL_PREFIX = "local:"  # and then a size in bytes: what a stored plan has in place of a path


def public_name(name: str | None) -> str | None:
    """The size of a file or folder is enough to tell whether a replay is given the same one."""
    if name is None or name in ("auto", "none", *ARCHITECTURES):
        return name
    path = Path(name)
    if not (path.exists() or path.is_absolute()):
        return name
    files = path.iterdir() if path.is_dir() else [path]
    return f"{LOCAL_PREFIX}{sum(file.stat().st_size for file in files if file.is_file())}"
