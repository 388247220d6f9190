"""Predictions as JSON Lines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from textblend.data.writers.layout import ERROR_FIELD, Batch, Layout
from textblend.data.writers.values import as_json
from textblend.text.escaping import printable

_FORMATS = {"confidence": "%.6f", "labels": "[%s]", "confidences": "[%s]"}


@contextmanager
def write_json_lines(
    stream: IO[bytes], layout: Layout, scratch: Path | None
) -> Iterator[Callable[[Batch], None]]:
    # Filling in templates is several times quicker than encoding a dict for each row.
    spelt = {label: printable(as_json(label)) for label in [None, *layout.labels]}
    nulls = "".join(f'"{field}": null, ' for field in layout.fields)
    unreadable = f'{{{nulls}"{ERROR_FIELD}": "unreadable row"}}\n'

    template = "{" + ", ".join(f'"{field}": {_FORMATS.get(field, "%s")}' for field in layout.fields)
    template += "}\n"
    spellers: dict[str, Callable[[Any], Any]] = {
        "label": spelt.__getitem__,
        "confidence": lambda value: value or 0,
        "labels": lambda names: ", ".join([spelt[label] for label in names or ()]),
        "confidences": lambda values: ", ".join([f"{value:.6f}" for value in values or ()]),
        "score": str,
        "keep": as_json,
    }

    def write(batch: Batch) -> None:
        columns = zip(layout.fields, batch.results, strict=True)
        rows = zip(*(map(spellers[field], column) for field, column in columns), strict=True)
        lines = [template % row for row in rows]
        for index in batch.unreadable:
            lines[index] = unreadable
        for index, cells in enumerate(batch.cells or ()):
            if cells:
                lines[index] = f"{printable(as_json(cells))[:-1]}, {lines[index][1:]}"
        stream.write("".join(lines).encode())
        stream.flush()

    yield write
