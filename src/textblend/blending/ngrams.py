"""A linear model on hashed n-grams, which joins the teacher and passes to the student unchanged.

On long texts such a model rivals a small transformer and makes other mistakes (Wang and Manning
2012). It reads the student's own tokens, so the student carries it as one more table instead of
having to learn it.
"""

import dataclasses
import warnings
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from scipy import linalg, optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from textblend.blending.corpus import Corpus, Split, Tokens
from textblend.runtime.ngrams import ngram_buckets
from textblend.runtime.quantise import StudentWeights
from textblend.training.clock import Stage

Floats = npt.NDArray[np.float32]

_ORDERS = (1, 2, 3)
_MAX_COLUMNS = 16  # the runtime's limit, which serves up to 17 labels
_MAX_TABLE_BITS = 22  # 4 MiB of int8 in all columns together
_MAX_BUCKET_BITS = 21  # more buckets cost more in cache misses than they gain in accuracy
_BUCKETS_PER_TOKEN = 4
_MAX_TOKENS = 15_000_000  # bounds memory, whatever the budget
_PROBE_TOKENS = 200_000
_COST = 1.0
_PRIOR = 2.0  # holds the mix near "the network as it is" when validation is small
_MIN_GAIN = 0.02  # of validation loss; below it the table is not worth its bytes and time


@dataclass(frozen=True)
class NgramModel:
    table: Floats  # (n_buckets, n_columns)
    head: Floats  # (n_classes, n_columns)
    bias: Floats  # (n_classes,)

    def logits(self, tokens: Tokens) -> Floats:
        features = _features(tokens, len(self.table).bit_length() - 1)
        return np.asarray(features @ self.table @ self.head.T + self.bias, dtype=np.float32)


def fit_ngrams(corpus: Corpus, stage: Stage, n_rows: int | None) -> tuple[NgramModel | None, int]:
    """The model of the first `n_rows` training rows, or of as many as fit the stage."""
    train = corpus.train
    if n_rows == 0 or corpus.n_classes - 1 > _MAX_COLUMNS:
        return None, 0
    if n_rows is None:
        n_rows = _rows_within(train, _PROBE_TOKENS)
        model = _fit(train.first(n_rows), corpus.n_classes)
        affordable = _PROBE_TOKENS * (stage.seconds / stage.elapsed() - 1)
        more_rows = _rows_within(train, min(affordable, _MAX_TOKENS))
        if more_rows <= n_rows:
            return model, n_rows
        n_rows = more_rows
    return _fit(train.first(n_rows), corpus.n_classes), n_rows


def _rows_within(split: Split, n_tokens: float) -> int:
    return max(int(np.searchsorted(split.tokens.offsets[1:], n_tokens, side="right")), 1)


def _features(tokens: Tokens, bits: int) -> sparse.csr_matrix:
    """(n_texts, 2**bits): counts of each bucket over the root of the text's length."""
    buckets = ngram_buckets(tokens.ids, tokens.offsets, _ORDERS, bits).ravel()
    lengths = tokens.lengths
    values = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths * len(_ORDERS))
    features = sparse.csr_matrix(
        (values, buckets, tokens.offsets * len(_ORDERS)), shape=(len(tokens), 2**bits)
    )
    features.sum_duplicates()
    return features


def _fit(split: Split, n_classes: int) -> NgramModel:
    """One SVM per label, on features scaled by their naive Bayes log-count ratios."""
    column_bits = (n_classes - 2).bit_length()
    wanted_bits = (_BUCKETS_PER_TOKEN * len(split.tokens.ids)).bit_length()
    bits = min(max(wanted_bits, 8), _MAX_BUCKET_BITS, _MAX_TABLE_BITS - column_bits)
    features = _features(split.tokens, bits)
    everywhere = np.bincount(features.indices, minlength=2**bits)
    weights = np.zeros((2**bits, n_classes), dtype=np.float32)
    bias = np.full(n_classes, -1.0, dtype=np.float32)
    for label in range(n_classes):
        is_label = split.classes == label
        if n_classes == 2 and label == 1:
            weights[:, 1], bias[1] = -weights[:, 0], -bias[0]
        elif is_label.any() and not is_label.all():
            inside = np.bincount(features[is_label].indices, minlength=2**bits) + 1.0
            outside = everywhere - inside + 2.0
            ratios = np.abs(np.log(inside / inside.sum() * outside.sum() / outside))
            scaled = features.copy()
            scaled.data *= ratios[scaled.indices]
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                svm = LinearSVC(C=_COST, dual=True, tol=0.1, max_iter=30, random_state=0)
                svm.fit(scaled, is_label)
            weights[:, label], bias[label] = svm.coef_[0] * ratios, svm.intercept_[0]

    # Softmax ignores a shift of all logits, so n_classes - 1 contrasts lose nothing.
    head = np.zeros((n_classes, 2**column_bits), dtype=np.float32)
    head[:, : n_classes - 1] = linalg.helmert(n_classes).T
    return NgramModel(weights @ head, head, bias)


@dataclass(frozen=True)
class Mix:
    """logits = network_weight * a network's logits + ngram_weight * the n-gram model's."""

    network_weight: float
    ngram_weight: float = 0.0
    ngrams: NgramModel | None = None

    def logits(self, network_logits: Floats, tokens: Tokens) -> Floats:
        extra = self.ngram_weight * self.ngrams.logits(tokens) if self.ngrams else 0.0
        return np.asarray(self.network_weight * network_logits + extra, dtype=np.float32)

    def apply_to(self, weights: StudentWeights) -> StudentWeights:
        head, bias = self.network_weight * weights.head, self.network_weight * weights.head_bias
        if self.ngrams is None:
            return dataclasses.replace(weights, head=head, head_bias=bias)
        return dataclasses.replace(
            weights,
            head=np.hstack([head, self.ngram_weight * self.ngrams.head]),
            head_bias=bias + self.ngram_weight * self.ngrams.bias,
            ngram_table=self.ngrams.table,
            ngram_orders=_ORDERS,
        )


def fit_mix(network_logits: Floats, ngrams: NgramModel | None, valid: Split) -> Mix:
    """The mix with the least validation loss. N-grams are left out unless they earn a place."""

    def best(parts: list[Floats]) -> tuple[float, list[float]]:
        start = np.array([1.0, 0.0][: len(parts)])
        stacked = np.stack(parts, axis=2).astype(np.float64)

        def loss(weights: npt.NDArray[np.float64]) -> float:
            log_probabilities = special.log_softmax(stacked @ weights, axis=1)
            likelihood = log_probabilities[np.arange(len(valid)), valid.classes].sum()
            return float(_PRIOR * np.square(weights - start).sum() - likelihood)

        found = optimize.minimize(loss, start, bounds=[(0.05, None), (0.0, None)][: len(parts)])
        return float(found.fun), found.x.tolist()

    loss_alone, (weight,) = best([network_logits])
    if ngrams is not None:
        loss_mixed, (network_weight, ngram_weight) = best(
            [network_logits, ngrams.logits(valid.tokens)]
        )
        if loss_mixed < (1 - _MIN_GAIN) * loss_alone - 1:
            return Mix(network_weight, ngram_weight, ngrams)
    return Mix(weight)
