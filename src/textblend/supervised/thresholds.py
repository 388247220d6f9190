"""Choosing the probability from which a multi-label model gives each label."""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt
from sklearn.metrics import precision_recall_curve

from textblend.tasks import Floats

_MIN_ROWS = 5  # on each side of a label; with fewer, its own best threshold is noise
_RANGE = (0.02, 0.98)


def choose_thresholds(
    probabilities: Floats,
    targets: Floats,
    weights: Floats,
    earlier: Mapping[int, float] | None = None,
) -> list[float]:
    """Each label's threshold with the best F1.

    A label with too few rows keeps its `earlier` one, or gets the best for all labels together.
    """
    truths = targets >= 0.5
    together = _best(probabilities.ravel(), truths.ravel(), weights.repeat(truths.shape[1]))
    return [
        _best(found, truths[:, column], weights) or (earlier or {}).get(column) or together or 0.5
        for column, found in enumerate(probabilities.T)
    ]


def _best(probabilities: Floats, truths: npt.NDArray[np.bool_], weights: Floats) -> float | None:
    if not _MIN_ROWS <= truths.sum() <= len(truths) - _MIN_ROWS:
        return None
    precision, recall, cuts = precision_recall_curve(truths, probabilities, sample_weight=weights)
    best = int((precision * recall / (precision + recall).clip(min=1e-12))[:-1].argmax())
    # Any threshold between this row and the one below does as well here. The middle is safest.
    return float(np.clip((cuts[best] + cuts[max(best - 1, 0)]) / 2, *_RANGE))
