"""Figures that depend only on order. None of them depends on the order of the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating[Any]]


def mean_ranks(values: Values) -> NDArray[np.float64]:
    """Ranks from 1, equal values sharing the mean of theirs."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: NDArray[np.float64] = (sizes.cumsum() - (sizes - 1) / 2)[groups]
    return ranks


def roc_auc(truths: NDArray[np.bool_], values: Values) -> float | None:
    """The chance that a true row outranks a false one, a tie counting half."""
    n_true = int(truths.sum())
    if not 0 < n_true < len(truths):
        return None
    wins = mean_ranks(values)[truths].sum() - n_true * (n_true + 1) / 2
    return float(wins / (n_true * (len(truths) - n_true)))


def spearman(truths: Values, predictions: Values) -> float | None:
    if _constant(truths) or _constant(predictions):
        return None
    return float(np.corrcoef(mean_ranks(truths), mean_ranks(predictions))[0, 1])


def top_overlap(truths: Values, predictions: Values) -> float | None:
    """The share of the true top tenth that the predicted top tenth holds.

    Rows whose truths tie at the cut are equally good, so any of them may fill the places left.
    Rows whose predictions tie there share the places left, as if drawn by lot.
    """
    if _constant(truths):
        return None
    size = -(-len(truths) // 10)
    above, tied, places = _top(predictions, size)
    chosen = above + tied * (places / tied.sum())
    above, tied, places = _top(truths, size)
    return min(float(chosen[above].sum() + min(chosen[tied].sum(), places)) / size, 1.0)


def _top(values: Values, size: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_], int]:
    """The rows above the cut, the rows at it, and how many places the former leave."""
    cut = np.partition(values, -size)[-size]
    above = values > cut
    return above, values == cut, size - int(above.sum())


def _constant(values: Values) -> bool:
    return bool(values.min() == values.max())
