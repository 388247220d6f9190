"""A datatrove step that keeps or drops documents by a model's labels or score."""

import math
import os
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.data.names import listed
from textblend.errors import ConfigError, MissingExtraError
from textblend.inference.loading import load
from textblend.runtime.batching import check_count
from textblend.runtime.container import Float32
from textblend.runtime.model import Label, Model
from textblend.tasks import TASKS

if find_spec("datatrove") is None:
    raise MissingExtraError("textblend.datatrove needs datatrove. Run: pip install datatrove")

from datatrove.data import Document
from datatrove.pipeline.filters.base_filter import BaseFilter
from datatrove.pipeline.writers.disk_base import DiskWriter

__all__ = ["TextBlendFilter"]

Rule = Label | tuple[Label, float]  # a label, or a label and its lowest probability


class TextBlendFilter(BaseFilter):  # type: ignore[misc]
    """Keeps a document that matches any of `keep_labels` and none of `remove_labels`.

    A rule is a label, which matches if the model predicts it, or a pair of a label and the lowest
    probability that matches. A score model keeps documents from `min_score` to `max_score` instead.
    With no rule, every document is kept. A document with no text matches no rule.

    The prediction is added to the metadata, under names that start with `metadata_prefix`.
    If `model` is a path or a Hub reference, each task loads it when it first needs it.
    """

    name = "textblend"

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        *,
        keep_labels: Rule | Sequence[Rule] | None = None,
        remove_labels: Rule | Sequence[Rule] | None = None,
        min_score: float | None = None,
        max_score: float | None = None,
        metadata_prefix: str | None = "textblend_",
        exclusion_writer: DiskWriter | None = None,
        batch_size: int = 256,
    ) -> None:
        check_count("batch_size", batch_size)
        super().__init__(exclusion_writer, batch_size)
        self.model, self.metadata_prefix = model, metadata_prefix
        self.keep_labels = _parse_rules("keep_labels", keep_labels)
        self.remove_labels = _parse_rules("remove_labels", remove_labels)
        self.min_score = -math.inf if min_score is None else _number("min_score", min_score)
        self.max_score = math.inf if max_score is None else _number("max_score", max_score)
        if self.min_score > self.max_score:
            raise ConfigError("min_score is above max_score, so no document would be kept.")
        self._loaded: Model | None = None

    def filter(self, doc: Document) -> bool | tuple[bool, str]:
        return self.filter_batch([doc])[0]

    def filter_batch(self, batch: list[Document]) -> list[bool | tuple[bool, str]]:
        model = self._loaded = self._loaded or self._load()
        outputs = model.outputs([doc.text for doc in batch])
        fields, reasons = _metadata(model, outputs), self._drop_reasons(model, outputs)
        for row in (row for row, doc in enumerate(batch) if not doc.text.strip()):
            self.stat_update("no_text")
            reasons[row] = "no_text" if self.keep_labels or self._has_range else ""
            for field, column in fields.items():
                column[row] = _null_metadata(model)[field]
        if self.metadata_prefix is not None:
            for field, column in fields.items():
                for doc, value in zip(batch, column, strict=True):
                    doc.metadata[self.metadata_prefix + field] = value
        return [(False, reason) if reason else True for reason in reasons]

    @property
    def _has_range(self) -> bool:
        return (self.min_score, self.max_score) != (-math.inf, math.inf)

    def _load(self) -> Model:
        """Load the model, and check that the rules suit it."""
        model = self.model if isinstance(self.model, Model) else load(self.model)
        named = [label for label, _ in self.keep_labels + self.remove_labels]
        labels = list(map(str, model.labels))
        if not TASKS[model.task].has_labels and named:
            raise ConfigError("This model gives a score. Filter with min_score or max_score.")
        if TASKS[model.task].has_labels and self._has_range:
            raise ConfigError("This model gives labels. Filter with keep_labels or remove_labels.")
        if unknown := [label for label in named if label not in labels]:
            raise ConfigError(f"The model has no label {unknown[0]!r}. It has {listed(labels)}.")
        return model

    def _drop_reasons(self, model: Model, outputs: Float32) -> list[str]:
        """For each document, the name of the argument that drops it, or "" if it is kept."""
        if not TASKS[model.task].has_labels:
            scores = outputs[:, 0].astype(np.float64)
            drops = {"min_score": scores < self.min_score, "max_score": scores > self.max_score}
        else:
            drops = {"remove_labels": _matches(self.remove_labels, model, outputs)}
            if self.keep_labels:
                drops["keep_labels"] = ~_matches(self.keep_labels, model, outputs)
        return list(np.select(list(drops.values()), list(drops), "").tolist())


