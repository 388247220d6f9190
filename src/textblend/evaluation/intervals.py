"""95% confidence intervals, in NumPy so that they work in the base install.

An interval shows how much a figure depends on which rows happened to be in the data.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Self, TypeVar

import numpy as np

from textblend.evaluation.predictions import ModelInfo
from textblend.evaluation.streaming import Array

Key = TypeVar("Key")
Value = TypeVar("Value")

MIN_ROWS = 10  # for a bootstrap
MAX_RESAMPLE_ROWS = 20_000

_Z = 1.959963984540054  # 2.5% of the normal distribution lies above it
_RESAMPLES = (30, 200)  # the fewest and the most
_WORK = 1_000_000  # for all resamples, in rows


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, margin: float, bounds: tuple[float, float]) -> Self:
        return cls(value, max(value - margin, bounds[0]), min(value + margin, bounds[1]))


def proportion(n_hits: int, n: int) -> Estimate:
    """A proportion with Wilson's interval."""
    centre = (n_hits + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * math.sqrt(n_hits * (n - n_hits) / n + _Z**2 / 4) / (n + _Z**2)
    low, high = centre - margin if n_hits else 0.0, centre + margin if n_hits < n else 1.0
    return Estimate(n_hits / n, low, high)


def paired_proportions(n_wins: int, n_losses: int, n: int) -> Estimate:
    """One model's accuracy minus another's on the same `n` rows.

    A win is a row where only the first is right. The interval is that of Bonett and Price (2012),
    which adds one win and one loss so that it also holds where the models seldom differ.
    """
    wins, losses = (n_wins + 1) / (n + 2), (n_losses + 1) / (n + 2)
    margin = _Z * math.sqrt((wins + losses - (wins - losses) ** 2) / (n + 2))
    return Estimate.around(wins - losses, margin, (-1, 1))._replace(value=(n_wins - n_losses) / n)


def mean(values: Array) -> Estimate:
    """A mean with the normal interval."""
    centre, margin = float(values.mean()), 0.0
    if np.ptp(values) > 1e-9 * abs(centre):
        margin = _Z * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(centre, centre - margin, centre + margin)


def bootstrap(
    statistic: Callable[[Array], Value],
    n_rows: int,
    n_resamples: int,
    *,
    size: int | None = None,
    seed: int | np.random.Generator = 0,
) -> Iterator[Value]:
    """The `statistic` of each resample, which is `size` row numbers, or else `n_rows` of them."""
    rng = np.random.default_rng(seed)
    return (statistic(rng.integers(n_rows, size=size or n_rows)) for _ in range(n_resamples))


def percentiles(draws: Iterable[float]) -> Estimate:
    """The median of a statistic's `draws` from `bootstrap`, and their middle 95%."""
    return Estimate(*np.quantile(np.fromiter(draws, np.float64), [0.5, 0.025, 0.975]).tolist())


def covers_the_labels(model: ModelInfo, n_sampled: int, n: int) -> bool:
    """Whether a sample of the `n` rows is large enough to bootstrap a mean over the labels."""
    return n_sampled == n or n_sampled >= MIN_ROWS * len(model.labels)


def bootstrap_margins(
    figures_of: Callable[[Array], Mapping[Key, float | None]],
    model: ModelInfo,
    n_sampled: int,
    n: int,
) -> dict[Key, float]:
    """Half the width of each figure's interval: 1.96 of its standard errors under resampling.

    `figures_of` takes positions in a sample of `n_sampled` of the `n` rows. A resample may be
    smaller than the data, so its spread is scaled to the full number of rows.

    Percentile intervals would not work: resampling biases calibration error and macro F1 so much
    that they can miss the figure itself.
    """
    if n_sampled < MIN_ROWS:
        return {}
    size, n_labels = min(n_sampled, MAX_RESAMPLE_ROWS), len(model.labels)
    outputs_per_row = 10 if model.task.is_multi_label else 200  # that cost as much as a row does
    work = size * (1 + n_labels / outputs_per_row) + 10 * n_labels
    draws: defaultdict[Key, list[float]] = defaultdict(list)
    n_resamples = int(np.clip(_WORK // work, *_RESAMPLES))
    for figures in bootstrap(figures_of, n_sampled, n_resamples, size=size):
        for key, value in figures.items():
            if value is not None:
                draws[key].append(value)
    scale = _Z * math.sqrt(size / n)
    return {
        key: scale * float(np.std(values, ddof=1)) if np.ptp(values) > 1e-12 else 0.0
        for key, values in draws.items()
        if len(values) > 1 and np.ptp(values) < 1e150  # or a square would overflow
    }
