"""A linear model on hashed n-grams, whose logits are added to the teacher's and the student's.

On long texts such a model is about as good as a small transformer, and makes different mistakes
(Wang and Manning 2012). It reads the student's own tokens, so the student can carry it as one more
table instead of having to learn it.
"""

import dataclasses
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import numpy.typing as npt
import torch
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC, LinearSVR

from textblend.networks.inputs import Tokens, tokenise
from textblend.runtime.building import StudentWeights
from textblend.runtime.tables import ngram_buckets
from textblend.supervised.dataset import Dataset, Split
from textblend.supervised.noise_texts import noise_texts
from textblend.tasks import Floats
from textblend.text.privacy import common_ngrams
from textblend.training.checkpoints import State
from textblend.training.clock import Stage

_ORDERS = (1, 2, 3)
_MAX_COLUMNS = 16  # the runtime's limit, which serves up to 17 labels that exclude each other
_MAX_TABLE_BITS = 22  # 4 MiB of int8 in all columns together
_MAX_BUCKET_BITS = 21  # more buckets cost more in cache misses than they gain in accuracy
_BUCKETS_PER_TOKEN = 4
_MAX_TOKENS = 15_000_000  # bounds memory, whatever the budget
_PROBE_TOKENS = 200_000
_CHUNK_TEXTS = 10_000
_COST, _SCORE_COST = 1.0, 0.3
_FULL_COST_ROWS = 2500  # with more rows, the cost falls as one over the root of their number
_NOISE_FACTOR = 5  # times a network's noise texts: an n-gram learns only from texts that have it


@dataclass(frozen=True)
class NgramModel:
    table: Floats  # (n_buckets, n_columns)
    head: Floats  # (n_classes, n_columns)
    bias: Floats  # (n_classes,)
    orders: tuple[int, ...] = _ORDERS

    def logits(self, tokens: Tokens) -> Floats:
        bits = len(self.table).bit_length() - 1
        sums = [
            _features(tokens.part(start, start + _CHUNK_TEXTS), bits, self.orders) @ self.table
            for start in range(0, len(tokens), _CHUNK_TEXTS)
        ]
        return np.asarray(np.concatenate(sums) @ self.head.T + self.bias, dtype=np.float32)


def fit_ngrams(
    dataset: Dataset,
    stage: Stage,
    n_rows: int | None,
    max_bits: int | None = None,
    *,
    with_noise: bool = False,
) -> tuple[NgramModel | None, int]:
    """Fit to the first `n_rows` training rows, or to as many as the stage has time for.

    Return the model and the number of rows. There is no model if there are too many labels.
    """
    if n_rows == 0 or _n_columns(dataset) > _MAX_COLUMNS:
        return None, 0
    fit = partial(_fit, dataset, max_bits or _MAX_BUCKET_BITS, with_noise)

    def compute() -> State:
        model, n_fitted = (fit(n_rows), n_rows) if n_rows else _fit_in_time(fit, dataset, stage)
        arrays = model.table, model.head, model.bias
        return {"arrays": [torch.from_numpy(array) for array in arrays], "n_rows": n_fitted}

    state = stage.cached(compute)
    return NgramModel(*(array.numpy() for array in state["arrays"])), state["n_rows"]


def table_shape(dataset: Dataset, max_bits: int | None = None) -> tuple[int, int] | None:
    """The table's (log2 of its buckets, columns), or None if there are too many labels."""
    if _n_columns(dataset) > _MAX_COLUMNS:
        return None
    return _shape(dataset, len(dataset.train.tokens.ids), max_bits or _MAX_BUCKET_BITS)


def _shape(dataset: Dataset, n_tokens: int, max_bits: int) -> tuple[int, int]:
    column_bits = (_n_columns(dataset) - 1).bit_length()
    wanted_bits = (_BUCKETS_PER_TOKEN * n_tokens).bit_length()
    return min(max(wanted_bits, 8), max_bits, _MAX_TABLE_BITS - column_bits), 2**column_bits


def _fit_in_time(
    fit: Callable[[int], NgramModel], dataset: Dataset, stage: Stage
) -> tuple[NgramModel, int]:
    n_rows = _rows_within(dataset.train, _PROBE_TOKENS)
    model = fit(n_rows)
    affordable = _PROBE_TOKENS * (stage.seconds / stage.elapsed() - 1)
    more_rows = _rows_within(dataset.train, min(affordable, _MAX_TOKENS))
    return (model, n_rows) if more_rows <= n_rows else (fit(more_rows), more_rows)


def _n_columns(dataset: Dataset) -> int:
    """Softmax ignores a shift of all logits, so a single-label model needs one column fewer."""
    return dataset.n_classes - dataset.task.is_exclusive


def _rows_within(split: Split, n_tokens: float) -> int:
    return max(int(np.searchsorted(split.tokens.offsets[1:], n_tokens, side="right")), 1)


