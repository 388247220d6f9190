"""A teacher for few rows: kernel ridge regression on a frozen encoder and on n-grams.

With a few hundred rows this comes close to fine-tuning the encoder. Once the texts are embedded it
takes a fraction of a second, so it can be fitted again for each fold of a cross-validation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize

from textblend.tasks import Floats

_SHARPNESS = 2.0  # of the Gaussian kernel, on vectors of length 1
_ENCODER_WEIGHT, _NGRAM_WEIGHT = 2.0, 0.2
_RIDGES = (0.3, 1.0, 3.0)
_VIEW_WEIGHTS = ((1.0, 0.0, 0.0), (0.5, 0.25, 0.25))  # of the encoder's summaries of a text


@dataclass(frozen=True)
class KernelTeacher:
    embeddings: Floats  # (n_rows, n_views, size), of the training rows
    view_weights: Sequence[float]
    coefficients: Floats  # (n_rows, n_labels)
    ngram_weights: Floats  # (n_features, n_labels)
    bias: Floats  # (n_labels,)
    left_out: Floats  # (n_rows, n_labels): each row's outputs, had it not been trained on

    @classmethod
    def fit(
        cls, embeddings: Floats, ngrams: sparse.csr_matrix, targets: Floats, weights: Floats
    ) -> Self:
        """Choose the views and the ridge by leave-one-out error, which has a closed form here."""
        bias, ngram_kernel = targets.mean(axis=0), _NGRAM_WEIGHT * (ngrams @ ngrams.T).toarray()
        fits = []
        for views in _VIEW_WEIGHTS:
            kernel = _similarities(embeddings, embeddings, views) + ngram_kernel
            for ridge in _RIDGES:
                inverse = linalg.inv(kernel + np.diag(ridge / weights))
                coefficients = inverse @ (targets - bias)
                fits.append((coefficients / np.diag(inverse)[:, None], coefficients, views))
        errors, coefficients, views = min(fits, key=lambda f: weights @ np.square(f[0]).sum(axis=1))
        ngram_weights = _NGRAM_WEIGHT * (ngrams.T @ coefficients)
        return cls(embeddings, views, coefficients, ngram_weights, bias, targets - errors)

    def outputs(self, embeddings: Floats, ngrams: sparse.csr_matrix) -> Floats:
        """(n_texts, n_labels), in the units of the targets."""
        similarities = _similarities(embeddings, self.embeddings, self.view_weights)
        found = similarities @ self.coefficients + ngrams @ self.ngram_weights + self.bias
        return np.asarray(found, np.float32)


def _similarities(texts: Floats, rows: Floats, view_weights: Sequence[float]) -> Floats:
    """(n_texts, n_rows): a weighted sum of Gaussian kernels, one for each view."""
    total = np.zeros((len(texts), len(rows)), np.float32)
    for view in np.flatnonzero(view_weights).tolist():
        # Whiten half-way, or a few large dimensions of a middle layer decide everything.
        centre, spread = rows[:, view].mean(axis=0), np.sqrt(rows[:, view].std(axis=0) + 1e-3)
        ours, theirs = (normalize((each[:, view] - centre) / spread) for each in (texts, rows))
        total += _ENCODER_WEIGHT * view_weights[view] * np.exp(_SHARPNESS * (ours @ theirs.T - 1))
    return total
