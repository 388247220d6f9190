"""The report's plots, as SVG images.

No label or other text of the user's goes into an image. The page writes the legends, so that the
browser's fonts can show any script.
"""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from textblend.evaluation.intervals import mean, proportion
from textblend.evaluation.metrics import Figures, format_number
from textblend.evaluation.report.data import ReportData
from textblend.evaluation.report.statistics import ROW_METRIC_TITLES, LengthBand, quantile_groups
from textblend.evaluation.streaming import Array
from textblend.evaluation.tallies import N_BINS, calibration_bins
from textblend.tasks import Task
from textblend.tasks.rank_metrics import roc_auc

# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
INK, FAINT = "#1e293b", "#94a3b8"
_MAX_POINTS = 400  # on a curve
_MAX_DOTS = 5_000  # in a scatter plot
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "textblend",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": "#cbd5e1",
    "axes.labelcolor": "#475569",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#eef2f6",
    "xtick.color": "#cbd5e1",
    "ytick.color": "#cbd5e1",
    "xtick.labelcolor": "#475569",
    "ytick.labelcolor": "#475569",
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
}


@dataclass
class Plot:
    title: str
    caption: str
    legend: list[tuple[str, str, str]] = field(default_factory=list)  # colour, name, figure
    source: str = ""  # a data URL; inlined SVGs would have clashing ids


def ranking_plots(data: ReportData) -> list[Plot]:
    """ROC and precision-recall curves. None are drawn if no label is both true and false."""
    series = _ranking_series(data)
    if not series:
        return []
    roc = Plot("ROC", "Each label against the rest, with its ROC-AUC.")
    with _drawing(roc, "False positive rate", "True positive rate") as axes:
        _diagonal(axes)
        for colour, name, truths, values in series:
            false_rates, true_rates, _ = roc_curve(truths, values)
            _line(axes, false_rates, true_rates, colour)
            roc.legend.append((colour, name, format_number(roc_auc(truths, values), ".3f")))
        axes.set_xlim(-0.02, 1.02)
    recall = Plot("Precision and recall", "The same labels, each with its average precision.")
    with _drawing(recall, "Recall", "Precision") as axes:
        for colour, name, truths, values in series:
            precisions, recalls, _ = precision_recall_curve(truths, values)
            # In steps, since precision does not change linearly between two thresholds.
            _line(axes, recalls.repeat(2)[1:], precisions.repeat(2)[:-1], colour)
            recall.legend.append((colour, name, f"{average_precision_score(truths, values):.3f}"))
        axes.set(xlim=(-0.02, 1.02), ylim=(0, 1))
    return [roc, recall]


def _ranking_series(data: ReportData) -> list[tuple[str, str, Array, Array]]:
    """The colour, name, truths and probabilities of each curve.

    The commonest labels get a colour each. If there are more, a last curve pools all labels.
    """
    truths, outputs, labels = data.outputs["truths"], data.outputs["outputs"], data.model.labels
    if not data.model.task.is_multi_label:
        truths = truths[:, None] == np.arange(len(labels))
    counts = truths.sum(axis=0)
    usable = [c for c in np.argsort(-counts, kind="stable") if 0 < counts[c] < len(truths)]
    series = [
        (colour, str(labels[column]), truths[:, column], outputs[:, column])
        for colour, column in zip(COLOURS, usable, strict=False)
    ]
    if len(usable) > len(COLOURS):
        series.append((INK, f"All {len(labels):,} labels pooled", truths.ravel(), outputs.ravel()))
    return series


