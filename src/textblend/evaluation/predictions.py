"""Compare a batch of predictions with the true labels, row by row.

metrics.py keeps only totals. This module says which rows are wrong and how badly, by the same
rules, for a result's list of errors and for the report.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from textblend.data.examples import Target, held_labels, shares
from textblend.evaluation.streaming import Array
from textblend.runtime.abstention import Abstention
from textblend.runtime.container import Float32
from textblend.runtime.model import Label, Model
from textblend.tasks import MULTI, SCORE, SINGLE, TASKS, Task

_MAX_SCORE = float(np.finfo(np.float32).max)  # no model gives more, and plots would overflow
_NO_LABEL = "(no label)"


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What it takes to interpret a model's outputs. A result keeps this instead of the weights."""

    task: Task
    architecture: str
    labels: list[Label]
    columns: dict[str, int]  # of the outputs, by label as a string, so that 7 matches a file's "7"
    abstention: Abstention | None
    thresholds: list[float] | None
    usual_thresholds: list[float] | None  # those that it has when it does not abstain

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(
            task=TASKS[model.task],
            architecture=model.architecture,
            labels=model.labels,
            columns={str(label): column for column, label in enumerate(model.labels)},
            abstention=model.abstention,
            thresholds=model.thresholds,
            usual_thresholds=(model.abstaining() if model.abstention else model).thresholds,
        )

    def own_label(self, name: str) -> Label:
        """A label as the model has it, which may be an integer. An unseen one stays a string."""
        return self.labels[self.columns[name]] if name in self.columns else name


def true_label(target: Target, columns: Mapping[str, int]) -> str:
    """A single-label row's label. For soft labels, the most probable, or the model's first such."""
    if isinstance(target, str):
        return target
    given = {str(label): share for label, share in shares(target).items()}
    return min(given, key=lambda name: (-given[name], columns.get(name, len(columns))))


class Answer(NamedTuple):
    """One row's labels or score, true or predicted, as the report shows it."""

    labels: tuple[str, ...] = ()
    probability: float | None = None
    score: float | None = None


class Predictions(ABC):
    """A batch of rows with a model's predictions. Each array has an entry for every row."""

    actual: Array  # the true label, tuple of labels or score
    predicted: Array  # the model's, in the same form
    truths: Array  # `actual` as numbers: a label's column (-1 if unseen), a mask, or the score
    loss: Array  # 1 for a wrong prediction and 0 for a right one, or a score's absolute error
    confidence: Array  # in the prediction, or in the worst mistake among several labels
    severity: Array  # the higher, the earlier a mistake is listed

    def __init__(self, model: ModelInfo, outputs: Float32, targets: Sequence[Target]) -> None:
        """outputs: (n_rows, n_labels), as `Model.outputs` gives them."""
        self.model, self.outputs, self.targets = model, outputs, targets
        self._names = np.array(list(model.columns), object)
        self._compare()

    @abstractmethod
    def _compare(self) -> None:
        """Set the arrays."""

    @abstractmethod
    def error(self, row: int) -> dict[str, Any]:
        """What `Evaluation.errors` says about a wrong row's prediction, as plain Python values."""

    @abstractmethod
    def truth(self, row: int) -> Answer: ...

    @abstractmethod
    def answer(self, row: int) -> Answer: ...

    def mistaken_label(self, row: int) -> tuple[Label, float] | None:
        """The label that the model is most wrong about in a row, and its probability."""
        return None


class _SingleLabel(Predictions):
    def _compare(self) -> None:
        columns, abstention = self.model.columns, self.model.abstention
        self.actual = np.array([true_label(target, columns) for target in self.targets], object)
        self.truths = np.array([columns.get(name, -1) for name in self.actual])
        self._best = self.outputs.argmax(axis=1)
        self.confidence = self.severity = self.outputs.max(axis=1).astype(np.float64)
        threshold = abstention.threshold if abstention else 0
        self._rightly_abstains = (self.truths < 0) & (self.confidence < threshold)
        self.predicted = self._names[self._best]
        self.predicted[self._rightly_abstains] = _NO_LABEL
        self.loss = ((self._best != self.truths) & ~self._rightly_abstains).astype(np.float64)

    def error(self, row: int) -> dict[str, Any]:
        return {
            "label": self.model.own_label(self.actual[row]),
            "predicted": self.model.labels[self._best[row]],
            "confidence": float(self.confidence[row]),
        }

    def truth(self, row: int) -> Answer:
        share = max(shares(self.targets[row]).values())
        return Answer((self.actual[row],), share if share < 1 else None)

    def answer(self, row: int) -> Answer:
        if self._rightly_abstains[row]:
            return Answer()
        return Answer((self.predicted[row],), self.confidence[row])

    def mistaken_label(self, row: int) -> tuple[Label, float]:
        return self.model.labels[self._best[row]], self.confidence[row]


class _MultiLabel(Predictions):
    def _compare(self) -> None:
        columns = self.model.columns
        chosen = self.outputs >= np.array(self.model.thresholds, np.float64)
        self.truths = np.zeros(chosen.shape, bool)
        self.actual, self.predicted = np.empty((2, len(chosen)), object)
        for row, target in enumerate(self.targets):
            self.actual[row] = names = tuple(sorted(map(str, held_labels(target))))
            self.predicted[row] = tuple(sorted(self._names[chosen[row]]))
            self.truths[row, [columns[name] for name in names if name in columns]] = True
        self.loss = (self.actual != self.predicted).astype(np.float64)
        if self.model.abstention:  # abstaining is right where all the row's labels are unseen
            self.loss[~(chosen | self.truths).any(axis=1)] = 0
        gaps = np.abs(self.outputs - self.truths) * (chosen != self.truths)
        self._worst = gaps.argmax(axis=1)
        self.confidence = self.severity = gaps.max(axis=1).astype(np.float64)

    def error(self, row: int) -> dict[str, Any]:
        return {
            "label": list(map(self.model.own_label, self.actual[row])),
            "predicted": list(map(self.model.own_label, self.predicted[row])),
            "confidence": float(self.confidence[row]),
        }

    def truth(self, row: int) -> Answer:
        return Answer(self.actual[row])

    def answer(self, row: int) -> Answer:
        return Answer(self.predicted[row])

    def mistaken_label(self, row: int) -> tuple[Label, float] | None:
        if not self.severity[row]:  # the only mistake is a missing unseen label
            return None
        column = self._worst[row]
        return self.model.labels[column], float(self.outputs[row, column])


class _Score(Predictions):
    def _compare(self) -> None:
        self.actual = np.array(self.targets, np.float64)
        self.truths = self.actual.clip(-_MAX_SCORE, _MAX_SCORE)
        self.predicted = self.confidence = self.outputs[:, 0].astype(np.float64)
        self.loss = self.severity = np.abs(self.predicted - self.truths)

    def error(self, row: int) -> dict[str, Any]:
        actual, predicted = float(self.actual[row]), float(self.predicted[row])
        return {"label": actual, "predicted": predicted, "error": abs(predicted - actual)}

    def truth(self, row: int) -> Answer:
        return Answer(score=self.actual[row])

    def answer(self, row: int) -> Answer:
        return Answer(score=self.predicted[row])


_BY_TASK: dict[Task, type[_SingleLabel | _MultiLabel | _Score]] = {
    SINGLE: _SingleLabel,
    MULTI: _MultiLabel,
    SCORE: _Score,
}


def compare_rows(model: ModelInfo, outputs: Float32, targets: Sequence[Target]) -> Predictions:
    return _BY_TASK[model.task](model, outputs, targets)
