"""Choosing a peer's settings on the validation rows."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

from benchmarks.common.cache import Result

Fitted = TypeVar("Fitted")


def tune(
    grid: Iterable[Result], fit: Callable[..., Fitted], validate: Callable[[Fitted], float]
) -> tuple[Fitted, Result]:
    """Fit with each of the settings; return the best model and a record of the search."""
    best_accuracy, trials = -math.inf, []
    for settings in grid:
        fitted = fit(**settings)
        accuracy = validate(fitted)
        trials.append({"settings": settings, "valid_accuracy": accuracy})
        if accuracy > best_accuracy:
            best, best_accuracy, chosen = fitted, accuracy, trials[-1]
    return best, {**chosen, "trials": trials}
