"""Give each token a weight, so that a text's mean weight says how like the training rows it is.

The teacher's encoder measures that for augmented texts and for texts that have strayed from the
subject, and ridge regression copies it. Word vectors carry the result over to all other words.
"""

import random
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from textblend.distil.augment import Augmenter
from textblend.distil.transfer import Embedded
from textblend.networks.inputs import Tokens, tokenise
from textblend.settings import Settings
from textblend.supervised.dataset import Dataset
from textblend.supervised.vectors import StartingVectors
from textblend.tasks import Floats
from textblend.training import distributed

# Fewer labels are seldom subjects. A model of sentiment should stay as sure on a new subject.
_MIN_LABELS = 5
_MAX_MEAN_TOKENS = 60  # longer texts have a little of every subject
_MAX_ROWS, _N_AUGMENTED, _N_STRAY, _MAX_WORDS = 5000, 2500, 1500, 14
_N_NEAREST = 3
_RIDGE, _OWN_WEIGHT = 0.33, 0.5  # the second is of a token's own feature, beside its vector


def is_wanted(dataset: Dataset, settings: Settings, *, is_automatic: bool) -> bool:
    is_searched = settings.has_limits or settings.student_vocabulary_size  # its tokens may differ
    if is_searched or not (dataset.task.is_exclusive and settings.architecture.has_tables):
        return False
    if settings.fixed.learns_scope is not None:
        return settings.fixed.learns_scope
    is_short = dataset.train.tokens.lengths.mean() <= _MAX_MEAN_TOKENS
    is_suited = is_automatic and dataset.n_classes >= _MIN_LABELS
    return bool(is_short and (is_suited or settings.out_of_scope is not None))


def n_tokens_to_read(dataset: Dataset, embedded: Embedded | None) -> float:
    lengths = dataset.train.tokens.lengths[:_MAX_ROWS]
    each = min(float(lengths.mean()), _MAX_WORDS) + 2
    return _N_STRAY * each + (0 if embedded else float((lengths + 2).sum()) + _N_AUGMENTED * each)


def token_shares(tokens: Tokens, n_tokens: int) -> sparse.csr_matrix:
    """(n_texts, n_tokens): the share of each text that each token makes up."""
    values = np.repeat(1 / np.maximum(tokens.lengths, 1), tokens.lengths).astype(np.float32)
    return sparse.csr_matrix(
        (values, tokens.ids, tokens.offsets), (len(tokens), n_tokens), copy=True
    )


def unit_vectors(vectors: StartingVectors | None, vocabulary: Sequence[str]) -> Floats:
    """(n_tokens, size). Without vectors, the size is 0."""
    if not vectors:
        return np.zeros((len(vocabulary), 0), np.float32)
    return np.asarray(normalize(vectors.centred(vocabulary).numpy()))


def fit_similarity(
    embed: Callable[[Sequence[str]], torch.Tensor],
    dataset: Dataset,
    vectors: StartingVectors | None,
    seed: int,
    embedded: Embedded | None,
) -> Floats:
    """(n_tokens,). `embedded` is what the encoder has read already, if anything."""
    rng, texts, vocabulary = random.Random(seed), dataset.train.texts, dataset.tokeniser.vocabulary
    augmenter = Augmenter(dataset.tokeniser, vectors, max_words=_MAX_WORDS, is_bold=True)

    def read(texts: Sequence[str]) -> Floats:
        return np.asarray(distributed.map_sharded(embed, texts).numpy()[:, 0])

    new = [augmenter.stray(texts, rng) for _ in range(_N_STRAY)]
    if embedded:
        found = np.vstack([read(new), embedded.others[-_N_AUGMENTED:, 0]])
        new, rows = new + embedded.texts[-_N_AUGMENTED:], embedded.train[:, 0]
    else:
        new += [augmenter.sample(texts, rng) for _ in range(_N_AUGMENTED)]
        found, rows = read(new), read(texts[:_MAX_ROWS])
    cosines = normalize(found) @ normalize(rows).T
    n_nearest = min(_N_NEAREST, cosines.shape[1])
    similarities = np.partition(cosines, -n_nearest, axis=1)[:, -n_nearest:].mean(axis=1)

    shares = token_shares(tokenise(dataset.tokeniser, new), len(vocabulary))
    units = unit_vectors(vectors, vocabulary)
    features = sparse.hstack([_OWN_WEIGHT * shares, shares @ units], format="csr")
    own, shared = np.split(Ridge(_RIDGE).fit(features, similarities).coef_, [len(vocabulary)])
    return np.asarray(_OWN_WEIGHT * own + units @ shared, np.float32)
