"""Adding the n-gram model's logits to a network's, with weights fitted on validation."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from textblend.runtime.quantise import StudentWeights
from textblend.supervised.corpus import Corpus
from textblend.supervised.ngrams import NgramModel
from textblend.tasks import Floats
from textblend.training.inputs import Tokens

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

    def rescaled(self, scale: float, shift: float) -> "Mix":
        shift += scale * self.shift
        return Mix(scale * self.network_weight, shift, scale * self.ngram_weight, self.ngrams)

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


def fit_mix(network_logits: Floats, ngrams: NgramModel | None, corpus: Corpus) -> Mix:
    """The mix with the least validation loss. N-grams are left out unless they earn a place."""
    loss_alone, (weight, shift) = corpus.truth.fit(network_logits)
    if ngrams is not None:
        loss_mixed, weights = corpus.truth.fit(network_logits, ngrams.logits(corpus.valid.tokens))
        if loss_mixed < (1 - _MIN_GAIN) * loss_alone - 1:
            return Mix(weights[0], weights[1], weights[2], ngrams)
    return Mix(weight, shift)
