"""CSV and TSV, as spreadsheets, programs and people write them.

The csv module splits the cells. The code here finds the separator and the header, and recovers from
the ways in which real files break the rules.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from textblend.data.formats.batches import Scan, TextBatch, delimited_scan
from textblend.data.formats.files import MAX_HEAD_LINES, InputFile, joined_at_returns, too_long
from textblend.data.formats.formulas import restored
from textblend.data.formats.quotes import MAX_CHANCE_ROWS, StrayQuotes, padded_cells
from textblend.data.formats.table import Guide, NumberedCells, Row, Table, n_filled, title_notes
from textblend.data.names import numbered
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

SEPARATORS = "\t;|,"  # the rarest in text comes first, to win a tie
# A file with one column has no separator, so an unquoted comma in it is part of the text.
_NO_SEPARATOR = "\x1f"
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_TOO_MANY_CELLS = "more cells than the header (quote text that holds a separator)"
_STRAY_QUOTE = "a stray quote, which takes in all the rows up to the next quote"
_INNER_RETURN = re.compile(r"\r(?=\r*+[^\r\n])")
_HIDDEN_RETURN = "\ud800"  # replaces a lone CR while parsing, or the csv module would end the row
_MAX_HEAD_CHARACTERS = 1_000_000
_MAX_LINES_IN_ROW = 5_000_000
_MAX_TSV_ROWS_IN_CELL = 1000

# The number of a row's first line, its cells, and whether it spans several lines.
_Record = tuple[int, list[str], bool]


class _Header(NamedTuple):
    names: list[str]
    separator: str
    n_lines: int  # from the top of the file to the header's end
    n_title_rows: int


class _Head:
    """The first lines. They are read only as needed, so that a live pipe is not kept waiting."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines: list[str] = []
        self._rest = lines
        self._failure: DataError | None = None

    def rest(self) -> Iterator[str]:
        """The later lines. An error met among the first lines is raised here, in its turn."""
        return chain(self._rest, self._fail())

    def _fail(self) -> Iterator[str]:
        if self._failure:
            raise self._failure
        yield from ()

    def lines_from(self, start: int) -> Iterator[str]:
        for index in range(start, MAX_HEAD_LINES):
            if index == len(self.lines) and sum(map(len, self.lines)) < _MAX_HEAD_CHARACTERS:
                try:
                    self.lines.extend(islice(self._rest, 1))
                except DataError as error:
                    self._failure = error
            if index >= len(self.lines):
                return
            yield self.lines[index]

    def rows(self, start: int, separator: str) -> Iterator[NumberedCells]:
        """The rows that are not empty, each with the number of its last line."""
        reader = csv.reader(self.lines_from(start), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                if any(cell.strip(SEPARATORS + " ") for cell in cells):
                    yield start + reader.line_num, [cell.strip() for cell in cells]


def read_delimited(file: InputFile, guide: Guide) -> Table:
    # The csv module has one limit for the whole process, by default too low for a document.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_TEXT_CHARACTERS))
    head = _Head(file.lines())
    start, separators = 0, SEPARATORS
    for index, line in enumerate(head.lines_from(0)):
        if declared := _SEP_LINE.fullmatch(line):
            start, separators = index + 1, declared[1]
        if not line.isspace():
            break
    has_header = not guide.options.no_header
    header = _named_header(head, start, separators, guide, file.is_live) if has_header else None
    n_rows = 1 if file.is_live and not has_header else None
    header = header or _header_by_shape(head, start, separators, guide, n_rows)
    if header is None:
        if any(line.strip(SEPARATORS + '" \r\n') for line in head.rest()):
            raise DataError(f"{file.name} has no header in its first {MAX_HEAD_LINES} lines.")
        return Table(names=[], rows=iter(()))
    if len(header.names) == 1:
        header = header._replace(separator=_NO_SEPARATOR)
    first_lines = [] if file.is_live else list(head.lines_from(header.n_lines))
    quotes = StrayQuotes(header.separator, len(header.names), first_lines)
    body: Iterator[str] = chain(head.lines[header.n_lines :], head.rest())
    if _ends_lines_with_feeds(head.lines, header):
        body = joined_at_returns(body, file, _hide_returns)
    notes = title_notes(header.n_title_rows)

    def find_scan() -> Scan | None:
        if not table.batch_keys or quotes.n_to_learn:
            return None
        column, width = table.names.index(str(table.batch_keys[0])), len(table.names)
        line_breaks = header.separator != "\t" and not quotes.may_pad
        return delimited_scan(header.separator, column, width, line_breaks=line_breaks)

    records = _records(body, header, quotes, file, find_scan)
    table = Table(
        names=[restored(name) for name in header.names],
        rows=_rows(records, header, quotes, notes),
        is_spreadsheet=True,
        is_live=file.is_live,
        has_header=has_header,
        notes=notes,
    )
    return table


def _ends_lines_with_feeds(lines: list[str], header: _Header) -> bool:
    """Whether lines end in LF, which makes a lone CR text. pandas writes such a CR unquoted."""
    if n := header.n_lines:  # the csv module on Windows often ends lines in CR CR LF
        return lines[n - 1].endswith("\n") or lines[n : n + 1] == ["\r\n"]
    return 2 * sum(line.endswith("\n") for line in lines) >= len(lines)


def _hide_returns(line: str) -> str:
    return _INNER_RETURN.sub(_HIDDEN_RETURN, line)


def _named_header(
    head: _Head, start: int, separators: str, guide: Guide, is_live: bool
) -> _Header | None:
    """The row that, split at one of the separators, names the columns asked for."""
    tried: list[_Header] = []

    def rows() -> Iterator[list[str]]:
        for index, line in enumerate(head.lines_from(start), start):
            if not line.strip(separators + '" \r\n'):
                continue
            candidates = [
                _Header(names, separator, n_lines, len(tried))
                for separator in separators
                for n_lines, names in islice(head.rows(index, separator), 1)
            ]
            if candidates:
                tried.append(max(candidates, key=lambda h: (guide.n_found(h.names), len(h.names))))
                yield tried[-1].names

    index = guide.named_header(rows(), is_live=is_live)
    return None if index is None else tried[index]


def _header_by_shape(
    head: _Head, start: int, separators: str, guide: Guide, n_rows: int | None
) -> _Header | None:
    """The likeliest header under the separator that splits the most rows, and most evenly."""

    def shape(separator: str) -> tuple[float, float, int]:
        """The share of rows that are split, the share of the usual width, and that width."""
        widths = [len(cells) for _, cells in islice(head.rows(start, separator), n_rows)]
        width, count = (Counter(w for w in widths if w > 1).most_common(1) or [(1, 0)])[0]
        n_all = max(len(widths), 1)
        return (len(widths) - widths.count(1)) / n_all, count / n_all, width

    separator = max(separators, key=lambda separator: shape(separator)[:2])
    _, share, width = shape(separator)
    if share < 0.75 and not guide.labelled:
        first = next(head.rows(start, separator), (0, []))[1]
        if len(first) != width or share < 0.5:
            separator, width = _NO_SEPARATOR, 1
    rows = list(islice(head.rows(start, separator), n_rows))
    if not rows:
        return None
    if guide.options.no_header:
        return _Header(numbered(width), separator, start, 0)
    index = guide.likeliest_header(rows)
    n_lines, names = rows[index]
    return _Header(names, separator, n_lines, index)


def _records(
    lines: Iterator[str],
    header: _Header,
    quotes: StrayQuotes,
    file: InputFile,
    find_scan: Callable[[], Scan | None],
) -> Iterator[_Record | TextBatch]:
    """Split the lines below the header into cells. A scan, once found, takes the usual rows."""
    where, scan = file.name, None
    taken: list[str] = []  # the lines of the record being parsed
    put_back: deque[str] = deque()

    def feed() -> Iterator[str]:
        size = 0
        while line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
            if len(taken) > 1:
                size = len(line) + (size if len(taken) > 2 else len(taken[0]))
                if size > MAX_TEXT_CHARACTERS:
                    raise too_long(f"{where}, line {number:,}", " Is a quote left open?")
                if len(taken) > _MAX_LINES_IN_ROW:
                    raise DataError(
                        f"{where}, line {number:,}: the row has more than the limit of "
                        f"{_MAX_LINES_IN_ROW:,} lines. Is a quote left open?"
                    )
                # Do not search a whole unquoted file for a quote that closes a stray one.
                if len(taken) == _MAX_TSV_ROWS_IN_CELL and are_whole_tsv_rows():
                    raise csv.Error
            yield line

    def parse() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=header.separator, skipinitialspace=True, strict=True)

    def is_whole_tsv_row(line: str) -> bool:
        return header.separator == "\t" and line.count("\t") == len(header.names) - 1

    def are_whole_tsv_rows() -> bool:
        return all(map(is_whole_tsv_row, filter(str.strip, taken)))

    def is_quoted_text(cells: list[str]) -> bool:
        """Whether lines that could each be a row of TSV are a text with tabs and line breaks."""
        if has_bare_quotes or len(cells) != len(header.names):
            return False
        has_doubled_quotes = any('"' in cell and "\n" in cell for cell in cells)
        is_short = len(taken) <= MAX_CHANCE_ROWS
        return has_doubled_quotes or (is_short and quotes.are_rows(cells) is False)

    def without_padding() -> list[str] | None:
        cells = padded_cells("".join(taken), header.separator)
        return cells if cells and len(cells) == len(header.names) else None

    # The csv module allows spaces before a quoted cell, but no other white space and none after it.
    odd_start = re.compile(rf'(?:^|{re.escape(header.separator)}) *+[\t\xa0\u3000]\s*+"')
    reader = parse()
    number, has_bare_quotes = header.n_lines + 1, False
    while True:
        taken.clear()
        try:
            cells = next(reader)
            is_unquoted = len(taken) > 1 and are_whole_tsv_rows() and not is_quoted_text(cells)
        except StopIteration:
            return
        except csv.Error as error:
            is_unquoted = is_whole_tsv_row(taken[0])
            if not is_unquoted and (padded := without_padding()):
                cells, reader = padded, parse()
            elif not is_unquoted:
                raise DataError(
                    f"{where}, line {number:,}: a quoted cell is not closed properly ({error}). "
                    'Put the whole cell in quotes, and write each quote inside it twice ("").'
                ) from None
        if is_unquoted:
            # Much TSV is written with no quoting at all: this quote is part of the text.
            has_bare_quotes = True
            put_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells, reader = taken[0].rstrip("\r\n").split("\t"), parse()
        record = taken[0] if len(taken) == 1 else "".join(taken)
        if '"' in record and header.separator != "\t" and _has_odd_blank(record):
            cells = (odd_start.search(record) and without_padding()) or cells
        if _HIDDEN_RETURN in record:
            cells = [cell.replace(_HIDDEN_RETURN, "\r") for cell in cells]
        if "'" in record:
            cells = [restored(cell) if cell[:1] == "'" else cell for cell in cells]
        yield number, cells, len(taken) > 1
        number += len(taken)
        if not put_back and (scan := scan or find_scan()):
            n_before = file.n_scanned_lines
            yield from file.batches(scan)
            number += file.n_scanned_lines - n_before


