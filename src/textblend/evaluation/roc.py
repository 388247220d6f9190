"""Each label's ROC-AUC over a stream: exact while the rows fit, and from histograms after."""

import numpy as np
from numpy.typing import NDArray

from textblend.evaluation.ranks import roc_auc
from textblend.runtime.container import Float32

EXACT_CELLS = 5_000_000  # rows times labels
EXACT_ROWS = 500_000
_MAX_BINS = 1 << 16
_HISTOGRAM_CELLS = 1 << 22
_LOGITS = (-104.0, 17.0)  # past these, a float32 probability is 0 or 1


class RocAreas:
    def __init__(self, n_labels: int) -> None:
        self._n_labels = n_labels
        self._room = min(EXACT_ROWS, EXACT_CELLS // n_labels)
        self._kept: list[tuple[Float32, NDArray[np.bool_]]] = []
        self._n_bins = min(_MAX_BINS, _HISTOGRAM_CELLS // n_labels)
        # (n_labels, n_bins, false or true). Zeros take no memory until they are written to.
        self._counts = np.zeros((n_labels, self._n_bins, 2), np.int64)

    @property
    def approximate(self) -> bool:
        return self._room < 0

    def add(self, probabilities: Float32, truths: NDArray[np.bool_]) -> None:
        """Both are (n_rows, n_labels)."""
        self._kept.append((probabilities, truths))
        self._room -= len(truths)
        while self.approximate and self._kept:
            self._count(*self._kept.pop())

    def areas(self) -> list[float | None]:
        """None for a label that is always true or always false."""
        if self.approximate:
            return [_binned_area(*counts.T.astype(np.float64)) for counts in self._counts]
        probabilities, truths = (np.concatenate(parts) for parts in zip(*self._kept, strict=True))
        return list(map(roc_auc, truths.T, probabilities.T))

    def _count(self, probabilities: Float32, truths: NDArray[np.bool_]) -> None:
        # Bins of equal width in probability would lump a rare label's rows together. These are
        # even in the logit near 0 and widen beyond, to cover every float32.
        with np.errstate(divide="ignore"):
            logits = np.log(probabilities / (1 - probabilities)).clip(*_LOGITS)
        low, high = np.arcsinh(np.array(_LOGITS) / 4).tolist()
        bins = ((np.arcsinh(logits / 4) - low) * (self._n_bins / (high - low))).astype(np.intp)
        cells = bins.clip(max=self._n_bins - 1) + self._n_bins * np.arange(self._n_labels)
        np.add.at(self._counts.reshape(-1), (2 * cells + truths).ravel(), 1)


def _binned_area(false: NDArray[np.float64], true: NDArray[np.float64]) -> float | None:
    n_pairs = false.sum() * true.sum()
    return float((true * (false.cumsum() - false / 2)).sum() / n_pairs) if n_pairs else None
