"""Moving the names in a plot to where they cover no point and no other name."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

# All in typographic points.
_GAPS = (7, 12, 18, 26, 36, 48, 62, 80, 100, 130, 170)
_MARKER, _PADDING = 4.0, 1.5
_CROSSING_COST, _COVERING_COST = 40, 1000

_DIRECTIONS = sorted(
    ((np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 16, endpoint=False)),
    key=lambda direction: -round(abs(direction[0]), 6),  # sideways first: intervals are upright
)


def place_captions(axes: Axes, captions: Sequence[Annotation], line: Path) -> None:
    """Each centred caption in turn takes the nearest free place by its point, clear of `line`."""
    scale = 72 / axes.figure.dpi
    frame = Bbox(axes.bbox.get_points() * scale)
    points = axes.transData.transform([caption.xy for caption in captions]) * scale
    markers = [Bbox([point, point]).padded(_MARKER) for point in points]
    boxes: list[Bbox] = []
    leaders: list[Path] = []
    line = Path(axes.transData.transform(line.vertices) * scale)

    def cost(place: tuple[int, Bbox, Path]) -> float:
        gap, box, leader = place
        is_inside = frame.contains(*box.min) and frame.contains(*box.max)
        n_covered = box.count_overlaps([*markers, *boxes]) + (not is_inside)
        n_crossed = sum(other.intersects_bbox(box) for other in leaders)
        n_crossed += sum(map(leader.intersects_bbox, boxes)) + line.intersects_bbox(box, False)
        return gap + _COVERING_COST * n_covered + _CROSSING_COST * n_crossed

    for caption, point in zip(captions, points, strict=True):
        half = np.array(Text.get_window_extent(caption).size) * scale / 2 + _PADDING
        _, box, leader = min(_places(*point, *half), key=cost)
        caption.xyann = tuple(leader.vertices[1] - point)  # type: ignore[index]
        boxes.append(box)
        leaders.append(leader)


def _places(x: float, y: float, width: float, height: float) -> Iterator[tuple[int, Bbox, Path]]:
    """Boxes that reach `width` and `height` from their centres, with a line to each centre."""
    for gap in _GAPS:
        for across, up in _DIRECTIONS:
            reach = max(abs(across), abs(up))
            centre = (
                x + across * gap + across / reach * width,
                y + up * gap + up / reach * height,
            )
            yield gap, Bbox([centre, centre]).padded(width, height), Path([(x, y), centre])
