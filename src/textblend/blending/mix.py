"""Adding the n-gram model's logits to a network's, with weights fitted on validation."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import torch
from scipy import optimize

from textblend.blending.corpus import Corpus
from textblend.blending.ngrams import NgramModel
from textblend.blending.tasks import Floats
from textblend.runtime.quantise import StudentWeights
from textblend.training.inputs import Tokens

_PRIOR = 2.0  # holds the mix near "the network as it is" when validation is small
_MIN_GAIN = 0.02  # of validation loss; below it the table is not worth its bytes and time


@dataclass(frozen=True)
class Mix:
    """logits = network_weight * a network's logits + shift + ngram_weight * the n-gram model's."""

    network_weight: float = 1.0
    shift: float = 0.0
    ngram_weight: float = 0.0
    ngrams: NgramModel | None = None

    def logits(self, network_logits: Floats, tokens: Tokens) -> Floats:
        extra = self.ngram_weight * self.ngrams.logits(tokens) if self.ngrams else 0.0
        return np.asarray(self.network_weight * network_logits + self.shift + extra, np.float32)

    def apply_to(self, weights: StudentWeights) -> StudentWeights:
        head = self.network_weight * weights.head
        bias = self.network_weight * weights.head_bias + self.shift
        if self.ngrams is None:
            return dataclasses.replace(weights, head=head, head_bias=bias)
        return dataclasses.replace(
            weights,
            head=np.hstack([head, self.ngram_weight * self.ngrams.head]),
            head_bias=bias + self.ngram_weight * self.ngrams.bias,
            ngram_table=self.ngrams.table,
            ngram_orders=self.ngrams.orders,
        )


def validation_loss(logits: npt.ArrayLike, corpus: Corpus) -> float:
    """Summed over the validation rows."""
    valid, found = corpus.valid, torch.as_tensor(logits, dtype=torch.float64)
    losses = corpus.task.loss(found, torch.from_numpy(valid.dense_targets).double())
    return float((losses.numpy() * valid.weights).sum())


def fit_mix(network_logits: Floats, ngrams: NgramModel | None, corpus: Corpus) -> Mix:
    """The mix with the least validation loss. N-grams are left out unless they earn a place."""

    def best(*parts: Floats | float) -> tuple[float, list[float]]:
        start = np.array([1.0, 0.0, 0.0][: len(parts)])

        def loss(weights: npt.NDArray[np.float64]) -> float:
            logits = sum(w * np.asarray(p, np.float64) for w, p in zip(weights, parts, strict=True))
            return float(_PRIOR * np.square(weights - start).sum()) + validation_loss(
                logits, corpus
            )

        shift = (0.0, 0.0) if corpus.task.name == "single" else (None, None)  # softmax ignores it
        bounds = [(0.05, None), shift, (0.0, None)][: len(parts)]
        found = optimize.minimize(loss, start, bounds=bounds)
        return float(found.fun), found.x.tolist()

    loss_alone, (weight, shift) = best(network_logits, 1.0)
    if ngrams is not None:
        loss_mixed, weights = best(network_logits, 1.0, ngrams.logits(corpus.valid.tokens))
        if loss_mixed < (1 - _MIN_GAIN) * loss_alone - 1:
            return Mix(weights[0], weights[1], weights[2], ngrams)
    return Mix(weight, shift)