def _features(
    tokens: Tokens,
    bits: int,
    orders: tuple[int, ...] = _ORDERS,
    is_counted: npt.NDArray[np.bool_] | None = None,
) -> sparse.csr_matrix:
    """(n_texts, 2**bits): bucket counts, divided by the square root of the text's length.

    `is_counted`, (n_tokens, n_orders), picks among the n-grams that end at each token.
    """
    buckets = ngram_buckets(tokens.ids, tokens.offsets, orders, bits).ravel()
    lengths = tokens.lengths
    values = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths * len(orders))
    if is_counted is not None:
        values *= is_counted.ravel()
    features = sparse.csr_matrix(
        (values, buckets, tokens.offsets * len(orders)), shape=(len(tokens), 2**bits)
    )
    features.eliminate_zeros()
    features.sum_duplicates()
    return features


def _storable(split: Split, dataset: Dataset) -> npt.NDArray[np.bool_]:
    """(n_tokens, n_orders): the n-grams that pass the privacy floor.

    A weight for a rarer one would reveal that its text was in the training data. Single tokens
    passed the floor when the vocabulary was built.
    """
    ids, offsets, vocabulary = split.tokens.ids, split.tokens.offsets, dataset.tokeniser.vocabulary
    longer = (common_ngrams(ids, offsets, split.groups, vocabulary, n) for n in _ORDERS[1:])
    return np.stack([np.ones(len(ids), bool), *longer], axis=1)


def _fit(dataset: Dataset, max_bits: int, with_noise: bool, n_rows: int) -> NgramModel:
    """One SVM per output, on features scaled by their naive Bayes log-count ratios.

    Each noise text comes twice, as a positive and as a negative, weighted by the label's neutral
    probability.
    """
    split, task, n_classes = dataset.train.first(n_rows), dataset.task, dataset.n_classes
    bits, n_columns = _shape(dataset, len(split.tokens.ids), max_bits)
    features = _features(split.tokens, bits, is_counted=_storable(split, dataset))
    totals = np.bincount(features.indices, minlength=2**bits)
    row_weights = split.weights * (1 if dataset.draws is None else dataset.draws[:n_rows])
    targets = split.dense_targets
    is_positive = task.positives(targets)

    texts = noise_texts(_NOISE_FACTOR * len(split), split.texts, random.Random(0))
    texts = texts if with_noise and task.has_labels else []
    noise = _features(tokenise(dataset.tokeniser, texts), bits)
    stacked = sparse.vstack([features, noise, noise], format="csr")
    neutral = task.activate(dataset.neutral_logits()[None])[0].tolist()
    lightest = np.min(row_weights, where=row_weights > 0, initial=1)  # no real row is outweighed

    weights = np.zeros((2**bits, n_classes), dtype=np.float32)
    bias = np.full(n_classes, -1.0, dtype=np.float32)
    for label, is_label in enumerate(is_positive.T):
        if task.is_exclusive and n_classes == 2 and label == 1:
            weights[:, 1], bias[1] = -weights[:, 0], -bias[0]
        elif is_label.any() and not is_label.all():
            positives = np.bincount(features[is_label].indices, minlength=2**bits) + 1.0
            negatives = totals - positives + 2.0
            ratios = np.abs(np.log(positives / positives.sum() * negatives.sum() / negatives))
            scaled = stacked.copy()
            scaled.data *= ratios[scaled.indices]
            solver = {"dual": True, "tol": 0.1, "max_iter": 30, "random_state": 0}
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                if not task.has_labels:  # ridge regression, by a solver that can be stopped early
                    svm = LinearSVR(C=_SCORE_COST, loss="squared_epsilon_insensitive", **solver)
                    svm.fit(scaled, targets[:, 0], row_weights)
                else:
                    sides = np.repeat([True, False], len(texts))
                    shares = lightest * np.where(sides, neutral[label], 1 - neutral[label])
                    svm = LinearSVC(C=_COST * min(_FULL_COST_ROWS / len(split), 1) ** 0.5, **solver)
                    svm.fit(scaled, np.append(is_label, sides), np.append(row_weights, shares))
            weights[:, label], bias[label] = svm.coef_.ravel() * ratios, svm.intercept_[0]

    head = np.eye(n_classes, n_columns, dtype=np.float32)
    if task.is_exclusive:
        head[:] = 0
        head[:, : n_classes - 1] = linalg.helmert(n_classes).T
    return NgramModel(weights @ head, head, bias)


_MIN_GAIN = 0.02  # of validation loss; below it the table is not worth its bytes and time


@dataclass(frozen=True)
class Mix:
    """A weighted sum of logits, with weights fitted on validation.

    logits = network_weight * a network's logits + shift + ngram_weight * the n-gram model's
    """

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


def fit_mix(network_logits: Floats, ngrams: NgramModel | None, dataset: Dataset) -> Mix:
    """The mix with the lowest validation loss. N-grams are left out unless they clearly help."""
    loss_alone, (weight, shift) = dataset.valid_targets.fit(network_logits)
    if ngrams is not None:
        loss_mixed, weights = dataset.valid_targets.fit(
            network_logits, ngrams.logits(dataset.valid.tokens)
        )
        if loss_mixed < (1 - _MIN_GAIN) * loss_alone - 1:
            return Mix(weights[0], weights[1], weights[2], ngrams)
    return Mix(weight, shift)
