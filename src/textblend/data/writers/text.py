"""Write predictions as JSON Lines, CSV or TSV."""

import base64
import csv
import datetime
import io
import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from textblend.data.formats.formulas import SIGNS, defused
from textblend.data.spool import open_spool
from textblend.data.writers.columns import ERROR_FIELD, UNREADABLE, Batch, Best, Layout, Write
from textblend.runtime.model import Label
from textblend.tasks.base import Doubles
from textblend.text.escaping import printable

_WHOLE_AND_THOUSANDTHS = np.array([f"{n / 1000:.3f}" for n in range(1001)], object)
_DIGITS = np.array([f"{n:03}" for n in range(1000)], object)
_SHORT_THOUSANDTHS = np.array([str(n / 1000) for n in range(1001)], object)
_SHORT_DIGITS = np.array([digits.rstrip("0") for digits in _DIGITS], object)
_SMALLEST_PLAIN = 1e-4  # Python writes a smaller float with an exponent
_SOME_NUMBER = 0.5  # shows where the confidence goes in a row

_Encode = Callable[[list[Any]], Iterable[str]]  # gives the text of each value in a column
_Decimals = Callable[[Doubles], list[list[str]]]

# A CSV row that matches this gets quotes round every cell, for one of three reasons:
# - the csv module quotes a lone carriage return only from Python 3.13 on;
# - a spreadsheet can be set to split at all three separators, which could expose a formula;
# - our own reader drops the spaces at the start of an unquoted cell.
_NEEDS_QUOTES = re.compile(rf'\r|[,;\t][ "]*+[{SIGNS}]|^ ', re.MULTILINE)


@contextmanager
def write_json_lines(stream: IO[bytes], layout: Layout, scratch: Path | None) -> Iterator[Write]:
    """Each line is joined from ready-made strings, many times faster than encoding a dict."""
    encoded_labels = {label: printable(as_json(label)) for label in [None, *layout.labels]}
    nulls = "".join(f'"{field}": null, ' for field in layout.fields)
    unreadable = f'{{{nulls}"{ERROR_FIELD}": "{UNREADABLE}"}}\n'
    encode_labels = partial(map, encoded_labels.__getitem__)
    six_decimals = partial(_probabilities, _six_decimals)
    encoders: dict[str, _Encode] = {
        "label": encode_labels,
        "confidence": six_decimals,
        "labels": partial(_json_lists, encode_labels),
        "confidences": partial(_json_lists, six_decimals),
        "score": partial(map, str),
        "keep": partial(map, {value: as_json(value) for value in (True, False, None)}.__getitem__),
    }
    encoders["suggestions"] = encoders["labels"]
    encoders["suggestion_confidences"] = encoders["confidences"]

    def best_row(label: Label | None) -> str:
        return f'{{"label": {encoded_labels[label]}, "confidence": {_SOME_NUMBER}}}\n'

    best_rows = _BestRows(layout.labels, best_row)

    def write(batch: Batch | Best) -> None:
        rows = best_rows.text(batch, _six_decimals) if isinstance(batch, Best) else text(batch)
        _write_text(stream, rows)

    def text(batch: Batch) -> str:
        n_rows = len(batch.predictions[0])
        columns: list[Iterable[str]] = []
        for field, values in zip(layout.fields, batch.predictions, strict=True):
            columns.append([f'{", " if columns else "{"}"{field}": '] * n_rows)
            columns.append(encoders[field](values))
        width = len(columns) + 1
        parts = ["}\n"] * (n_rows * width)  # the strings of row 0, then of row 1, and so on
        for index, column in enumerate(columns):
            parts[index::width] = column
        for row in batch.unreadable:
            parts[row * width : (row + 1) * width] = [unreadable, *[""] * len(columns)]
        for row, cells in enumerate(batch.cells or ()):
            if cells:
                parts[row * width] = f"{printable(as_json(cells))[:-1]}, {parts[row * width][1:]}"
        return "".join(parts)

    yield write


def _probabilities(decimals: _Decimals, values: list[float | None]) -> Iterable[str]:
    return map(operator.add, *decimals(np.array(values, np.float64)))


def _json_lists(encode: _Encode, rows: list[list[Any] | None]) -> list[str]:
    """Each row's list as JSON, or "" if it has none. The items are all encoded at once."""
    items = iter(encode(list(chain.from_iterable(filter(None, rows)))))
    return ["" if row is None else f"[{', '.join(islice(items, len(row)))}]" for row in rows]


