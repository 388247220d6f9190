"""95% confidence intervals, for the chance in which rows were drawn."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from textblend.evaluation.metrics import add_outputs, new_tally
from textblend.evaluation.report.evidence import Evidence
from textblend.evaluation.report.sampling import Array

_Z = float(stats.norm.ppf(0.975))
_MIN_ROWS = 10  # to resample, and for each label where only a sample is at hand
_MAX_ROWS = 20_000
_RESAMPLES = (30, 200)
_WORK = 1_000_000  # in rows tallied, where ten outputs cost as much as a row
_RANGES = {
    **dict.fromkeys(("macro_f1", "micro_f1", "roc_auc", "ece", "top_overlap"), (0, 1)),
    **dict.fromkeys(("coverage", "precision"), (0, 1)),
    **dict.fromkeys(("cross_entropy", "rmse", "mae"), (0, np.inf)),
    "spearman": (-1, 1),
}


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(n_hits: int, n: int) -> Estimate:
    """With Wilson's interval."""
    low, high = stats.binomtest(n_hits, n).proportion_ci(method="wilson")
    return Estimate(n_hits / n, float(low), float(high))


def mean(values: Array) -> Estimate:
    """With the normal interval."""
    centre = float(values.mean())
    margin = _Z * float(stats.sem(values)) if np.ptp(values) > 1e-9 * abs(centre) else 0.0
    return Estimate(centre, centre - margin, centre + margin)


def headline_intervals(evidence: Evidence, figures: Mapping[str, Any]) -> dict[str, Estimate]:
    """For those of `evaluate`'s figures that the rows can give one for."""
    n = figures["n"]
    found = _bootstrap(evidence, figures)
    counts = {"accuracy": n}
    if evidence.model.task == "single":
        counts |= {"coverage": n, "precision": round(figures.get("coverage", 0) * n)}
    for key, count in counts.items():
        if count and figures.get(key) is not None:
            found[key] = proportion(round(figures[key] * count), count)
    return found


def _bootstrap(evidence: Evidence, figures: Mapping[str, Any]) -> dict[str, Estimate]:
    """Each figure, give or take 1.96 of its standard errors under resampling.

    Percentiles would not do: resampling biases calibration error and macro F1 so far that they
    can miss the figure itself. The spread of a sample is scaled to the number of all rows.
    """
    cells = evidence.cells.columns()
    n_rows, n_labels = cells["outputs"].shape
    if n_rows < _MIN_ROWS * (1 if n_rows == figures["n"] else n_labels):
        return {}
    size, rng = min(n_rows, _MAX_ROWS), np.random.default_rng(0)
    work = size * (1 + n_labels / 10) + 10 * n_labels
    keys = [key for key in _RANGES if figures.get(key) is not None]
    draws: dict[str, list[float]] = {key: [] for key in keys}
    for _ in range(int(np.clip(_WORK // work, *_RESAMPLES))):
        rows = rng.integers(n_rows, size=size)
        tally = new_tally(evidence.model)
        add_outputs(tally, cells["outputs"][rows], cells["targets"][rows].tolist())
        drawn = tally.figures()
        for key in keys:
            draws[key] += [] if drawn.get(key) is None else [drawn[key]]
    found = {}
    for key, values in draws.items():
        if len(values) > 1 and 1e-12 < np.ptp(values) < 1e150:  # or a square would overflow
            margin = _Z * np.std(values, ddof=1) * np.sqrt(size / figures["n"])
            ends = np.clip([figures[key] - margin, figures[key] + margin], *_RANGES[key])
            found[key] = Estimate(figures[key], *ends.tolist())
    return found
