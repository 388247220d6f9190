"""Each text has any number of labels: a sigmoid for each, binary cross-entropy and ROC-AUC."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textblend.tasks.base import (
    EPSILON,
    Doubles,
    Floats,
    Gain,
    Headline,
    Task,
    Thresholds,
    bounded,
    rank_labels,
)
from textblend.tasks.rank_metrics import Mask, Values, roc_auc
from textblend.units import counted

if TYPE_CHECKING:
    from torch import Tensor

_CHANCE = 0.5  # the ROC-AUC of a constant answer


class MultiLabel(Task):
    """Each target is the probability of one label, whatever the row's other labels are."""

    name = "multi"
    is_multi_label = True
    metric, headline = "roc_auc", Headline("ROC-AUC", ".3f")
    meaning = "any number of labels"

    def describe(self, n_labels: int) -> str:
        return f"any of {counted(n_labels, 'label')}"

    def activate(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def activate_array(self, logits: NDArray[Any]) -> NDArray[Any]:
        odds = np.exp(-np.abs(logits))  # at most 1, so it cannot overflow
        return np.asarray(np.where(logits < 0, odds, np.float32(1)) / (1 + odds))

    def logits_of(self, outputs: Values) -> Doubles:
        probabilities = bounded(outputs)
        return np.log(probabilities / (1 - probabilities))

    def mean_logits(self, logits: "Tensor", weights: "Tensor") -> "Tensor":
        from torch.nn import functional

        if len(logits) == 1:
            return logits[0]
        yes, no = (weights.log() + functional.logsigmoid(side) for side in (logits, -logits))
        return yes.logsumexp(dim=0) - no.logsumexp(dim=0)

    def neutral_logits(self, mean_targets: Floats) -> Floats:
        """Each label's base rate, though never so high that the label would be given."""
        from scipy import special

        return np.asarray(special.logit(mean_targets.clip(1e-4, 0.1)), np.float32)

    def decide(self, outputs: Floats, labels: Sequence[Any], minimum: Thresholds) -> list[Any]:
        """A list of the labels that reach their thresholds, most probable first."""
        return [[label for label, _ in row] for row in rank_labels(outputs, labels, minimum)]

    def positives(self, targets: Floats) -> Mask:
        return targets >= 0.5

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn import functional

        losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return losses.sum(dim=1)

    def loss_slope(self, outputs: Doubles, targets: Doubles) -> Doubles:
        return (1 - targets) / (1 - outputs + EPSILON) - targets / (outputs + EPSILON)

    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        """The mean ROC-AUC of the labels that some rows have and others do not."""
        areas = [
            roc_auc(truths, column, weights)
            for truths, column in zip(self.positives(targets).T, outputs.T, strict=True)
            if truths.any()  # saves sorting the many columns of rare labels
        ]
        return float(np.mean([area for area in areas if area is not None] or _CHANCE))

    def gain(self, outputs: Floats, targets: Floats, weights: Floats, totals: Floats) -> Gain:
        """Over chance, with the standard error of the Mann-Whitney statistic."""
        n_true = self.positives(targets).sum(axis=0)
        pairs = n_true * (len(targets) - n_true)
        if not pairs.any():
            return Gain(math.nan, 0.0)
        variances = (len(targets) + 1) / (12 * pairs[pairs > 0])
        value = self.score(outputs, targets, weights) - _CHANCE
        return Gain(value, math.sqrt(variances.sum()) / len(variances))


MULTI = MultiLabel()
