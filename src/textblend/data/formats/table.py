"""The table of cells that every format is parsed into."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Protocol

from textblend.data.field_paths import Keys, dotted, nested_fields
from textblend.data.formats.batches import Scan, TextBatch
from textblend.data.formats.files import InputFile
from textblend.data.names import fold
from textblend.data.options import ReadOptions
from textblend.errors import DataError

SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 10_000_000

# Where the row starts, its cells, and why it cannot be used (None if it can).
# This is a plain tuple because one is made for every row.
Row = tuple[int | str, Any, str | None]
NumberedCells = tuple[int, list[str]]  # a row's number in a CSV file or a sheet, and its cells


class Uncalculated(str):
    """What a workbook holds for a formula that was never calculated: an empty string, or 0."""


class Guide(Protocol):
    """What a parser may ask about the columns that are wanted.

    Most formats need none of this. It is for those in which the syntax alone does not say where
    the table is, such as a CSV file with titles above its header, or a workbook of several sheets.
    """

    @property
    def options(self) -> ReadOptions: ...

    @property
    def labelled(self) -> bool:
        """Whether labels are wanted as well as texts."""

    @property
    def keep_columns(self) -> bool:
        """Whether every column will be written out again."""

    def has_text(self, names: Sequence[str]) -> bool:
        """Whether the text's column is among `names`."""

    def n_found(self, names: Sequence[str]) -> int:
        """How many of the wanted columns, the text and perhaps the label, are among `names`."""

    def has_all(self, names: Sequence[str]) -> bool:
        """Whether all the wanted columns are among `names`."""

    def named_header(self, rows: Iterable[list[str]], *, is_live: bool = False) -> int | None:
        """The index of the row that names the wanted columns, if one clearly does."""

    def likeliest_header(self, rows: Sequence[NumberedCells]) -> int:
        """The index of the header, for when `named_header` finds none."""


@dataclass(kw_only=True)
class Table:
    """Column names, and a stream of rows. Each row's cells are a list in the order of the names."""

    names: list[str]
    rows: Iterator[Row]
    unit: str = "line"  # what a row's position counts
    notes: list[str] = field(default_factory=list)  # for the user, about how the file was parsed
    why_empty: str = "is empty"  # what to say of the file if it has no columns

    # The text's column and the labels' columns, if the format fixes them.
    roles: tuple[str, tuple[str, ...]] | None = None
    is_spreadsheet: bool = False  # all cells are strings, and rows of totals may be among the data
    has_header: bool = False  # the names were taken from a row, which might really be data
    is_live: bool = False  # rows arrive on a pipe, so reading ahead would delay their answers
    class_names: Mapping[str, list[str]] = field(default_factory=dict)  # for columns of class ids
    has_literal_labels: bool = False  # a string is always one label, and never a list of them
    has_probabilities: bool = False  # each label column holds one label's probabilities
    has_numbered_labels: bool = False  # the label columns' names were given as integers
    has_unnamed_labels: bool = False  # they are a matrix's columns, which only have an order

    may_nest: bool = False  # cells may be dicts, with fields of their own

    batch_keys: Keys | None = None  # once set, a format may give this field as a `TextBatch`
    head: list[Row] | None = None  # the rows that have been sampled
    failures: list[DataError] = field(default_factory=list)  # errors met while reading ahead

    def select(self, names: Sequence[str], keep_all: bool) -> tuple[list[Any], Iterator[Row]]:
        """The key of each named column in a row's cells, and the rows.

        Unless `keep_all` is true, a format may leave the other columns out of the rows.
        """
        return [self.names.index(name) for name in names], self.rows

    def cells(self, cells: Any) -> list[Any]:
        """A row's cells in the order of the names."""
        return list(cells)

    def first_rows(self) -> list[Row]:
        """A sample of the rows, which remain in `rows` to be read."""
        if self.head is None:
            self.head = self.peek()
        return self.head

    def peek(self, is_enough: Callable[[Row], bool] | None = None) -> list[Row]:
        """The first rows, which remain in `rows` to be read.

        An error met on the way waits in `failures` and is raised when `rows` reaches it, so that
        the rows before it are not lost.
        """
        head: list[Row] = []
        size = 0
        try:
            for row in islice(self.rows, SAMPLE_ROWS):
                head.append(row)
                cells = row[1].values() if isinstance(row[1], dict) else row[1]
                size += sum(len(cell) for cell in cells if isinstance(cell, str | bytes))
                if (is_enough and is_enough(row)) or size > _SAMPLE_CHARACTERS:
                    break
        except DataError as error:
            self.failures.append(error)
            self.rows = _failing(error)
        self.rows = chain(head, self.rows)
        return head


class ObjectTable(Table):
    """A table whose rows are dicts, which need not all have the same keys."""

    def select(self, names: Sequence[str], keep_all: bool) -> tuple[list[Any], Iterator[Row]]:
        def rows() -> Iterator[Row]:
            for row in self.rows:
                record = row[1]
                for name in () if type(record) is TextBatch else names:
                    if name not in record:  # this row may spell the key in another way
                        others = (key for key in record if key not in names)
                        spelling = next((key for key in others if fold(key) == fold(name)), name)
                        record[name] = record.pop(spelling, None)
                yield row

        return list(names), rows()

    def cells(self, cells: Any) -> list[Any]:
        return [cells.get(name) for name in self.names]


def with_batches(
    rows: Iterator[Row], file: InputFile, find_scan: Callable[[], Scan | None]
) -> Iterator[Row]:
    """Let a scan take the usual ones among `rows`, which are each read from one line of `file`.

    `find_scan` gives None until the text's column has been chosen.
    """
    scan = None
    for number, cells, problem in rows:
        yield int(number) + file.n_scanned_lines, cells, problem
        if scan := scan or find_scan():
            for batch in file.batches(scan):
                yield 0, batch, None


def table_of_objects(
    rows: Iterator[Row], unit: str, are_enough: Callable[[list[str]], bool] | None = None
) -> ObjectTable:
    """A table whose columns are the keys of its first rows, or as few of them as `are_enough`."""
    table = ObjectTable(names=[], rows=rows, unit=unit, may_nest=True)
    seen: set[str] = set()

    def add_keys(row: Row) -> bool:
        if not row[1].keys() <= seen:
            known = set(map(fold, table.names))
            table.names += [key for key in row[1] if fold(key) not in known]
            seen.update(row[1])
        return are_enough is not None and are_enough([*table.names, *field_names(row[1])])

    table.head = table.peek(add_keys)
    return table


def field_names(record: dict[str, Any]) -> list[str]:
    """The paths and the own names of a row's nested fields, by which a wanted one is noticed."""
    return [name for keys in nested_fields(record) for name in (dotted(keys), str(keys[-1]))]


def n_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def title_notes(n_rows: int) -> list[str]:
    return [f"ignored {n_rows:,} row{'s' * (n_rows > 1)} above the header"] if n_rows else []


def _failing(error: DataError) -> Iterator[Row]:
    yield from ()
    raise error
