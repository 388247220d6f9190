"""Each text has a number: no activation, squared error and Spearman's correlation."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textblend.tasks.base import Doubles, Floats, Gain, Headline, Task, Thresholds
from textblend.tasks.rank_metrics import Mask, Values, spearman

if TYPE_CHECKING:
    from torch import Tensor


class Score(Task):
    """There is one column. Networks learn it standardised, to a mean of 0 and a variance of 1."""

    name = "score"
    has_labels = False
    metric, headline = "spearman", Headline("Spearman", ".3f")
    metric_range = (-1.0, 1.0)
    meaning, constant_answer = "a score", "a constant score"

    def describe(self, n_labels: int) -> str:
        return self.meaning

    def activate(self, logits: "Tensor") -> "Tensor":
        return logits

    def activate_array(self, logits: NDArray[Any]) -> NDArray[Any]:
        return logits

    def logits_of(self, outputs: Values) -> Doubles:
        return outputs.astype(np.float64)

    def mean_logits(self, logits: "Tensor", weights: "Tensor") -> "Tensor":
        return (weights * logits).sum(dim=0)

    def decide(self, outputs: Floats, labels: Sequence[Any], minimum: Thresholds) -> list[Any]:
        return list(outputs[:, 0].tolist())

    def positives(self, targets: Floats) -> Mask:
        """The scores that are at least the mean."""
        return targets >= 0

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits - targets).square().sum(dim=1)

    def loss_slope(self, outputs: Doubles, targets: Doubles) -> Doubles:
        return outputs - targets

    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        """0 if either side is constant, and NaN for a network that has diverged."""
        if np.isnan(outputs).any():
            return math.nan
        return spearman(targets[:, 0], outputs[:, 0], weights) or 0.0

    def gain(self, outputs: Floats, targets: Floats, weights: Floats, totals: Floats) -> Gain:
        """The correlation itself, since a constant has none."""
        value = self.score(outputs, targets, weights) if np.ptp(targets) else math.nan
        return Gain(value, 1 / math.sqrt(max(len(targets) - 1, 1)))


SCORE = Score()


def reaching(scores: Floats, threshold: float) -> Mask:
    """Compare as float32, so that a score from `as_numbers` reaches itself."""
    with np.errstate(over="ignore"):
        return scores >= np.float32(threshold)


def as_numbers(scores: Floats) -> Sequence[float]:
    """Each score as the shortest decimal that gives the same float32."""
    return list(map(float, scores.astype(str)))