class _BestRows:
    """Turns `Best` into text without a loop in Python. `row` gives a label's row as a pattern."""

    def __init__(self, labels: Sequence[Label], row: Callable[[Label | None], str]) -> None:
        self._labels, self._row = [*labels, None], row

    @cached_property
    def _around_number(self) -> NDArray[np.object_]:
        """The text before the number and that after it: (2, n_labels + 1)."""
        rows = map(self._row, self._labels)
        return np.array([row.rsplit(str(_SOME_NUMBER), 1) for row in rows], object).T.copy()

    def text(self, best: Best, decimals: _Decimals) -> str:
        parts = [""] * (4 * len(best.indices))
        parts[0::4], parts[3::4] = self._around_number.take(best.indices, axis=1).tolist()
        parts[1::4], parts[2::4] = decimals(best.confidences)
        return "".join(parts)


def _six_decimals(probabilities: Doubles) -> list[list[str]]:
    """Probabilities as text, in two columns: 0.123456 is "0.123" and "456".

    The parts are looked up, because formatting a float can take as long as the prediction did.
    """
    first, last = _halves(probabilities)
    return [_WHOLE_AND_THOUSANDTHS.take(first).tolist(), _DIGITS.take(last).tolist()]


def _fewest_decimals(probabilities: Doubles) -> list[list[str]]:
    """The same, but as `str` writes numbers that have been rounded to six decimals."""
    if not (probabilities >= _SMALLEST_PLAIN).all():
        return [list(map(str, probabilities.tolist())), [""] * len(probabilities)]
    first, last = _halves(probabilities)
    starts = _WHOLE_AND_THOUSANDTHS.take(first)
    starts[last == 0] = _SHORT_THOUSANDTHS.take(first[last == 0])
    return [starts.tolist(), _SHORT_DIGITS.take(last).tolist()]


def _halves(probabilities: Doubles) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The whole thousandths in each, and the millionths that are left. NaN counts as 0."""
    millionths = np.rint(np.fmin(np.fmax(probabilities, 0), 1) * 1e6).astype(np.intp)
    thousandths = millionths // 1000
    return thousandths, millionths - 1000 * thousandths


@contextmanager
def write_delimited(
    stream: IO[bytes], layout: Layout, scratch: Path | None, *, separator: str
) -> Iterator[Write]:
    write_rows = partial(write_delimited_rows, stream, separator=separator)

    def best_row(label: Label | None) -> str:
        return _delimited_text([[label, _SOME_NUMBER]], separator, stream.isatty())

    best_rows = _BestRows(layout.labels, best_row)
    labels = partial(_json_lists, partial(map, cache(as_json)))
    confidences = partial(_json_lists, partial(_probabilities, _fewest_decimals))
    lists = {"labels": labels, "confidences": confidences}
    lists |= {"suggestions": labels, "suggestion_confidences": confidences}

    def write(batch: Batch | Best) -> None:
        if isinstance(batch, Best):
            _write_text(stream, best_rows.text(batch, _fewest_decimals))
            return
        kept = [[cells.get(name) for cells in batch.cells or ()] for name in layout.kept_names]
        predictions = [
            lists[field](values) if field in lists else values
            for field, values in zip(layout.fields, batch.predictions, strict=True)
        ]
        write_rows(zip(*kept, *predictions, strict=True))

    if layout.columns_can_grow:  # the rows wait on disk until the header is known
        with open_spool(scratch) as spool:
            yield spool.append
            write_rows([[*layout.kept_names, *layout.fields]])
            for batch in spool:
                write(batch)
    else:
        write_rows([[*layout.kept_names, *layout.fields]])
        yield write


def write_delimited_rows(stream: IO[bytes], rows: Iterable[Sequence[Any]], separator: str) -> None:
    _write_text(stream, _delimited_text(rows, separator, stream.isatty()))


def _delimited_text(rows: Iterable[Sequence[Any]], separator: str, on_terminal: bool) -> str:
    """No cell is written in a way that a spreadsheet would run as a formula."""
    text = io.StringIO()
    plain = csv.writer(text, delimiter=separator, lineterminator="\n")
    quoted = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = ["" if value is None else defused(as_text(value)) for value in row]
        if on_terminal:
            cells = [printable(cell) for cell in cells]
        (quoted if _NEEDS_QUOTES.search("\n".join(cells)) else plain).writerow(cells)
    return text.getvalue()


def _write_text(stream: IO[bytes], text: str) -> None:
    stream.write(text.encode(errors="backslashreplace"))
    stream.flush()


def _plain(value: object) -> str:
    """Text for a kept cell of a type that JSON lacks, as Parquet files and workbooks can hold."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode


def as_json(value: Any) -> str:
    """Standard JSON, which has no NaN or infinity: they become null."""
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
    """A cell as text. Booleans and containers are written as JSON."""
    if isinstance(value, str):
        return value
    return as_json(value) if isinstance(value, bool | dict | list | tuple) else _plain(value)
