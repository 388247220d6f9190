"""What every file format is parsed into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any

from textblend.data.schema.contents import Contents
from textblend.data.schema.names import fold
from textblend.errors import DataError

# Where the row starts, its cells, and why it cannot be read (None if it can).
# This is a plain tuple because one is made for every row.
Row = tuple[int | str, Any, str | None]


class Run(list[str]):
    """The texts of consecutive rows that need no more work. It stands for all their cells."""


SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 10_000_000


def up_to_failure(rows: Iterator[Row], failures: list[DataError]) -> Iterator[Row]:
    """For reading ahead: an error waits in `failures`, so that the rows before it are not lost."""
    try:
        for row in rows:  # noqa: UP028, as `yield from` would close `rows` along with this
            yield row
    except DataError as error:
        failures.append(error)


def resumed(head: list[Row], failures: list[DataError], rest: Iterator[Row]) -> Iterator[Row]:
    """The rows that were read ahead, and then any error that came after them, or the rest."""

    def fail() -> Iterator[Row]:
        yield from ()
        if failures:
            raise failures[0]

    return chain(head, fail(), rest)


@dataclass(kw_only=True)
class Table:
    """An open file whose rows are lists, with a cell for each name."""

    names: list[str]
    rows: Iterator[Row]
    unit: str = "line"  # what a row's position counts
    has_header: bool = False  # the names were a row, which might have been data
    is_fixed: bool = False  # the format has no columns but "text" and perhaps "label"
    notes: list[str] = field(default_factory=list)
    run_column: str | None = None  # once set, a format may give this column alone, in a `Run`
    failures: list[DataError] = field(default_factory=list)  # met in reading ahead

    @cached_property
    def sample(self) -> dict[str, Contents]:
        """What each column holds in the first rows, which stay to be read."""
        head, size = [], 0
        for row in islice(up_to_failure(self.rows, self.failures), SAMPLE_ROWS):
            head.append(row)
            size += sum(len(cell) for cell in self.cells(row[1]) if isinstance(cell, str | bytes))
            if size > _SAMPLE_CHARACTERS:
                break
        self.rows = resumed(head, self.failures, self.rows)
        rows = [self.cells(cells) for _, cells, problem in head if problem is None]
        rows = [row for row in rows if any(cell not in (None, "") for cell in row)]
        return {name: Contents([row[at] for row in rows]) for at, name in enumerate(self.names)}

    def select(self, names: Sequence[str], keep: bool) -> tuple[list[Any], Iterator[Row]]:
        """The rows, and the index of each name in their cells. Others may go, unless `keep`."""
        return [self.names.index(name) for name in names], self.rows

    def cells(self, cells: Any) -> list[Any]:
        """A row's cells in the order of the names."""
        return list(cells)


class ObjectTable(Table):
    """Rows are dicts, which need not all have the same keys."""

    def select(self, names: Sequence[str], keep: bool) -> tuple[list[Any], Iterator[Row]]:
        def rows() -> Iterator[Row]:
            for row in self.rows:
                record = row[1]
                for name in () if type(record) is Run else names:
                    if name not in record:
                        others = (key for key in record if key not in names)
                        spelling = next((key for key in others if fold(key) == fold(name)), name)
                        record[name] = record.pop(spelling, None)
                yield row

        return list(names), rows()

    def cells(self, cells: Any) -> list[Any]:
        return [cells.get(name) for name in self.names]
