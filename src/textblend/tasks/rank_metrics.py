"""Metrics that depend only on how values rank: ROC-AUC, Spearman's correlation and top overlap.

Each takes one-dimensional arrays and returns None where it is undefined. They are written in NumPy
so that they work in the base install, and because scikit-learn's ROC-AUC takes milliseconds a
call, which adds up to minutes with thousands of labels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def roc_auc(truths: Mask, values: Values, weights: Values | None = None) -> float | None:
    """The chance that a positive row has a higher value than a negative one. Ties count half."""
    ranks = np.unique(values, return_inverse=True)[1]
    if weights is None:
        weights = np.ones(len(truths))
    return roc_auc_from_counts(
        np.bincount(ranks, weights * truths), np.bincount(ranks, weights * ~truths)
    )


def roc_auc_from_counts(positives: NDArray[Any], negatives: NDArray[Any]) -> float | None:
    """ROC-AUC from the number of positive and negative rows at each value, lowest value first."""
    n_pairs = positives.sum() * negatives.sum()
    if not n_pairs:
        return None
    return float(positives @ (negatives.cumsum() - negatives / 2) / n_pairs)


def spearman(truths: Values, predictions: Values, weights: Values | None = None) -> float | None:
    """The correlation between the two arrays' ranks. Weights count in it, but not in the ranks."""
    counted = slice(None) if weights is None else weights > 0
    if _is_constant(truths[counted]) or _is_constant(predictions[counted]):
        return None
    ranks = np.stack([_mean_ranks(predictions), _mean_ranks(truths)])
    covariance = np.cov(ranks, aweights=weights, ddof=0)
    return float(np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1))


def top_overlap(truths: Values, predictions: Values) -> float | None:
    """The share of the true top 10% of rows that is also in the predicted top 10%.

    Ties at the cut are settled without regard to row order. Rows whose true values tie are equally
    good, so any of them may fill the places left. Rows whose predictions tie share those places
    equally, as if they were drawn at random.
    """
    if _is_constant(truths):
        return None
    size = -(-len(truths) // 10)
    above, tied, n_left = _top(predictions, size)
    chosen = above + tied * (n_left / tied.sum())
    above, tied, n_left = _top(truths, size)
    return min(float(chosen[above].sum() + min(chosen[tied].sum(), n_left)) / size, 1.0)


def _mean_ranks(values: Values) -> NDArray[np.float64]:
    """Ranks that start at 1. Equal values all get the mean of their ranks."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: NDArray[np.float64] = (sizes.cumsum() - (sizes - 1) / 2)[groups]
    return ranks


def _top(values: Values, size: int) -> tuple[Mask, Mask, int]:
    """The rows above the cut for the top `size`, the rows at it, and the places left for those."""
    cut = np.partition(values, -size)[-size]
    above = values > cut
    return above, values == cut, size - int(above.sum())


def _is_constant(values: Values) -> bool:
    return not len(values) or bool(values.min() == values.max())
