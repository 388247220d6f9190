"""Plots for a model that gives a score."""

import numpy as np

from textblend.evaluation.report.evidence import Evidence
from textblend.evaluation.report.intervals import mean
from textblend.evaluation.report.plots import (
    COLOURS,
    FAINT,
    Plot,
    diagonal,
    drawing,
    estimates,
    line,
)
from textblend.evaluation.report.sampling import Array

_MAX_DOTS = 5_000
_N_GROUPS = 10


def score_plots(evidence: Evidence) -> list[Plot]:
    cells = evidence.cells.columns()
    truths, scores = cells["truths"], cells["outputs"][:, 0].astype(np.float64)
    return [_scatter(truths, scores), _gains(truths, scores)]


def _scatter(truths: Array, scores: Array) -> Plot:
    plot = Plot("Calibration", "A calibrated model's means lie on the diagonal.")
    plot.legend = [(FAINT, "Rows", ""), (COLOURS[0], "Mean of each tenth of the predictions", "")]
    edges = np.quantile(scores, np.linspace(0, 1, _N_GROUPS + 1)[1:-1])
    groups = np.searchsorted(edges, scores)
    masks = [groups == group for group in np.unique(groups)]
    dots = np.random.default_rng(0).permutation(len(truths))[:_MAX_DOTS]
    with drawing(plot, "Predicted score", "True score", "") as axes:
        opacity = float(np.clip(20 / np.sqrt(len(dots)), 0.2, 0.8))
        axes.scatter(scores[dots], truths[dots], 10, FAINT, alpha=opacity, lw=0, rasterized=True)
        diagonal(axes, (scores.min(), scores.max()))
        centres = np.array([scores[mask].mean() for mask in masks])
        estimates(axes, centres, np.array([mean(truths[mask]) for mask in masks]), COLOURS[0])
    return plot


def _gains(truths: Array, scores: Array) -> Plot:
    plot = Plot("Quality against coverage", "The mean true score of the rows that a cut keeps.")
    with drawing(plot, "Share of rows kept, highest first", "Mean true score", "x") as axes:
        for colour, name, order in (
            (FAINT, "A perfect order", truths),
            (COLOURS[0], "Model", scores),
        ):
            _, groups, sizes = np.unique(-order, return_inverse=True, return_counts=True)
            if order is truths:  # a perfect order may cut among equals
                groups, sizes = np.argsort(np.argsort(-truths)), np.ones(len(truths), int)
            kept = sizes.cumsum()
            line(axes, kept / len(truths), np.bincount(groups, truths).cumsum() / kept, colour)
            plot.legend.append((colour, name, ""))
        axes.set_xlim(-0.02, 1.02)
    return plot
