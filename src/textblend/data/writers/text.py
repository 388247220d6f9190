"""Kept cells, which Parquet and workbooks can fill with any type, as JSON and as text."""

import base64
import csv
import datetime
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from textblend.data.formats.formulas import SIGNS, defused
from textblend.data.spool import open_spool
from textblend.data.writers.columns import ERROR_FIELD, Batch, Layout
from textblend.text.escaping import printable


def _plain(value: object) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode


def as_json(value: Any) -> str:
    """Standard JSON, in which a number that is not finite has to be null."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(_finite(value))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return as_json(value) if isinstance(value, bool | dict | list | tuple) else _plain(value)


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


# Spreadsheets can be set to split at all three separators at once, but not inside quotes. And the
# csv module quotes a lone carriage return only from Python 3.13 on. Our own reader drops the spaces
# that start a cell with no quotes.
_NEEDS_QUOTES = re.compile(rf'\r|[,;\t][ "]*+[{SIGNS}]|^ ', re.MULTILINE)


@contextmanager
def write_delimited(
    stream: IO[bytes], layout: Layout, scratch: Path | None, *, separator: str
) -> Iterator[Callable[[Batch], None]]:
    on_terminal = stream.isatty()

    def write_rows(rows: Iterable[Sequence[Any]]) -> None:
        text = io.StringIO()
        plain = csv.writer(text, delimiter=separator, lineterminator="\n")
        quoted = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in rows:
            cells = ["" if value is None else defused(as_text(value)) for value in row]
            if on_terminal:
                cells = [printable(cell) for cell in cells]
            (quoted if _NEEDS_QUOTES.search("\n".join(cells)) else plain).writerow(cells)
        stream.write(text.getvalue().encode(errors="backslashreplace"))
        stream.flush()

    def write(batch: Batch) -> None:
        kept = [[cells.get(name) for cells in batch.cells or ()] for name in layout.kept_names]
        write_rows(zip(*kept, *batch.results, strict=True))

    if layout.columns_can_grow:
        with open_spool(scratch) as spool:
            yield spool.append
            write_rows([[*layout.kept_names, *layout.fields]])
            for batch in spool:
                write(batch)
    else:
        write_rows([[*layout.kept_names, *layout.fields]])
        yield write
