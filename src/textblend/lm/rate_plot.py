"""The picture of a learning-rate range test."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure

from textblend.files import replacing
from textblend.lm.range_test import RateCurve


def save_plot(curves: Mapping[str, RateCurve], path: Path) -> None:
    """A panel for each setting. The format goes by the extension."""
    with style.context("default"), replacing(path) as draft:  # a user's style may ask for TeX
        figure = Figure(figsize=(6 * len(curves), 4), dpi=150, layout="constrained")
        panels = figure.subplots(ncols=len(curves), squeeze=False)[0]
        for axes, (key, curve) in zip(panels, curves.items(), strict=True):
            axes.semilogx(curve.rates, curve.losses, color="#475569")
            axes.axvline(
                curve.suggested, color="#c2410c", label=f"Suggested: {curve.suggested:.2g}"
            )
            axes.axvline(
                curve.steepest, color="#0369a1", ls=":", label=f"Steepest: {curve.steepest:.2g}"
            )
            least, first = min(curve.losses), curve.losses[0]
            axes.set_ylim(top=min(axes.get_ylim()[1], 3 * first - 2 * least + first / 10))
            axes.set_ylim(bottom=least - (axes.get_ylim()[1] - least) / 20)
            axes.set(xlabel=key, ylabel="Smoothed training loss")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(loc="lower left", frameon=False)
        figure.savefig(draft, format=path.suffix[1:].lower())
