"""The report's statistics: confidence intervals, results by text length, and a paired comparison.

Every interval is a 95% one. It shows how much a figure depends on which rows happened to be in
the data.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import stats

from textblend.evaluation.metrics import Figures, metrics_in, new_tally
from textblend.evaluation.report.data import ReportData
from textblend.evaluation.streaming import Array
from textblend.tasks import MULTI, SCORE, SINGLE, Task

# The figure that `row_metric` gives for each task.
ROW_METRIC_TITLES = {SINGLE: "Accuracy", MULTI: "Exact match", SCORE: "Mean absolute error"}

_Z = float(stats.norm.ppf(0.975))
_MIN_ROWS = 10  # for a bootstrap; from a sample, it takes this many for each label
_MAX_ROWS = 20_000  # in one resample
_RESAMPLES = (30, 200)  # the fewest and the most
_WORK = 1_000_000  # for all resamples, in rows, where ten outputs cost as much as a row
_MAX_BANDS = 6
_MIN_BAND_ROWS = 20
_MAX_ANSWER_PAIRS = 10


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class LengthBand(NamedTuple):
    """The rows whose texts are within a range of lengths."""

    shortest: int  # in characters
    longest: int
    n: int
    scores: list[Estimate]  # `row_metric` of the model, then of any other model
    share_differing: float | None  # of rows on which two models disagree


class AnswerPair(NamedTuple):
    """The rows on which two models give these two answers, and how often each is right."""

    ours: str
    theirs: str
    n: int
    n_ours_right: int
    n_theirs_right: int


class Comparison(NamedTuple):
    """Two models on the same rows."""

    scores: tuple[Estimate, Estimate]  # `row_metric` of each
    difference: Estimate  # the first minus the second, paired by row
    n: int
    n_differing: int
    n_wins: int  # rows where only the first is right, or where its score is closer
    n_losses: int
    p_value: float  # of the sign test, which for right and wrong is McNemar's exact test
    answer_pairs: list[AnswerPair]


def proportion(n_hits: int, n: int) -> Estimate:
    """A proportion with Wilson's interval."""
    low, high = stats.binomtest(n_hits, n).proportion_ci(method="wilson")
    return Estimate(n_hits / n, float(low), float(high))


def mean(values: Array) -> Estimate:
    """A mean with the normal interval."""
    centre = float(values.mean())
    margin = _Z * float(stats.sem(values)) if np.ptp(values) > 1e-9 * abs(centre) else 0.0
    return Estimate(centre, centre - margin, centre + margin)


def row_metric(task: Task, losses: Array) -> Estimate:
    """The share of rows that are right, or for scores the mean absolute error."""
    if task.has_labels:
        return proportion(int((losses == 0).sum()), len(losses))
    error = mean(losses)
    return error._replace(low=max(error.low, 0))


def metric_intervals(data: ReportData, figures: Figures) -> dict[str, Estimate]:
    """An interval for each metric that has enough rows: Wilson's for a proportion of rows."""
    n = figures["n"]
    denominators = {"accuracy": n}
    if data.model.task.is_exclusive:
        denominators |= {"coverage": n, "precision": round(figures.get("coverage", 0) * n)}
    intervals = _bootstrap(data, figures)
    for key, count in denominators.items():
        if count and figures.get(key) is not None:
            intervals[key] = proportion(round(figures[key] * count), count)
    return intervals


def _bootstrap(data: ReportData, figures: Figures) -> dict[str, Estimate]:
    """Each metric, plus or minus 1.96 of its standard errors under resampling.

    Percentile intervals would not work: resampling biases calibration error and macro F1 so much
    that they can miss the figure itself. A resample may be smaller than the data, so its spread
    is scaled to the full number of rows.
    """
    outputs, targets = data.outputs["outputs"], data.outputs["targets"]
    n_rows, n_labels = outputs.shape
    if n_rows < _MIN_ROWS * (1 if n_rows == figures["n"] else n_labels):
        return {}
    size, rng = min(n_rows, _MAX_ROWS), np.random.default_rng(0)
    work = size * (1 + n_labels / 10) + 10 * n_labels
    metrics = metrics_in(figures)
    draws: dict[str, list[float]] = {key: [] for key in metrics if figures[key] is not None}
    for _ in range(int(np.clip(_WORK // work, *_RESAMPLES))):
        rows = rng.integers(n_rows, size=size)
        tally = new_tally(data.model)
        tally.add(outputs[rows], targets[rows].tolist())
        for key, value in tally.figures().items():
            if key in draws and value is not None:
                draws[key].append(value)
    intervals = {}
    for key, values in draws.items():
        if len(values) > 1 and 1e-12 < np.ptp(values) < 1e150:  # or a square would overflow
            margin = _Z * np.std(values, ddof=1) * np.sqrt(size / figures["n"])
            ends = np.clip([figures[key] - margin, figures[key] + margin], *metrics[key].bounds)
            intervals[key] = Estimate(figures[key], *ends.tolist())
    return intervals


def length_bands(data: ReportData) -> list[LengthBand]:
    """Split the rows by length into bands of about equal size. Equal lengths stay together."""
    rows, lengths = data.rows, data.rows["length"]
    n_bands = int(np.clip(len(lengths) // _MIN_BAND_ROWS, 1, _MAX_BANDS))
    losses = [rows[key] for key in ("loss", "other_loss") if key in rows]
    return [
        LengthBand(
            int(lengths[mask].min()),
            int(lengths[mask].max()),
            int(mask.sum()),
            [row_metric(data.model.task, loss[mask]) for loss in losses],
            float(rows["differs"][mask].mean()) if data.other else None,
        )
        for mask in quantile_groups(lengths, n_bands)
    ]


def quantile_groups(values: Array, n_groups: int) -> list[Array]:
    """Masks that split rows by value into groups of about equal size. Ties may leave fewer."""
    groups = np.searchsorted(np.quantile(values, np.linspace(0, 1, n_groups + 1)[1:-1]), values)
    return [groups == group for group in np.unique(groups)]


def compare_models(data: ReportData) -> Comparison:
    """Where two models disagree, and whether one is better by more than chance."""
    rows, task = data.rows, data.model.task
    ours, theirs, differs = rows["loss"], rows["other_loss"], rows["differs"]
    n_wins, n_losses = int((ours < theirs).sum()), int((ours > theirs).sum())
    pairs = []
    if task.is_exclusive:
        answers = np.stack([rows["predicted"], rows["other_predicted"]], axis=1)
        totals, won, lost = (
            Counter(map(tuple, answers[mask])) for mask in (differs, ours < theirs, ours > theirs)
        )
        commonest = totals.most_common(_MAX_ANSWER_PAIRS)
        pairs = [AnswerPair(a, b, n, won[a, b], lost[a, b]) for (a, b), n in commonest]
    n_decided = n_wins + n_losses
    return Comparison(
        scores=(row_metric(task, ours), row_metric(task, theirs)),
        difference=mean(theirs - ours if task.has_labels else ours - theirs),
        n=len(ours),
        n_differing=int(differs.sum()),
        n_wins=n_wins,
        n_losses=n_losses,
        p_value=float(stats.binomtest(n_wins, n_decided).pvalue) if n_decided else 1.0,
        answer_pairs=pairs,
    )
