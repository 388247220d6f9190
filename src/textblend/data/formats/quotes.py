"""Quotes in CSV that the csv module would take the wrong way."""

import heapq
import re
from collections.abc import Sequence
from operator import itemgetter

_LEARNT_ROWS = 1000
_MAX_VALUE = 100  # characters; a longer cell is no label, id or date
_MAX_MENTIONED = 3
_MAX_CHANCE_ROWS = 5  # lines of prose in a row that may each happen to look like a row
_BLANK = r"[ \t\xa0\u3000]"
_ALPHANUMERIC = re.compile(r"[^\W_]")


def padded_cells(line: str, separator: str) -> list[str] | None:
    """The cells of a line that may have blanks around its quoted cells, or None if it is bad.

    After a blank, a pair of quotes that ends before the cell does is part of the text.
    """
    mark = re.escape(separator)
    blank, plain = rf"(?:(?!{mark}){_BLANK})", rf'[^"{mark}]'
    cell = re.compile(
        rf'(?:{blank}*+"(?P<quoted>(?:[^"]|"")*+)"{blank}*+'
        rf'|(?P<plain>(?!{blank}*+")[^{mark}]*+|{blank}++(?:"{plain}*+"{plain}*+)++))'
        rf"(?P<end>{mark}|\Z)"
    )
    line, cells, at = line.rstrip("\r\n"), [], 0
    while match := cell.match(line, at):
        quoted = match["quoted"]
        cells.append(match["plain"].lstrip(" ") if quoted is None else quoted.replace('""', '"'))
        if not match["end"]:
            return cells
        at = match.end()
    return None


class StrayQuotes:
    """Tells a cell of several lines from rows that lie between two stray quotes.

    Both are valid CSV. But in the second, each line has a cell for every column, and those cells
    hold what the file's other rows do: the same labels, or ids and dates of the same form.
    """

    def __init__(self, separator: str, width: int, first_lines: Sequence[str]) -> None:
        self._separator, self._width = separator, width
        self._values: list[set[str]] = [set() for _ in range(width)]
        self.n_to_learn = _LEARNT_ROWS
        self._n_long_rows = 0
        self._n_doubtful = 0
        self._doubtful: list[tuple[int, int]] = []  # the longest ones' numbers of rows, and lines
        is_quoted, is_padded = False, []
        for line in first_lines:  # so that a quote in the very first row can be judged
            if not is_quoted and '"' not in line:
                self.learn(line.split(separator))
                is_padded.append(separator + " " in line)
            is_quoted ^= line.count('"') % 2 == 1
        # In prose a space follows a comma. Between cells it does so only in some typed files.
        may_pad = 2 * sum(is_padded) > len(is_padded)
        self._between_cells = re.compile(re.escape(separator) + ("" if may_pad else "(?! )"))

    def learn(self, cells: Sequence[str]) -> None:
        self.n_to_learn -= 1
        if len(cells) == self._width:
            for values, cell in zip(self._values, cells, strict=True):
                if len(cell) <= _MAX_VALUE:
                    values.add(cell.strip())

    def joins_rows(self, number: int, cells: Sequence[str], previous: Sequence[str]) -> bool:
        """Whether the record at line `number`, which has a line break, is really several rows."""
        self._n_long_rows += 1
        column = next((at for at, cell in enumerate(cells) if "\n" in cell or "\r" in cell), None)
        # Whoever doubles the quotes inside a cell also meant the ones around it.
        if column is None or column >= self._width or '"' in cells[column]:
            return False
        lines = self._separator.join(cell.lstrip(" ") for cell in cells).splitlines()
        rows = [self._between_cells.split(line) for line in lines if line.strip()]
        whole = [row for row in rows if len(row) >= self._width]
        if len(whole) < max(0.9 * len(rows), 2):
            return False
        # The first line's leading cells and the last one's trailing cells are outside the quotes.
        before = range(column)
        after = range(column + 1 - self._width, 0)
        near = [row for row in (previous, cells) if len(row) == self._width]
        n_before = sum(self._fits(row, before, near, len(whole)) for row in whole[1:])
        n_after = sum(self._fits(row, after, near, len(whole)) for row in whole[:-1])
        if 2 * max(n_before, n_after) >= len(whole):
            return True
        self._n_doubtful += 1
        self._doubtful = heapq.nlargest(_MAX_MENTIONED, [*self._doubtful, (len(rows), number)])
        return False

    def notes(self) -> list[str]:
        """Where no column settles it, lines that could be rows are suspect if rare or many."""
        n_alike = self._n_doubtful if self._width > 1 else self._n_long_rows
        return [
            f"took the quoted lines from line {number:,} on as one text. "
            "If they are separate rows, remove that line's opening quote"
            for n_rows, number in sorted(self._doubtful, key=itemgetter(1))
            if n_alike <= _MAX_MENTIONED or (self._width > 1 and n_rows > _MAX_CHANCE_ROWS)
        ]

    def _fits(
        self, row: Sequence[str], columns: range, near: Sequence[Sequence[str]], n_lines: int
    ) -> bool:
        for at in columns:
            if cell := row[at].strip():
                others = [other[at].strip() for other in near]
                if cell in self._values[at] or cell in others:
                    return True
                # The first lines are learnt twice. In a column of labels, a form says nothing.
                n_values = len(self._values[at])
                is_varied = 2 * n_values >= _LEARNT_ROWS - self.n_to_learn
                if is_varied and max(n_values, n_lines) > 2 and _is_like(cell, others):
                    return True
        return False


def _is_like(cell: str, others: Sequence[str]) -> bool:
    """Whether a cell has the form of the ids or dates beside it."""
    if len(cell) > _MAX_VALUE or not any(map(str.isdigit, cell)):
        return False
    form = _ALPHANUMERIC.sub("0", cell)
    return any(
        any(map(str.isdigit, other)) and _ALPHANUMERIC.sub("0", other) == form for other in others
    )
