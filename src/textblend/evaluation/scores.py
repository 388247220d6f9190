"""Running totals for models that give a score."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.data.examples import Target
from textblend.evaluation.ranks import spearman, top_overlap

SAMPLE_ROWS = 500_000


class ScoreTally:
    """Errors are summed over every row. Ranks come from a uniform sample, all rows if they fit."""

    def __init__(self) -> None:
        self.n = 0
        self._absolute = self._euclidean = 0.0  # the two norms of the errors
        self._sample = np.empty((SAMPLE_ROWS, 2))
        self._rng = np.random.default_rng(0)

    def add(self, predictions: list[float], targets: list[Target]) -> None:
        pairs = np.array([targets, predictions], np.float64).T
        errors = np.abs(pairs[:, 0] - pairs[:, 1]).tolist()
        self._absolute += sum(errors)
        self._euclidean = math.hypot(self._euclidean, *errors)  # no square to overflow
        self._keep_some(pairs)
        self.n += len(pairs)

    def figures(self) -> dict[str, Any]:
        truths, predictions = self._sample[: self.n].T
        return {
            "n": self.n,
            "spearman": spearman(truths, predictions),
            "top_overlap": top_overlap(truths, predictions),
            "rmse": _finite(self._euclidean / math.sqrt(self.n)),
            "mae": _finite(self._absolute / self.n),
            "approximate": self.n > len(self._sample),
        }

    def _keep_some(self, pairs: NDArray[np.float64]) -> None:
        """Reservoir sampling: once it is full, row i takes a random one of i + 1 places."""
        places = np.arange(self.n, self.n + len(pairs))
        late = places >= len(self._sample)
        places[late] = self._rng.integers(places[late] + 1)
        kept = places < len(self._sample)
        self._sample[places[kept]] = pairs[kept]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