def calibration_plot(data: ReportData) -> Plot:
    """A reliability diagram, over a histogram of the probabilities."""
    if data.model.task.is_exclusive:
        values, hits = data.rows["confidence"], data.rows["is_top_label"]
        x, y, counted = "Confidence", "Accuracy", "answers"
    else:
        values = data.outputs["outputs"].ravel().astype(np.float64)
        hits = data.outputs["truths"].ravel()
        x, y, counted = "Probability", "Share that is true", "outputs"
    bins = calibration_bins(values)
    sizes, sums, n_hits = (np.bincount(bins, weights, N_BINS) for weights in (None, values, hits))
    used = sizes.nonzero()[0]
    shares = np.array([proportion(int(n_hits[at]), int(sizes[at])) for at in used])
    plot = Plot(
        "Calibration",
        f"Under the diagonal, {x.lower()} is too high. Grey shows where {counted} fall.",
    )
    with _drawing(plot, x, y) as axes:
        _diagonal(axes)
        axes.bar((used + 0.5) / N_BINS, sizes[used] / len(values), 0.9 / N_BINS, color="#dbe2ea")
        _estimates(axes, sums[used] / sizes[used], shares, COLOURS[0])
        axes.set(xlim=(-0.02, 1.02), ylim=(0, 1))
    return plot


def coverage_curve(data: ReportData) -> tuple[Array, Array]:
    """The coverage and the precision at each threshold for abstaining, highest threshold first."""
    outputs, truths = data.all_outputs["outputs"], data.all_outputs["truths"]
    if data.model.task.is_multi_label:
        chosen = outputs >= np.array(data.model.usual_thresholds)
        values, hits = outputs[chosen], truths[chosen]
    elif data.model.out_of_scope is not None:
        values, hits = outputs.max(axis=1), outputs.argmax(axis=1) == truths
    else:  # the larger sample
        values, hits = data.rows["confidence"], data.rows["is_top_label"]
    return _running_means(values, hits)


def coverage_plot(data: ReportData, figures: Figures) -> Plot:
    """The coverage curve, with a dot where a model that abstains has its threshold."""
    is_single, abstention = data.model.task.is_exclusive, data.model.abstention
    plot = Plot(
        "Precision against coverage",
        "What is gained by answering only above a threshold of confidence.",
    )
    x = "Share of rows answered" if is_single else "Share of its usual labels still given"
    with _drawing(plot, x, "Precision") as axes:
        _line(axes, *coverage_curve(data), COLOURS[0])
        if abstention and (wanted := abstention.min_precision) is not None:
            axes.axhline(wanted, color=COLOURS[2], linestyle="--", linewidth=1.2)
            plot.legend.append((COLOURS[2], "Precision asked for", f"{wanted:.1%}"))
        if abstention and figures["precision"] is not None:
            point = figures["coverage"], figures["precision"]
            axes.plot(*point, "o", color=COLOURS[1], markersize=9, markeredgecolor="white")
            plot.legend.append((COLOURS[1], "The model's threshold", f"{abstention.threshold:.6g}"))
        axes.set_xlim(-0.02, 1.02)
    return plot


def score_plots(data: ReportData) -> list[Plot]:
    truths, scores = data.outputs["truths"], data.outputs["outputs"][:, 0].astype(np.float64)
    return [_score_calibration_plot(truths, scores), _quality_plot(truths, scores)]


def _score_calibration_plot(truths: Array, scores: Array) -> Plot:
    plot = Plot("Calibration", "A calibrated model's means lie on the diagonal.")
    plot.legend = [(FAINT, "Rows", ""), (COLOURS[0], "Mean of each tenth of the predictions", "")]
    tenths = quantile_groups(scores, 10)
    dots = np.random.default_rng(0).permutation(len(truths))[:_MAX_DOTS]
    with _drawing(plot, "Predicted score", "True score", "") as axes:
        opacity = float(np.clip(20 / np.sqrt(len(dots)), 0.2, 0.8))
        axes.scatter(scores[dots], truths[dots], 10, FAINT, alpha=opacity, lw=0, rasterized=True)
        _diagonal(axes, (scores.min(), scores.max()))
        centres = np.array([scores[mask].mean() for mask in tenths])
        _estimates(axes, centres, np.array([mean(truths[mask]) for mask in tenths]), COLOURS[0])
    return plot


