"""Excel workbooks. Cells become the strings that a CSV export would hold."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from textblend.data.header import (
    REPEATED,
    Numbered,
    is_repeat,
    likeliest_header,
    n_filled,
    named_header,
    title_notes,
)
from textblend.data.names import Wanted, listed, numbered
from textblend.data.source import MAX_HEAD_LINES, Source, optional_library
from textblend.data.table import Row, Table
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

_MAX_ROWS = 1 << 20
_MAX_PACKING = 200  # sheets shrink about tenfold
_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")  # how Excel stores control characters


def read_workbook(source: Source, wanted: Wanted) -> Table:
    """The first sheet that names the most wanted columns, or else the fullest."""
    openpyxl = optional_library("openpyxl", f"Reading {source.name}")
    stream = source.seekable()
    with _explained(source), zipfile.ZipFile(stream) as archive:
        parts = archive.infolist()
    # openpyxl holds all of a workbook's strings at once.
    if any(p.file_size > max(MAX_TEXT_CHARACTERS, _MAX_PACKING * p.compress_size) for p in parts):
        raise DataError(f"{source.name} unpacks to far more than a workbook does. Save it as CSV.")
    with _explained(source):
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    source.callback(book.close)
    tables, ranks = {}, {}
    for sheet in book.worksheets:
        rows = _filled_rows(sheet, source)
        if head := list(islice(rows, MAX_HEAD_LINES)):
            table = tables[sheet.title] = _table(head, rows, wanted)
            n_found = wanted.n_found(table.names)
            ranks[sheet.title] = sheet.sheet_state == "visible", n_found, not n_found and len(head)
    if not tables:
        return Table(names=[], rows=iter(()))
    title = max(ranks, key=ranks.__getitem__)
    table = tables.pop(title)
    if tables:
        table.notes.insert(
            0,
            f"read sheet {title!r} and left out {listed(list(tables))}. "
            "To read another, save it as a file of its own",
        )
    return table


def _table(head: list[Numbered], rest: Iterator[Numbered], wanted: Wanted) -> Table:
    top = [[cell.strip() for cell in cells] for _, cells in head]
    width = max(map(len, top))
    has_header = not wanted.options.no_header
    index, names = -1, numbered(width)
    if has_header:
        found = named_header(top, wanted)
        stripped = [(number, cells) for (number, _), cells in zip(head, top, strict=True)]
        index = likeliest_header(stripped, wanted) if found is None else found
        width = max(map(len, top[index:]))
        names = (top[index] + [""] * width)[:width]

    def rows() -> Iterator[Row]:
        previous = head[index][0] if has_header else 0
        for number, cells in chain(head[index + 1 :], rest):
            if not wanted.labelled:  # predictions line up with the sheet's rows
                yield from ((empty, [""] * width, None) for empty in range(previous + 1, number))
            previous, cells = number, (cells + [""] * width)[:width]
            is_header = has_header and wanted.labelled and is_repeat(cells, names)
            yield number, cells, REPEATED if is_header else None

    notes = title_notes(max(index, 0))
    return Table(names=names, rows=rows(), unit="row", has_header=has_header, notes=notes)


def _filled_rows(sheet: Any, source: Source) -> Iterator[Numbered]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _explained(source):
            batch = [(number, list(map(_as_shown, row))) for number, row in islice(rows, 100)]
        if not batch:
            return
        if batch[-1][0] > _MAX_ROWS:
            raise DataError(f"{source.name} has more rows than a sheet can. Save it as CSV.")
        for number, cells in batch:
            if n_filled(cells):
                while not cells[-1]:
                    cells.pop()
                yield number, cells


def _as_shown(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # such as #N/A
        return ""
    if isinstance(value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    text = f"{value:.15g}" if isinstance(value, float) else str(value)  # Excel's own precision
    return text.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else text


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, not of cells
            yield
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise DataError(
            f"Cannot read {source.name} as a workbook ({error}). "
            "Save it again as .xlsx with no password, or as CSV."
        ) from None
