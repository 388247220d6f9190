"""Plot each model's test score against its latency, and mark the Pareto front."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path as Polyline
from matplotlib.text import Annotation, Text
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from matplotlib.transforms import Bbox

from textblend.compare.cache import Result
from textblend.compare.timing import PYTORCH, TABLES
from textblend.files import replacing
from textblend.tasks import HEADLINES

_FRONT_COLOUR, _OTHER_COLOUR = "#c2410c", "#475569"
_RUNTIMES = {PYTORCH: ("o", "PyTorch"), TABLES: ("D", "Table runtime")}

# For placing the models' names. Distances and costs are in typographic points.
_GAPS = (7, 12, 18, 26, 36, 48, 62, 80, 100, 130, 170)
_MARKER, _PADDING = 4.0, 1.5
_CROSSING_COST, _COVERING_COST = 40, 1000

_DIRECTIONS = sorted(  # sideways first, to keep clear of the error bars
    ((np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 16, endpoint=False)),
    key=lambda direction: -round(abs(direction[0]), 6),
)


def save_plot(results: Result, path: Path) -> None:
    with style.context("default"), replacing(path) as draft:  # a user's style may ask for TeX
        draw(results).savefig(draft, format="png")


def draw(results: Result) -> Figure:
    rows, metric = results["models"], results["metric"]
    figure = Figure(figsize=(10, 6.5), dpi=150)
    FigureCanvasAgg(figure)
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.15, top=0.94)
    axes = figure.add_subplot(xscale="log")
    axes.set_title(f"Test {HEADLINES[metric].title} against latency, on {results['n_test']:,} rows")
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
            color=_FRONT_COLOUR if row["pareto"] else _OTHER_COLOUR,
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
    _place_captions(axes, captions, front.get_path())
    return figure


def _draw_front(axes: Axes, rows: Sequence[Result]) -> Line2D:
    front = sorted((row["microseconds"], row["test"]) for row in rows if row["pareto"])
    label = "Pareto front: nothing is both faster and better"
    times, scores = zip(*front, strict=True)
    return axes.step(times, scores, "--", where="post", color=_FRONT_COLOUR, label=label)[0]


def _draw_rows(axes: Axes, rows: Sequence[Result]) -> None:
    for runtime, (marker, name) in _RUNTIMES.items():
        axes.plot([], [], marker, color=_OTHER_COLOUR, label=name)
        for row in rows:
            if row["runtime"] == runtime:
                x, colour = row["microseconds"], _FRONT_COLOUR if row["pareto"] else _OTHER_COLOUR
                axes.plot([x, x], row["interval"], marker="_", color=colour, alpha=0.3)
                axes.plot(x, row["test"], marker, color=colour, mec="w", zorder=4 + row["pareto"])


def _place_captions(axes: Axes, captions: Sequence[Annotation], line: Polyline) -> None:
    """Move each caption to the nearest place where it covers no marker, other caption or `line`.

    Captions are placed in order, so the first get the best places. A leader is the thin line that
    joins a caption to its marker.
    """
    scale = 72 / axes.figure.dpi
    frame = Bbox(axes.bbox.get_points() * scale)
    points = axes.transData.transform([caption.xy for caption in captions]) * scale
    markers = [Bbox([point, point]).padded(_MARKER) for point in points]
    boxes: list[Bbox] = []
    leaders: list[Polyline] = []
    line = Polyline(axes.transData.transform(line.vertices) * scale)

    def cost(place: tuple[int, Bbox, Polyline]) -> float:
        gap, box, leader = place
        is_inside = frame.contains(*box.min) and frame.contains(*box.max)
        n_covered = box.count_overlaps([*markers, *boxes]) + (not is_inside)
        n_crossed = sum(other.intersects_bbox(box) for other in leaders)
        n_crossed += sum(map(leader.intersects_bbox, boxes)) + line.intersects_bbox(box, False)
        return gap + _COVERING_COST * n_covered + _CROSSING_COST * n_crossed

    for caption, point in zip(captions, points, strict=True):
        half = np.array(Text.get_window_extent(caption).size) * scale / 2 + _PADDING
        _, box, leader = min(_candidates(*point, *half), key=cost)
        caption.xyann = tuple(leader.vertices[1] - point)  # type: ignore[index]
        boxes.append(box)
        leaders.append(leader)


def _candidates(
    x: float, y: float, half_width: float, half_height: float
) -> Iterator[tuple[int, Bbox, Polyline]]:
    """The gap, box and leader of each place around (x, y) that a caption could take."""
    for gap in _GAPS:
        for across, up in _DIRECTIONS:
            reach = max(abs(across), abs(up))
            centre = (
                x + across * gap + across / reach * half_width,
                y + up * gap + up / reach * half_height,
            )
            yield (
                gap,
                Bbox([centre, centre]).padded(half_width, half_height),
                Polyline([(x, y), centre]),
            )