def _metadata(model: Model, outputs: Float32) -> dict[str, list[Any]]:
    """A column of values for each metadata field.

    No value is None or an empty list, as a Parquet writer takes its types from the first document.
    """
    if not TASKS[model.task].has_labels:
        return {"score": model.decide(outputs)}
    if TASKS[model.task].is_multi_label:
        names = list(map(str, model.labels))
        return {"probabilities": [dict(zip(names, row, strict=True)) for row in outputs.tolist()]}
    fields = {
        "label": list(map(model.labels.__getitem__, outputs.argmax(axis=1).tolist())),
        "confidence": outputs.max(axis=1).tolist(),
    }
    if model.abstention:
        fields["abstains"] = [label is None for label in model.decide(outputs)]
    return fields


def _null_metadata(model: Model) -> dict[str, Any]:
    """Each field's value for a document with no text: a stand-in for null, of the field's type."""
    numbers = [label for label in model.labels if isinstance(label, int)]
    return {
        "label": min([0, *numbers]) - 1 if numbers else "",
        "confidence": math.nan,
        "abstains": True,
        "probabilities": dict.fromkeys(map(str, model.labels), math.nan),
        "score": math.nan,
    }


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise ConfigError(f"{name} must be a number, not {value!r:.40}.")
    return float(value)


def _parse_rules(name: str, given: Any) -> list[tuple[str, float | None]]:
    """One rule or several, each as a label's name and its lowest probability, if any."""
    if given is None:
        return []
    is_one = isinstance(given, str | dict) or not isinstance(given, Iterable) or _is_pair(given)
    rules: list[tuple[str, float | None]] = []
    for rule in [given] if is_one else given:
        label, minimum = rule if _is_pair(rule) else (rule, None)
        if not isinstance(label, str | Integral) or not (minimum is None or 0 <= minimum <= 1):
            raise ConfigError(
                f"{name} takes labels, or pairs of a label and a probability, not {rule!r:.60}."
            )
        rules.append((str(label), minimum))
    if name == "keep_labels" and not rules:
        raise ConfigError("keep_labels is empty, so no document would be kept.")
    return rules


def _is_pair(rule: Any) -> bool:
    """Whether this is a label and a probability. Two integers are taken for two labels."""
    if not (isinstance(rule, tuple | list) and len(rule) == 2 and isinstance(rule[1], Real)):
        return False
    return isinstance(rule[0], str) or not isinstance(rule[1], Integral)


def _matches(
    rules: list[tuple[str, float | None]], model: Model, outputs: Float32
) -> NDArray[np.bool_]:
    """For each document, whether any of the rules matches it."""
    matched, labels = np.zeros(len(outputs), bool), model.labels
    names = list(map(str, labels))
    for name, minimum in rules:
        if minimum is not None:
            matched |= outputs[:, names.index(name)].astype(np.float64) >= minimum
    if plain := {labels[names.index(name)] for name, minimum in rules if minimum is None}:
        predicted = (
            row if TASKS[model.task].is_multi_label else [row] for row in model.decide(outputs)
        )
        matched |= np.array([not plain.isdisjoint(row) for row in predicted], bool)
    return matched
