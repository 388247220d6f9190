"""What every file format is parsed into."""

from collections.abc import Iterator
from dataclasses import dataclass

from textblend.data.columns import Columns

# Line on which the row starts, text, label, and why the row cannot be read (None if it can).
# A missing cell is "". This is a plain tuple because one is made for every row.
Row = tuple[int, str, str, str | None]


@dataclass(frozen=True, kw_only=True)
class Table:
    """An open file. `n_title_rows` counts what stood above the header, empty rows aside."""

    columns: Columns | None
    rows: Iterator[Row]
    n_title_rows: int = 0
