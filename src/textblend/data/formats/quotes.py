"""Quotes in CSV that the csv module would misread: padded ones, and stray ones."""

import heapq
import re
from collections.abc import Sequence
from operator import itemgetter

_N_ROWS_TO_LEARN = 1000
_MAX_VALUE_CHARACTERS = 100  # a longer cell is not a label, an id or a date
_MAX_NOTES = 3
MAX_CHANCE_ROWS = 5  # this many lines of prose may all look like rows by chance
_BLANK = r"[ \t\xa0\u3000]"
_ALPHANUMERIC = re.compile(r"[^\W_]")


def padded_cells(line: str, separator: str) -> list[str] | None:
    """Split a line that may have white space around its quoted cells. None if it is malformed.

    After white space, a pair of quotes that closes before the cell ends is part of the text.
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
    """Distinguishes a real multi-line cell from several rows caught between two stray quotes.

    Both are valid CSV. But caught rows each have a cell for every column, and those cells resemble
    the file's other rows: they hold the same labels, or ids and dates of the same form.
    """

    def __init__(self, separator: str, width: int, first_lines: Sequence[str]) -> None:
        self._separator, self._width = separator, width
        self._values: list[set[str]] = [set() for _ in range(width)]
        self.n_to_learn = _N_ROWS_TO_LEARN
        self._n_multiline_rows = 0
        self._n_doubtful = 0
        # The longest cells that might be rows: how many lines each has, and where it starts.
        self._doubtful: list[tuple[int, int]] = []
        is_quoted, is_padded = False, []
        for line in first_lines:  # so that a quote in the very first row can be judged
            if not is_quoted and '"' not in line:
                self.learn(line.split(separator))
                is_padded.append(separator + " " in line)
            is_quoted ^= line.count('"') % 2 == 1
        # In prose a space follows a comma. Between cells that happens only in hand-typed files.
        self.may_pad = may_pad = 2 * sum(is_padded) > len(is_padded)
        self._between_cells = re.compile(re.escape(separator) + ("" if may_pad else "(?! )"))

    def learn(self, cells: Sequence[str]) -> None:
        """Remember the short values in an ordinary row."""
        self.n_to_learn -= 1
        if len(cells) == self._width:
            for values, cell in zip(self._values, cells, strict=True):
                if len(cell) <= _MAX_VALUE_CHARACTERS:
                    values.add(cell.strip())

    def joins_rows(self, number: int, cells: Sequence[str], previous: Sequence[str]) -> bool:
        """Whether the record at line `number`, which has a line break, is really several rows."""
        self._n_multiline_rows += 1
        are_rows = self.are_rows(cells, previous)
        if are_rows is False:
            n_lines = sum(map(bool, map(str.strip, self._separator.join(cells).splitlines())))
            self._n_doubtful += 1
            self._doubtful = heapq.nlargest(_MAX_NOTES, [*self._doubtful, (n_lines, number)])
        return bool(are_rows)

    def are_rows(self, cells: Sequence[str], previous: Sequence[str] = ()) -> bool | None:
        """Whether a record's lines resemble the other rows. None if they cannot even be rows.

        `may_be_rows` in binding/rows.c takes some records for which this would give None.
        """
        column = next((at for at, cell in enumerate(cells) if "\n" in cell or "\r" in cell), None)
        # Whoever doubles the quotes inside a cell also meant the ones around it.
        if column is None or column >= self._width or '"' in cells[column]:
            return None
        lines = self._separator.join(cell.lstrip(" ") for cell in cells).splitlines()
        rows = [self._between_cells.split(line) for line in lines if line.strip()]
        whole = [row for row in rows if len(row) >= self._width]
        if len(whole) < max(0.9 * len(rows), 2):
            return None
        # The first line's leading cells and the last one's trailing cells are outside the quotes.
        before = range(column)
        after = range(column + 1 - self._width, 0)
        neighbours = [row for row in (previous, cells) if len(row) == self._width]
        n_before = sum(
            self._resembles_other_rows(row, before, neighbours, len(whole)) for row in whole[1:]
        )
        n_after = sum(
            self._resembles_other_rows(row, after, neighbours, len(whole)) for row in whole[:-1]
        )
        return 2 * max(n_before, n_after) >= len(whole)

    def notes(self) -> list[str]:
        """Mention cells that might be rows, if they are long or the file has few like them."""
        n_alike = self._n_doubtful if self._width > 1 else self._n_multiline_rows
        return [
            f"took the quoted lines from line {number:,} on as one text. "
            "If they are separate rows, remove that line's opening quote"
            for n_rows, number in sorted(self._doubtful, key=itemgetter(1))
            if n_alike <= _MAX_NOTES or (self._width > 1 and n_rows > MAX_CHANCE_ROWS)
        ]

    def _resembles_other_rows(
        self, row: Sequence[str], columns: range, neighbours: Sequence[Sequence[str]], n_lines: int
    ) -> bool:
        for at in columns:
            if cell := row[at].strip():
                others = [other[at].strip() for other in neighbours]
                if cell in self._values[at] or cell in others:
                    return True
                # A pattern is evidence only where values vary, unlike in a column of labels.
                # The factor of 2 is there because the first lines are learnt twice.
                n_values = len(self._values[at])
                is_varied = 2 * n_values >= _N_ROWS_TO_LEARN - self.n_to_learn
                if is_varied and max(n_values, n_lines) > 2 and _has_same_pattern(cell, others):
                    return True
        return False


def _has_same_pattern(cell: str, others: Sequence[str]) -> bool:
    """Whether a cell has the same length and punctuation as the ids or dates near it."""
    if len(cell) > _MAX_VALUE_CHARACTERS or not any(map(str.isdigit, cell)):
        return False
    form = _ALPHANUMERIC.sub("0", cell)
    return any(
        any(map(str.isdigit, other)) and _ALPHANUMERIC.sub("0", other) == form for other in others
    )
