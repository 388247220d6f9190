"""Plots of how well a classifier's probabilities rank the rows, and how far they can be trusted."""

import numpy as np
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

from textblend.evaluation.labels import N_BINS
from textblend.evaluation.report.evidence import Evidence
from textblend.evaluation.report.intervals import proportion
from textblend.evaluation.report.labels import truth_mask
from textblend.evaluation.report.plots import COLOURS, INK, Plot, diagonal, drawing, estimates, line
from textblend.evaluation.report.sampling import Array


def ranking_plots(evidence: Evidence) -> list[Plot]:
    """ROC and precision against recall, or nothing if no label is both true and false."""
    series = _series(evidence)
    if not series:
        return []
    roc = Plot("ROC", "Each label against the rest, with its ROC-AUC.")
    with drawing(roc, "False positive rate", "True positive rate") as axes:
        diagonal(axes)
        for colour, name, truths, values in series:
            false, true, _ = roc_curve(truths, values)
            line(axes, false, true, colour)
            roc.legend.append((colour, name, f"{auc(false, true):.3f}"))
        axes.set_xlim(-0.02, 1.02)
    recall = Plot("Precision and recall", "The same labels, each with its average precision.")
    with drawing(recall, "Recall", "Precision") as axes:
        for colour, name, truths, values in series:
            precisions, recalls, _ = precision_recall_curve(truths, values)
            # In steps, since precision does not change linearly between two thresholds.
            line(axes, recalls.repeat(2)[1:], precisions.repeat(2)[:-1], colour)
            recall.legend.append((colour, name, f"{average_precision_score(truths, values):.3f}"))
        axes.set(xlim=(-0.02, 1.02), ylim=(0, 1))
    return [roc, recall]


def _series(evidence: Evidence) -> list[tuple[str, str, Array, Array]]:
    """The commonest labels, and all of them together if there are more than colours."""
    truths, outputs = truth_mask(evidence), evidence.cells.columns()["outputs"]
    counts, labels = truths.sum(axis=0), evidence.model.labels
    usable = [c for c in np.argsort(-counts, kind="stable") if 0 < counts[c] < len(truths)]
    series = [
        (colour, str(labels[column]), truths[:, column], outputs[:, column])
        for colour, column in zip(COLOURS, usable, strict=False)
    ]
    if len(usable) > len(COLOURS):
        series.append((INK, f"All {len(labels):,} labels pooled", truths.ravel(), outputs.ravel()))
    return series


def calibration_plot(evidence: Evidence) -> Plot:
    if evidence.model.task == "single":
        rows = evidence.rows.columns()
        values, hits = rows["confidence"], rows["is_likeliest"]
        names, what = ("Confidence", "Accuracy"), "answers"
    else:
        cells = evidence.cells.columns()
        values, hits = cells["outputs"].ravel().astype(np.float64), cells["truths"].ravel()
        names, what = ("Probability", "Share that is true"), "outputs"
    bins = np.ceil(values * N_BINS).astype(np.intp).clip(min=1) - 1
    sizes, sums, n_hits = (np.bincount(bins, weights, N_BINS) for weights in (None, values, hits))
    used = sizes.nonzero()[0]
    shares = np.array([proportion(int(n_hits[at]), int(sizes[at])) for at in used])
    plot = Plot(
        "Calibration",
        f"Under the diagonal, {names[0].lower()} is too high. Grey shows where {what} fall.",
    )
    with drawing(plot, *names) as axes:
        diagonal(axes)
        axes.bar((used + 0.5) / N_BINS, sizes[used] / len(values), 0.9 / N_BINS, color="#dbe2ea")
        estimates(axes, sums[used] / sizes[used], shares, COLOURS[0])
        axes.set(xlim=(-0.02, 1.02), ylim=(0, 1))
    return plot


def coverage_curve(evidence: Evidence) -> tuple[Array, Array]:
    """The share of its answers that the model gives, and of those right, as a threshold falls."""
    if evidence.model.task == "single":
        rows = evidence.rows.columns()
        values, hits = rows["confidence"], rows["is_likeliest"]
    else:
        cells, model = evidence.cells.columns(), evidence.model
        usual = model.abstaining().thresholds if model.abstention else model.thresholds
        given = cells["outputs"] >= np.array(usual)
        values, hits = cells["outputs"][given], cells["truths"][given]
    _, groups, sizes = np.unique(-values, return_inverse=True, return_counts=True)
    n_given = sizes.cumsum()
    return n_given / max(len(values), 1), np.bincount(groups, hits).cumsum() / n_given


def coverage_plot(evidence: Evidence, chosen: tuple[float, float] | None) -> Plot:
    """`chosen` is the coverage and precision of a model that abstains."""
    is_single, abstention = evidence.model.task == "single", evidence.model.abstention
    plot = Plot(
        "Precision against coverage",
        "What is gained by answering only above a threshold of confidence.",
    )
    x = "Share of rows answered" if is_single else "Share of its usual labels still given"
    with drawing(plot, x, "Precision") as axes:
        line(axes, *coverage_curve(evidence), COLOURS[0])
        if abstention and abstention.min_precision is not None:
            axes.axhline(abstention.min_precision, color=COLOURS[2], linestyle="--", linewidth=1.2)
            plot.legend.append(
                (COLOURS[2], "Precision asked for", f"{abstention.min_precision:.1%}")
            )
        if abstention and chosen:
            axes.plot(*chosen, "o", color=COLOURS[1], markersize=9, markeredgecolor="white")
            plot.legend.append((COLOURS[1], "The model's threshold", f"{abstention.threshold:.6g}"))
        axes.set_xlim(-0.02, 1.02)
    return plot
