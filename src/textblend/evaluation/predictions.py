"""Compare a batch of predictions with the true labels, row by row.

tallies.py keeps only totals. This module says which rows are wrong and how badly, by the same
rules, for a result's list of errors and for the report.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from textblend.data.examples import Target, held_labels, shares
from textblend.evaluation.streaming import Array, Columns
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
    out_of_scope: str | None  # the label of the rows that it should abstain on
    counts_answers: bool  # whether to count what it answers and what it hands over

    @classmethod
    def of(cls, model: Model, out_of_scope: str | None = None) -> Self:
        """If `out_of_scope` is a label of the model, it is left out: giving it is abstaining."""
        kept = [at for at, label in enumerate(model.labels) if str(label) != out_of_scope]

        def of_kept(values: list[Any] | None) -> list[Any]:
            return [values[at] for at in kept] if values else []

        labels, usual = of_kept(model.labels), model.abstaining() if model.abstention else model
        return cls(
            task=TASKS[model.task],
            architecture=model.architecture,
            labels=labels,
            columns={str(label): column for column, label in enumerate(labels)},
            abstention=model.abstention,
            thresholds=of_kept(model.thresholds) or None,
            usual_thresholds=of_kept(usual.thresholds) or None,
            out_of_scope=out_of_scope,
            counts_answers=bool(model.abstention) or out_of_scope is not None,
        )

    @property
    def out_of_scope_target(self) -> Target:
        """The target that stands for an out-of-scope row."""
        assert self.out_of_scope is not None
        return (self.out_of_scope,) if self.task.is_multi_label else self.out_of_scope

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

    def __init__(
        self, model: ModelInfo, outputs: Float32, targets: Sequence[Target], is_answered: Array
    ) -> None:
        """outputs: (n_rows, n_labels), with a column for each of `model.labels`."""
        self.model, self.outputs, self.targets = model, outputs, targets
        self.is_answered, self.is_in_scope = is_answered, np.ones(len(targets), bool)
        if model.out_of_scope is not None:
            outside = model.out_of_scope_target
            self.is_in_scope = np.array([target != outside for target in targets])
        self._names = np.array(list(model.columns), object)
        self._compare()

    def columns(self) -> Columns:
        """What a `ModelTally` needs to know about each row."""
        columns = bare_columns(self.outputs, self.targets)
        if self.model.counts_answers:
            columns |= {
                "is_in_scope": self.is_in_scope,
                "is_answered": self.is_answered,
                "is_wrong_answer": self.is_answered & (self.loss > 0),
                **self._label_counts(),
            }
        return columns

    def _label_counts(self) -> Columns:
        """How many labels each row has, gets without abstention, gets, and gets rightly."""
        return {}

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
        self._rightly_abstains |= ~self.is_in_scope & ~self.is_answered
        self.predicted = self._names[self._best]
        self.predicted[self._rightly_abstains] = _NO_LABEL
        self.loss = ((self._best != self.truths) & ~self._rightly_abstains).astype(np.float64)

    def _label_counts(self) -> Columns:
        return {
            "n_true": self.is_in_scope,
            "n_usual": np.ones(len(self.targets), bool),
            "n_given": self.is_answered,
            "n_right": self.is_answered & (self._best == self.truths),
        }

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
        reached = self.outputs >= np.array(self.model.thresholds, np.float64)
        chosen = self._chosen = reached & self.is_answered[:, None]
        self.truths = np.zeros(chosen.shape, bool)
        self.actual, self.predicted = np.empty((2, len(chosen)), object)
        for row, target in enumerate(self.targets):
            self.actual[row] = names = tuple(sorted(map(str, held_labels(target))))
            self.predicted[row] = tuple(sorted(self._names[chosen[row]]))
            self.truths[row, [columns[name] for name in names if name in columns]] = True
        self.loss = (self.actual != self.predicted).astype(np.float64)
        if self.model.abstention:  # abstaining is right where all the row's labels are unseen
            self.loss[~(chosen | self.truths).any(axis=1)] = 0
        self.loss[~self.is_in_scope & ~self.is_answered] = 0
        gaps = np.abs(self.outputs - self.truths) * (chosen != self.truths)
        self._worst = gaps.argmax(axis=1)
        self.confidence = self.severity = gaps.max(axis=1).astype(np.float64)

    def _label_counts(self) -> Columns:
        usual = self.outputs >= np.array(self.model.usual_thresholds, np.float64)
        return {
            "n_true": np.array(list(map(len, self.actual))) * self.is_in_scope,
            "n_usual": (self._chosen | usual).sum(axis=1),
            "n_given": self._chosen.sum(axis=1),
            "n_right": (self._chosen & self.truths).sum(axis=1),
        }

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


def predict_rows(
    model: Model, info: ModelInfo, texts: list[str], targets: Sequence[Target]
) -> Predictions:
    outputs, is_answered = model.outputs(texts), np.ones(len(texts), bool)
    if info.counts_answers:
        decisions = model.decide(outputs)
        given = decisions if info.task.is_multi_label else ([label] for label in decisions)
        labels = set(info.labels)
        is_answered = np.array([not labels.isdisjoint(row) for row in given])
    if len(info.labels) < outputs.shape[1]:
        outputs = outputs[:, [str(label) in info.columns for label in model.labels]]
    return _BY_TASK[info.task](info, outputs, targets, is_answered)


def bare_columns(outputs: Float32, targets: Sequence[Target]) -> Columns:
    """All that a `ModelTally` needs if it counts no answers."""
    return {"outputs": outputs, "targets": np.fromiter(targets, object, len(targets))}
