"""How a model did on each row of a batch, by the rules that `evaluate` counts with."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textblend.data.examples import Target, held_labels, shares
from textblend.evaluation.report.sampling import Array
from textblend.runtime.container import Float32
from textblend.runtime.model import Label, Model

_LARGEST = float(np.finfo(np.float32).max)  # of a score that is drawn; no model gives more
_NO_LABEL = "(no label)"


class Answer(NamedTuple):
    """Labels or a score, as the page shows them."""

    labels: tuple[str, ...] = ()
    probability: float | None = None
    score: float | None = None


class Verdicts(ABC):
    """Every attribute has an entry for each row."""

    truths: Array  # a label's column (-1 if unseen), a mask of the labels, or a score
    given: Array  # the data's label, tuple of labels, or score
    answers: Array  # the model's, in the same form
    loss: Array  # 1 for a wrong answer and 0 for a right one, or a score's absolute error
    confidence: Array  # in the answer, or in its worst decision
    severity: Array  # ranks the mistakes

    def __init__(self, model: Model, outputs: Float32, targets: Sequence[Target]) -> None:
        self._labels, self._outputs, self._targets = model.labels, outputs, targets
        self._names = np.array([str(label) for label in self._labels], object)
        self._columns = {name: column for column, name in enumerate(self._names)}
        self._judge(model)

    @abstractmethod
    def _judge(self, model: Model) -> None: ...
    @abstractmethod
    def truth(self, row: int) -> Answer: ...
    @abstractmethod
    def answer(self, row: int) -> Answer: ...
    @abstractmethod
    def focus(self, row: int) -> tuple[Label | None, float]:
        """The label that the row's mistake is about, and its probability."""


class _Single(Verdicts):
    def _judge(self, model: Model) -> None:
        self.given = np.array([self._likeliest(target) for target in self._targets], object)
        self.truths = np.array([self._columns.get(name, -1) for name in self.given])
        self._guesses = self._outputs.argmax(axis=1)
        self.confidence = self.severity = self._outputs.max(axis=1).astype(np.float64)
        threshold = model.abstention.threshold if model.abstention else 0
        self._rightly_abstains = (self.truths < 0) & (self.confidence < threshold)
        self.answers = self._names[self._guesses]
        self.answers[self._rightly_abstains] = _NO_LABEL
        self.loss = ((self._guesses != self.truths) & ~self._rightly_abstains).astype(np.float64)

    def _likeliest(self, target: Target) -> str:
        if isinstance(target, str):
            return target
        mentioned = {str(label): share for label, share in shares(target).items()}
        last = len(self._columns)
        return min(mentioned, key=lambda name: (-mentioned[name], self._columns.get(name, last)))

    def truth(self, row: int) -> Answer:
        share = max(shares(self._targets[row]).values())
        return Answer((self.given[row],), share if share < 1 else None)

    def answer(self, row: int) -> Answer:
        if self._rightly_abstains[row]:
            return Answer()
        return Answer((self.answers[row],), self.confidence[row])

    def focus(self, row: int) -> tuple[Label | None, float]:
        return self._labels[self._guesses[row]], self.confidence[row]


class _Multi(Verdicts):
    def _judge(self, model: Model) -> None:
        guesses = self._outputs >= np.array(model.thresholds, np.float64)
        self.truths = np.zeros(guesses.shape, bool)
        self.given, self.answers = np.empty((2, len(guesses)), object)
        for row, target in enumerate(self._targets):
            self.given[row] = names = tuple(sorted(map(str, held_labels(target))))
            self.answers[row] = tuple(sorted(self._names[guesses[row]]))
            self.truths[row, [self._columns[n] for n in names if n in self._columns]] = True
        self.loss = (self.given != self.answers).astype(np.float64)
        if model.abstention:  # no label is right where the model has none of the row's labels
            self.loss[~(guesses | self.truths).any(axis=1)] = 0
        gaps = np.abs(self._outputs - self.truths) * (guesses != self.truths)
        self._worst = gaps.argmax(axis=1)
        self.confidence = self.severity = gaps.max(axis=1).astype(np.float64)

    def truth(self, row: int) -> Answer:
        return Answer(self.given[row])

    def answer(self, row: int) -> Answer:
        return Answer(self.answers[row])

    def focus(self, row: int) -> tuple[Label | None, float]:
        if not self.severity[row]:  # only a label that the model lacks is missing
            return None, 0.0
        return self._labels[self._worst[row]], float(self._outputs[row, self._worst[row]])


class _Score(Verdicts):
    def _judge(self, model: Model) -> None:
        self.given = np.array(self._targets, np.float64)
        self.truths = self.given.clip(-_LARGEST, _LARGEST)
        self.answers = self.confidence = self._outputs[:, 0].astype(np.float64)
        self.loss = self.severity = np.abs(self.answers - self.truths)

    def truth(self, row: int) -> Answer:
        return Answer(score=self.given[row])

    def answer(self, row: int) -> Answer:
        return Answer(score=self.answers[row])

    def focus(self, row: int) -> tuple[Label | None, float]:
        return None, self.answers[row]


_KINDS: dict[str, type[_Single | _Multi | _Score]] = {
    "single": _Single,
    "multi": _Multi,
    "score": _Score,
}


def judge(model: Model, outputs: Float32, targets: Sequence[Target]) -> Verdicts:
    return _KINDS[model.task](model, outputs, targets)
