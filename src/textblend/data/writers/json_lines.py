"""Predictions as JSON Lines."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from textblend.data.writers.layout import ERROR_FIELD, Batch, Layout
from textblend.data.writers.values import as_json
from textblend.text.escaping import printable

_WHOLE_AND_THOUSANDTHS = np.array([f"{n / 1000:.3f}" for n in range(1001)], object)
_DIGITS = np.array([f"{n:03}" for n in range(1000)], object)


def _six_decimals(probabilities: list[float | None]) -> list[Iterable[str]]:
    """In two parts that are looked up, as formatting one takes as long as a prediction can."""
    values = np.nan_to_num(np.array(probabilities, np.float64)).clip(0, 1)
    first, last = np.divmod(np.rint(values * 1e6).astype(np.int32), 1000)
    return [_WHOLE_AND_THOUSANDTHS[first].tolist(), _DIGITS[last].tolist()]


@contextmanager
def write_json_lines(
    stream: IO[bytes], layout: Layout, scratch: Path | None
) -> Iterator[Callable[[Batch], None]]:
    # Joining columns of ready parts is many times quicker than encoding a dict for each row.
    spelt = {label: printable(as_json(label)) for label in [None, *layout.labels]}
    nulls = "".join(f'"{field}": null, ' for field in layout.fields)
    unreadable = f'{{{nulls}"{ERROR_FIELD}": "unreadable row"}}\n'
    spellers: dict[str, Callable[[Any], str]] = {
        "label": spelt.__getitem__,
        "labels": lambda names: f"[{', '.join([spelt[label] for label in names or ()])}]",
        "confidences": lambda values: f"[{', '.join([f'{value:.6f}' for value in values or ()])}]",
        "score": str,
        "keep": as_json,
    }
    spellers["suggestions"] = spellers["labels"]
    spellers["suggestion_confidences"] = spellers["confidences"]

    def write(batch: Batch) -> None:
        n_rows = len(batch.results[0])
        columns: list[Iterable[str]] = []
        for field, results in zip(layout.fields, batch.results, strict=True):
            columns.append([f'{", " if columns else "{"}"{field}": '] * n_rows)
            if field == "confidence":
                columns += _six_decimals(results)
            else:
                columns.append(map(spellers[field], results))
        width = len(columns) + 1
        parts = ["}\n"] * (n_rows * width)  # row after row
        for at, column in enumerate(columns):
            parts[at::width] = column
        for row in batch.unreadable:
            parts[row * width : (row + 1) * width] = [unreadable, *[""] * len(columns)]
        for row, cells in enumerate(batch.cells or ()):
            if cells:
                parts[row * width] = f"{printable(as_json(cells))[:-1]}, {parts[row * width][1:]}"
        stream.write("".join(parts).encode())
        stream.flush()

    yield write
