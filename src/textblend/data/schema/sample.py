"""A table's columns as the schema sees them: stored, nested, or computed from a tool's export."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

from textblend.data.field_paths import Keys, dotted, nested_fields, value_at
from textblend.data.formats.batches import TextBatch
from textblend.data.formats.table import ObjectTable, Row, Table
from textblend.data.names import listed, named
from textblend.data.schema.cells import BadCell
from textblend.data.schema.contents import Contents
from textblend.data.schema.exports import PLAIN, Export, record_reader

_MAX_FIELDS = 500  # beyond this, the keys must be data, such as ids
_MAX_PATH_CHARACTERS = 120


class Sample:
    """The names and first cells of a table's columns. Rows are read only once they are needed."""

    def __init__(self, table: Table, export: Export = PLAIN) -> None:
        self.table, self.export = table, export
        self.names = [name for name in table.names if name not in export.computed]
        self.names += export.computed
        self._record = record_reader(table)
        self._nested: dict[str, Contents] = {}

    @cached_property
    def _rows(self) -> list[Any]:
        table = self.table
        rows = (cells for _, cells, problem in table.first_rows() if problem is None)
        return [row for row in rows if any(cell not in (None, "") for cell in table.cells(row))]

    @cached_property
    def columns(self) -> dict[str, Contents]:
        """The contents of the columns that are not nested."""
        rows = list(map(self.table.cells, self._rows))
        names = enumerate(self.table.names)
        columns = {name: Contents([row[at] for row in rows]) for at, name in names}
        for name, compute in self.export.computed.items():
            cells: list[Any] = [None] * len(rows)
            for at, row in enumerate(self._rows):
                with suppress(BadCell):
                    cells[at] = compute(self._record(row))
            columns[name] = Contents(cells)
        return columns

    @cached_property
    def fields(self) -> dict[str, Keys]:
        """The nested fields by their paths, with those outside lists and the shallowest first."""
        found: dict[Keys, None] = {}
        for row in self._rows if self.table.may_nest else ():
            new = (keys for keys in nested_fields(row) if keys not in found)
            found |= dict.fromkeys(islice(new, _MAX_FIELDS - len(found)))
        ordered = sorted(found, key=lambda keys: (0 in keys, len(keys)))
        return {path: keys for keys in ordered if (path := dotted(keys)) not in self.table.names}

    def contents(self, name: str) -> Contents:
        """The contents of a column, nested or not."""
        if name in self.names:
            return self.columns[name]
        if name not in self._nested:
            self._nested[name] = Contents([value_at(row, name) for row in self._rows])
        return self._nested[name]

    def holds_objects(self, name: str) -> bool:
        """Whether a column has fields inside it. An object printed in a string is only text."""
        if not self.table.may_nest:
            return False
        contents = self.contents(name)
        return bool(contents.objects) and len(contents.values) <= len(contents.objects) / 2

    def is_in_list(self, name: str) -> bool:
        return name not in self.names and 0 in self.fields.get(name, ())

    def find(self, name: str) -> list[str]:
        """The table's spellings of a column or path that the user has named."""
        if found := named(name, self.names):
            return found
        if "." not in name or not self.table.may_nest:
            return []
        if found := named(name, list(self.fields)):
            return found
        return [name] if any(cell is not None for cell in self.contents(name).cells) else []

    def describe_fields(self, role: str, inside: str = "") -> str:
        """The paths to offer for a role. A text is one item of a list, but labels are all of it."""
        paths = [
            path if role == "text" else dotted(tuple(key for key in keys if key != 0))
            for path, keys in self.fields.items()
            if not self.export.ignores(path)
        ]
        paths = [path for path in paths if not inside or path.startswith(inside + ".")]
        return listed(paths, width=_MAX_PATH_CHARACTERS)

    def keys_of(self, name: str) -> Keys | None:
        """The keys that lead to a column, unless they pass through a list."""
        keys = (name,) if name in self.names else self.fields.get(name)
        return keys if keys and 0 not in keys else None

    def select(self, names: Sequence[str], keep_all: bool) -> tuple[list[Any], Iterator[Row]]:
        """Like `Table.select`, for any column. Cells that are added to a dict have integer keys."""
        table, export = self.table, self.export
        added = [name for name in names if name in export.computed or name not in table.names]
        if not added and not export.why_skipped:
            return table.select(names, keep_all)
        roots = [root for root in table.names if any(n.startswith(root + ".") for n in added)]
        stored = list(dict.fromkeys(chain((n for n in names if n not in added), roots)))
        is_export = bool(export.why_skipped or export.computed)
        stored_keys, rows = table.select(stored, keep_all or is_export)
        added_keys = range(len(table.names), len(table.names) + len(added))
        keys = dict(zip([*stored, *added], [*stored_keys, *added_keys], strict=True))

        def extended() -> Iterator[Row]:
            for position, cells, problem in rows:
                if type(cells) is not TextBatch:
                    values, why = self._added_cells(cells, added, is_export)
                    problem = problem or why
                    if isinstance(table, ObjectTable):
                        cells = cells | dict(zip(added_keys, values, strict=True))
                    else:
                        cells = [*cells, *values]
                yield position, cells, problem

        return [keys[name] for name in names], extended()

    def _added_cells(
        self, cells: Any, names: list[str], is_export: bool
    ) -> tuple[list[Any], str | None]:
        """A row's cells in nested and computed columns, and any reason to skip it."""
        export, record = self.export, self._record(cells) if is_export else {}
        problem = export.why_skipped(record) if export.why_skipped else None
        values = []
        for name in names:
            compute = export.computed.get(name)
            try:
                values.append(compute(record) if compute else value_at(cells, name))
            except BadCell as bad:
                values.append(None)
                problem = problem or str(bad)
        return values, problem
