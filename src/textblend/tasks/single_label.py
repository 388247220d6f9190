"""Each text has exactly one label: softmax, cross-entropy and accuracy."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textblend.tasks.base import EPSILON, Doubles, Floats, Gain, Headline, Task, Thresholds, bounded
from textblend.tasks.rank_metrics import Mask, Values
from textblend.units import counted

if TYPE_CHECKING:
    from torch import Tensor


class SingleLabel(Task):
    """A row of targets sums to 1, or is all zeros if its label is one that the model lacks."""

    name = "single"
    is_exclusive = True
    metric, headline = "accuracy", Headline("accuracy", ".1%")
    meaning = "one label"

    def describe(self, n_labels: int) -> str:
        return f"one of {counted(n_labels, 'label')}"

    def activate(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(dim=1)

    def activate_array(self, logits: NDArray[Any]) -> NDArray[Any]:
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def logits_of(self, outputs: Values) -> Doubles:
        return np.log(bounded(outputs))

    def mean_logits(self, logits: "Tensor", weights: "Tensor") -> "Tensor":
        if len(logits) == 1:
            return logits[0]
        return (weights.log() + logits.log_softmax(dim=2)).logsumexp(dim=0)

    def decide(self, outputs: Floats, labels: Sequence[Any], minimum: Thresholds) -> list[Any]:
        """The most probable label, or None where it falls short of `minimum`."""
        given: list[Any] = [labels[best] for best in outputs.argmax(axis=1).tolist()]
        if minimum:
            for row in np.flatnonzero(outputs.max(axis=1) < minimum).tolist():
                given[row] = None
        return given

    def encode(self, shares: Mapping[Any, float], columns: Mapping[str, int]) -> dict[int, float]:
        """Empty if the most probable label has no column, since then no answer is right."""
        is_known = str(max(shares, key=shares.__getitem__)) in columns
        return super().encode(shares, columns) if is_known else {}

    def positives(self, targets: Floats) -> Mask:
        return np.asarray(targets.argmax(axis=1)[:, None] == np.arange(targets.shape[1]))

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn import functional

        return functional.cross_entropy(logits, targets, reduction="none")

    def loss_slope(self, outputs: Doubles, targets: Doubles) -> Doubles:
        return -targets / (outputs + EPSILON)

    def loss_cells(self, targets: Floats) -> Mask:
        return targets > 0

    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        right = targets[np.arange(len(targets)), outputs.argmax(axis=1)] == targets.max(axis=1)
        right &= targets.any(axis=1)
        return float(np.average(right, weights=weights.astype(np.float64)))

    def gain(self, outputs: Floats, targets: Floats, weights: Floats, totals: Floats) -> Gain:
        """Over always giving the commonest training label, with a proportion's standard error."""
        constant = self.score(np.broadcast_to(totals, targets.shape), targets, weights)
        value = self.score(outputs, targets, weights) - constant if constant < 1 else math.nan
        return Gain(value, math.sqrt(constant * (1 - constant) / len(targets)))


SINGLE = SingleLabel()
