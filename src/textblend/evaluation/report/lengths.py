"""How the answers change with the length of the text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textblend.evaluation.report.evidence import Evidence
from textblend.evaluation.report.intervals import Estimate, mean, proportion
from textblend.evaluation.report.plots import COLOURS, Plot, drawing, estimates
from textblend.evaluation.report.sampling import Array

_MAX_BANDS = 6
_MIN_BAND_ROWS = 20
MERITS = {"single": "Accuracy", "multi": "Exact match", "score": "Mean absolute error"}


class Band(NamedTuple):
    shortest: int  # in characters
    longest: int
    n: int
    merits: list[Estimate]  # of the model, then of any rival
    differing: float | None  # the share of rows


def merit(task: str, losses: Array) -> Estimate:
    if task != "score":
        return proportion(int((losses == 0).sum()), len(losses))
    error = mean(losses)
    return error._replace(low=max(error.low, 0))


def length_bands(evidence: Evidence) -> list[Band]:
    """Of about equal numbers of rows. Texts of one length stay together."""
    rows = evidence.rows.columns()
    lengths = rows["length"]
    n_bands = int(np.clip(len(lengths) // _MIN_BAND_ROWS, 1, _MAX_BANDS))
    groups = np.searchsorted(np.quantile(lengths, np.linspace(0, 1, n_bands + 1)[1:-1]), lengths)
    losses = [rows[key] for key in ("loss", "rival_loss") if key in rows]
    return [
        Band(
            int(lengths[mask].min()),
            int(lengths[mask].max()),
            int(mask.sum()),
            [merit(evidence.model.task, loss[mask]) for loss in losses],
            float(rows["differ"][mask].mean()) if "differ" in rows else None,
        )
        for mask in (groups == group for group in np.unique(groups))
    ]


def length_plot(task: str, bands: Sequence[Band], names: Sequence[str]) -> Plot:
    plot = Plot(f"{MERITS[task]} by length", "Bands of about equal size, with 95% intervals.")
    places = np.arange(len(bands))
    x = "Characters in the text, up to"
    with drawing(plot, x, MERITS[task], "" if task == "score" else "y") as axes:
        for at, name in enumerate(names):
            shift = 0.12 * (at - (len(names) - 1) / 2)
            estimates(axes, places + shift, np.array([b.merits[at] for b in bands]), COLOURS[at])
            plot.legend += [(COLOURS[at], f"{'AB'[at]}: {name}", "")] * (len(names) > 1)
        axes.set_xticks(places, [f"{band.longest:,}" for band in bands])
        axes.set_xlim(-0.5, len(bands) - 0.5)
    return plot
