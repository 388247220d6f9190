"""Plots as SVG pictures. No user's text goes into one: the page writes the legends."""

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

from textblend.evaluation.report.sampling import Array

# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
INK, FAINT = "#1e293b", "#94a3b8"
_MAX_POINTS = 400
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
    source: str = ""  # a data URL; as a picture of its own, an SVG's ids cannot clash


@contextmanager
def drawing(
    plot: Plot, x: str, y: str, percent: Literal["", "x", "y", "xy"] = "xy"
) -> Iterator[Axes]:
    """Yield axes with these names, and put the finished picture in `plot`."""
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


def diagonal(axes: Axes, ends: Sequence[float] = (0, 1)) -> None:
    axes.plot(ends, ends, linestyle=(0, (4, 3)), color=FAINT, linewidth=1)


def line(axes: Axes, x: Array, y: Array, colour: str) -> None:
    """Of a long curve, points that are evenly spaced along it."""
    if len(x) > _MAX_POINTS:
        steps = sum(np.abs(np.diff(v, prepend=v[0])) / (np.ptp(v) or 1) for v in (x, y))
        along = np.cumsum(steps)
        marks = np.searchsorted(along, np.linspace(0, along[-1], _MAX_POINTS))
        kept = np.unique([*marks, *(marks - 1).clip(min=0), len(x) - 1])
        x, y = x[kept], y[kept]
    axes.plot(x, y, color=colour, marker="o" if len(x) == 1 else "")


def estimates(axes: Axes, x: Array, points: Array, colour: str) -> None:
    """points: (n_points, 3), each a value and the ends of its interval."""
    values, lows, highs = points.T
    axes.vlines(x, lows, highs, color=colour, alpha=0.3, linewidth=2.5)
    axes.plot(x, values, "o-", color=colour)