def _has_odd_blank(text: str) -> bool:
    return "\t" in text or "\xa0" in text or "\u3000" in text


def _rows(
    records: Iterator[_Record | TextBatch], header: _Header, quotes: StrayQuotes, notes: list[str]
) -> Iterator[Row]:
    """Give every record a cell for each column, or a reason why it cannot be used."""
    width = len(header.names)
    first_width = 0
    previous: list[str] = []
    for record in records:
        if isinstance(record, TextBatch):
            yield 0, record, None
            continue
        number, cells, is_multiline = record
        if is_multiline and quotes.joins_rows(number, cells, previous):
            yield number, (cells + [""] * width)[:width], _STRAY_QUOTE
            continue
        previous = cells
        if quotes.n_to_learn:
            quotes.learn(cells)
        if not first_width and n_filled(cells):
            first_width = len(cells)
        if len(cells) != width:
            if width > 1 and len(cells) <= 1 and not n_filled(cells):
                continue
            # Some programs end every row with a separator. Anywhere else, even an empty surplus
            # cell may mean that an unquoted separator has moved the row's cells along.
            if len(cells) > width and any(cells[width:] if len(cells) == first_width else cells):
                cells[width - 1 :] = [header.separator.join(cells[width - 1 :])]
                yield number, cells, _TOO_MANY_CELLS
                continue
            cells = (cells + [""] * width)[:width]
        yield number, cells, None
    notes += quotes.notes()
