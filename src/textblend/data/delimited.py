"""CSV and its relatives, as spreadsheets, programs and people write them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from textblend.data.columns import Columns, Wanted
from textblend.data.source import Source
from textblend.data.table import Row, Table
from textblend.errors import DataError

SEPARATORS = ",\t;|"
MAX_HEADER_LINE = 50
MAX_CELL_CHARACTERS = 2**28
# A file with one column has no separator, so an unquoted comma in it is part of the text.
_NO_SEPARATOR = "\x1f"
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)


class _Header(NamedTuple):
    names: list[str]
    separator: str
    n_lines: int  # from the top of the file to the header's end
    n_title_rows: int

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.names))


def read_delimited(source: Source, wanted: Wanted) -> Table:
    # The csv module has one limit for the whole process, by default too low for a document.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = source.lines()
    head: list[str] = []
    header = _find_header(head, lines, wanted)
    if header is None:
        raise DataError(f"{source.name} is empty.")
    columns = wanted.choose(header.names, source.name)
    records = _records(chain(head[header.n_lines :], lines), header, source.name)
    return Table(
        columns=columns, rows=_rows(records, header, columns), n_title_rows=header.n_title_rows
    )


def _find_header(head: list[str], lines: Iterator[str], wanted: Wanted) -> _Header | None:
    """The first row that names the wanted columns under some separator, or else the likeliest.

    Lines are moved into `head` only as needed, so that a live pipe is not kept waiting.
    """

    def lines_from(start: int) -> Iterator[str]:
        for index in range(start, MAX_HEADER_LINE):
            if index == len(head):
                head.extend(islice(lines, 1))
            if index == len(head):
                return
            yield head[index]

    separators = SEPARATORS
    candidates: list[_Header] = []
    for index, line in enumerate(lines_from(0)):
        if not candidates and (declared := _SEP_LINE.fullmatch(line)):
            separators = declared[1]
            continue
        if not line.strip(separators + '" \r\n'):
            continue
        readings = []
        for separator in separators:
            reader = csv.reader(lines_from(index), delimiter=separator, skipinitialspace=True)
            try:
                names = [name.strip() for name in next(reader)]
            except csv.Error:
                continue
            used = separator if len(names) > 1 else _NO_SEPARATOR
            readings.append(_Header(names, used, index + reader.line_num, len(candidates)))
        if not readings:
            continue
        best = max(readings, key=lambda h: (wanted.n_found(h.names), len(h.names)))
        # A cell of data may happen to be a usual name, so below rows as wide it takes more.
        is_widest = all(best.n_filled > above.n_filled for above in candidates)
        if wanted.n_found(best.names) == len(wanted.roles) and (
            is_widest or wanted.is_unmistakable(best.names)
        ):
            return best
        candidates.append(best)
    if not candidates:
        return None
    # Nothing matched. A row of one cell is a title, unless such rows are common.
    wide = [header for header in candidates if header.n_filled > 1]
    is_table = wide and (wanted.labelled or len(wide) >= 0.75 * len(candidates))
    return wide[0] if is_table else candidates[0]


def _records(lines: Iterator[str], header: _Header, where: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line number and cells."""
    taken: list[str] = []  # the lines of the record being parsed
    put_back: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
            yield line

    def parse() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=header.separator, skipinitialspace=True, strict=True)

    def is_whole_tsv_row(line: str) -> bool:
        return header.separator == "\t" and line.count("\t") == len(header.names) - 1

    reader = parse()
    number = header.n_lines + 1
    while True:
        taken.clear()
        try:
            cells = next(reader)
            literal = len(taken) > 1 and all(map(is_whole_tsv_row, filter(str.strip, taken)))
        except StopIteration:
            return
        except csv.Error as error:
            if not is_whole_tsv_row(taken[0]):
                raise DataError(
                    f"{where}, line {number:,}: a quoted cell is not closed properly ({error}). "
                    'Put the whole cell in quotes, and write each quote inside it twice ("").'
                ) from None
            literal = True
        if literal:
            # Much TSV is written with no quoting at all: this quote is part of the text.
            put_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells, reader = taken[0].rstrip("\r\n").split("\t"), parse()
        yield number, cells
        number += len(taken)


def _rows(
    records: Iterator[tuple[int, list[str]]], header: _Header, columns: Columns
) -> Iterator[Row]:
    width = len(header.names)
    text_at = header.names.index(columns.text)
    label_at = None if columns.label is None else header.names.index(columns.label)
    first_width = 0
    for number, cells in records:
        if width > 1 and len(cells) <= 1 and not "".join(cells).strip():
            continue
        if not first_width and any(cells):
            first_width = len(cells)
        # Some programs end every row with a separator. Anywhere else, even an empty surplus cell
        # may mean that an unquoted separator has moved the row's cells along.
        if len(cells) > width and any(cells[width:] if len(cells) == first_width else cells):
            yield number, "", "", "more cells than the header (quote text that holds a separator)"
            continue
        cells += [""] * (width - len(cells))
        label = "" if label_at is None else cells[label_at].strip()
        if "\n" in label or "\r" in label:
            yield number, "", "", "a line break in the label (is a quote left open?)"
        elif label == columns.label and cells[text_at].strip().lstrip("\ufeff") == columns.text:
            yield number, "", "", "a repeat of the header"
        else:
            yield number, cells[text_at], label, None