def _quality_plot(truths: Array, scores: Array) -> Plot:
    plot = Plot("Quality against coverage", "The mean true score of the rows that a cut keeps.")
    plot.legend = [(FAINT, "A perfect order", ""), (COLOURS[0], "Model", "")]
    perfect_order = -np.argsort(np.argsort(-truths))  # with no ties, so it can cut anywhere
    with _drawing(plot, "Share of rows kept, highest first", "Mean true score", "x") as axes:
        _line(axes, *_running_means(perfect_order, truths), FAINT)
        _line(axes, *_running_means(scores, truths), COLOURS[0])
        axes.set_xlim(-0.02, 1.02)
    return plot


def length_plot(task: Task, bands: Sequence[LengthBand], model_names: Sequence[str]) -> Plot:
    title = ROW_METRIC_TITLES[task]
    plot = Plot(f"{title} by length", "Bands of about equal size, with 95% intervals.")
    places = np.arange(len(bands))
    x = "Characters in the text, up to"
    with _drawing(plot, x, title, "y" if task.has_labels else "") as axes:
        for at, name in enumerate(model_names):
            shift = 0.12 * (at - (len(model_names) - 1) / 2)
            _estimates(axes, places + shift, np.array([b.scores[at] for b in bands]), COLOURS[at])
            if len(model_names) > 1:
                plot.legend.append((COLOURS[at], f"{('New', 'Old')[at]}: {name}", ""))
        axes.set_xticks(places, [f"{band.longest:,}" for band in bands])
        axes.set_xlim(-0.5, len(bands) - 0.5)
    return plot


def _running_means(order: Array, values: Array) -> tuple[Array, Array]:
    """As a cut falls through `order`: the share of rows above it, and the mean of their values."""
    _, groups, sizes = np.unique(-order, return_inverse=True, return_counts=True)
    n_kept = sizes.cumsum()
    return n_kept / max(len(order), 1), np.bincount(groups, values).cumsum() / n_kept


@contextmanager
def _drawing(
    plot: Plot, x: str, y: str, percent: Literal["", "x", "y", "xy"] = "xy"
) -> Iterator[Axes]:
    """Yield axes titled `x` and `y` to draw on, and then put the finished image in `plot`."""
    with style.context(["default", _STYLE]):  # a user's own style may ask for TeX
        figure = Figure(figsize=(4.8, 3.4))
        figure.subplots_adjust(left=0.16, right=0.96, bottom=0.15, top=0.95)
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        for name in percent:
            getattr(axes, f"{name}axis").set_major_formatter(_percent)
        yield axes
        if "y" in percent:
            low, high = axes.get_ylim()
            low, high = max(min(low, high - 0.05), 0), min(high, 1)
            axes.set_ylim(low - (high - low) / 50, high + (high - low) / 50)
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", dpi=150, metadata={"Date": None})
    plot.source = "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def _percent(share: float, _: int) -> str:
    return f"{100 * share:zg}%"


def _diagonal(axes: Axes, ends: Sequence[float] = (0, 1)) -> None:
    axes.plot(ends, ends, linestyle=(0, (4, 3)), color=FAINT, linewidth=1)


def _line(axes: Axes, x: Array, y: Array, colour: str) -> None:
    """Draw a curve. A long one is thinned to points evenly spaced along it, to keep it small."""
    if len(x) > _MAX_POINTS:
        steps = sum(np.abs(np.diff(v, prepend=v[0])) / (np.ptp(v) or 1) for v in (x, y))
        along = np.cumsum(steps)
        marks = np.searchsorted(along, np.linspace(0, along[-1], _MAX_POINTS))
        kept = np.unique([*marks, *(marks - 1).clip(min=0), len(x) - 1])
        x, y = x[kept], y[kept]
    axes.plot(x, y, color=colour, marker="o" if len(x) == 1 else "")


def _estimates(axes: Axes, x: Array, points: Array, colour: str) -> None:
    """Draw values with error bars. points: (n_points, 3), each a value and its interval's ends."""
    values, lows, highs = points.T
    axes.vlines(x, lows, highs, color=colour, alpha=0.3, linewidth=2.5)
    axes.plot(x, values, "o-", color=colour)
