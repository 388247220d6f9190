"""What differs between the kinds of label: the loss, and how a model is scored."""

from abc import ABC, abstractmethod

import numpy as np
import numpy.typing as npt
import torch
from scipy import special, stats
from torch import Tensor
from torch.nn import functional

Floats = npt.NDArray[np.float32]


class Task(ABC):
    """Logits, outputs and targets are all (n_rows, n_classes)."""

    name: str
    metric: str

    @abstractmethod
    def activate(self, logits: Tensor) -> Tensor:
        """Logits as the targets that they stand for."""

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """(n_rows,)"""

    @abstractmethod
    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        """The metric, higher being better. `outputs` are logits or what a model makes of them."""

    def neutral_logits(self, mean_targets: Floats) -> Floats:
        """(n_classes,): the answer to a text that says nothing."""
        return np.zeros_like(mean_targets)


class SingleLabel(Task):
    name, metric = "single", "accuracy"

    def activate(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="none")

    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        right = targets[np.arange(len(targets)), outputs.argmax(axis=1)] == targets.max(axis=1)
        right &= targets.any(axis=1)  # a row of zeros has a label that the model lacks
        return float(np.average(right, weights=weights.astype(np.float64)))


class MultiLabel(Task):
    name, metric = "multi", "roc_auc"

    def activate(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return losses.sum(dim=1)

    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        areas = [
            _roc_auc(truths, column, weights)
            for truths, column in zip((targets >= 0.5).T, outputs.T, strict=True)
            if truths.any() and not truths.all()
        ]
        return float(np.mean(areas or 0.5))

    def neutral_logits(self, mean_targets: Floats) -> Floats:
        """Each label's base rate, though never so high that the label would be given."""
        return np.asarray(special.logit(mean_targets.clip(1e-4, 0.1)), np.float32)


def _roc_auc(truths: npt.NDArray[np.bool_], values: Floats, weights: Floats) -> float:
    """scikit-learn's takes milliseconds a call, which is minutes with thousands of labels."""
    ranks = np.unique(values, return_inverse=True)[1]
    true, false = np.bincount(ranks, weights * truths), np.bincount(ranks, weights * ~truths)
    return float(true @ (false.cumsum() - false / 2) / (true.sum() * false.sum()))


class Score(Task):
    """Networks learn the standardised score."""

    name, metric = "score", "spearman"

    def activate(self, logits: Tensor) -> Tensor:
        return logits

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return torch.square(logits - targets).sum(dim=1)

    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        if np.ptp(outputs) == 0 or np.ptp(targets) == 0:
            return 0.0
        ranks = stats.rankdata(np.hstack([outputs, targets]), axis=0)
        spread = np.cov(ranks.T, aweights=weights, ddof=0)
        return float(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1]))


TASKS: dict[str, Task] = {task.name: task for task in (SingleLabel(), MultiLabel(), Score())}
