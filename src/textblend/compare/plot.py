"""The picture of accuracy against latency."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from textblend.compare.captions import place_captions
from textblend.compare.cells import Result
from textblend.compare.standings import PYTORCH, TABLES
from textblend.evaluation.headlines import HEADLINES
from textblend.files import replacing

_BEST, _REST = "#c2410c", "#475569"
_RUNTIMES = {PYTORCH: ("o", "PyTorch"), TABLES: ("D", "Table runtime")}


def save_plot(report: Result, path: Path) -> None:
    with style.context("default"), replacing(path) as draft:  # a user's style may ask for TeX
        draw(report).savefig(draft, format="png")


def draw(report: Result) -> Figure:
    rows, metric = report["models"], report["metric"]
    figure = Figure(figsize=(10, 6.5), dpi=150)
    FigureCanvasAgg(figure)
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.15, top=0.94)
    axes = figure.add_subplot(xscale="log")
    axes.set_title(f"Test {HEADLINES[metric].title} against latency, on {report['n_test']:,} rows")
    axes.set_xlabel("µs per text on one CPU thread (log scale)")
    axes.set_ylabel(f"Test {HEADLINES[metric].title}, with its 95% interval")
    axes.grid(color="#e2e8f0")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    front = _draw_front(axes, rows)
    _draw_rows(axes, rows)

    times = [row["microseconds"] for row in rows]
    axes.set_xlim(min(times) / 2.5, max(times) * 2.5)
    is_narrow = max(times) < 300 * min(times)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_ymargin(0.1)
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= min(high, 1 + 1e-9)])
    if metric == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="lower center", ncols=3, frameon=False)

    ranked = sorted(rows, key=lambda row: not row["pareto"])
    captions = [
        axes.annotate(
            row["title"],
            (row["microseconds"], row["test"]),
            xytext=(0, 0),
            textcoords="offset points",
            color=_BEST if row["pareto"] else _REST,
            fontsize=9,
            fontweight="bold" if row["pareto"] else "normal",
            ha="center",
            va="center",
            parse_math=False,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5},
            arrowprops={"arrowstyle": "-", "color": "#64748b", "linewidth": 0.5, "shrinkB": 4},
        )
        for row in ranked
    ]
    place_captions(axes, captions, front.get_path())
    return figure


def _draw_front(axes: Axes, rows: Sequence[Result]) -> Line2D:
    front = sorted((row["microseconds"], row["test"]) for row in rows if row["pareto"])
    label = "Pareto front: nothing is both faster and better"
    times, scores = zip(*front, strict=True)
    return axes.step(times, scores, "--", where="post", color=_BEST, label=label)[0]


def _draw_rows(axes: Axes, rows: Sequence[Result]) -> None:
    for runtime, (marker, name) in _RUNTIMES.items():
        axes.plot([], [], marker, color=_REST, label=name)
        for row in rows:
            if row["runtime"] == runtime:
                x, colour = row["microseconds"], _BEST if row["pareto"] else _REST
                axes.plot([x, x], row["interval"], marker="_", color=colour, alpha=0.3)
                axes.plot(x, row["test"], marker, color=colour, mec="w", zorder=4 + row["pareto"])
