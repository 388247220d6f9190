"""Write predictions as Parquet.

A column's type has to suit all its values. So when the input's columns are kept, the rows wait on
disk until the last has been seen.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textblend.data.formats.parquet import ExactTime
from textblend.data.spool import Spool, open_spool
from textblend.data.writers.columns import Batch, Best, Layout, Write
from textblend.data.writers.text import as_text

_GROUP_ROWS = 1 << 16
_GROUP_BYTES = 1 << 25
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_SCALARS = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({str}): pa.string(),
}


@contextmanager
def write_parquet(stream: IO[bytes], layout: Layout, scratch: Path | None) -> Iterator[Write]:
    if layout.kept is None:
        with _write_groups(stream, layout, {}) as write:
            yield write
        return
    with open_spool(scratch) as spool:
        yield spool.append
        with _write_groups(stream, layout, _kept_types(spool, layout)) as write:
            for batch in spool:
                write(batch)


@contextmanager
def _write_groups(stream: IO[bytes], layout: Layout, kept: dict[str, Any]) -> Iterator[Write]:
    """Gather batches into row groups. `kept` has the type of each kept column."""
    label = pa.int64() if isinstance(layout.labels[0], int) else pa.string()
    lists = {"labels": pa.list_(label), "confidences": pa.list_(pa.float64())}
    lists |= {"suggestions": lists["labels"], "suggestion_confidences": lists["confidences"]}
    kinds = {"label": label, "keep": pa.bool_(), **lists}
    field_types = [kinds.get(field, pa.float64()) for field in layout.fields]
    names, types = [*map(_utf8, kept), *layout.fields], [*kept.values(), *field_types]
    schema = pa.schema(zip(names, types, strict=True))
    labels = np.array(
        [*(_utf8(x) if isinstance(x, str) else x for x in layout.labels), None], object
    )
    group: list[Any] = []
    n_rows = n_bytes = 0

    def end_group() -> None:
        nonlocal n_rows, n_bytes
        if group:
            writer.write_table(pa.Table.from_batches(group))
        group.clear()
        n_rows = n_bytes = 0

    def write(batch: Batch | Best) -> None:
        nonlocal n_rows, n_bytes
        if isinstance(batch, Best):
            arrays = [pa.array(labels.take(batch.indices), label), pa.array(batch.confidences)]
        else:
            columns = [*(_column(batch, name) for name in kept), *batch.predictions]
            arrays = list(map(_array, columns, types))
        group.append(pa.record_batch(arrays, schema=schema))
        n_rows, n_bytes = n_rows + len(group[-1]), n_bytes + group[-1].nbytes
        if n_rows >= _GROUP_ROWS or n_bytes >= _GROUP_BYTES:
            end_group()

    with pq.ParquetWriter(stream, schema) as writer:
        yield write
        end_group()


def _column(batch: Batch, name: str) -> list[Any]:
    return [cells.get(name) for cells in batch.cells or ()]


def _array(values: list[Any], type: Any) -> Any:
    if type == pa.string():
        values = [None if value is None else _utf8(as_text(value)) for value in values]
    elif type == pa.list_(pa.string()):
        values = [items and [item and _utf8(item) for item in items] for items in values]
    elif pa.types.is_temporal(type):
        values = [value.ticks if isinstance(value, ExactTime) else value for value in values]
    return pa.array(values, type)


def _utf8(text: str) -> str:
    """Escape any lone surrogate, which JSON input can hold but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _kept_types(spool: Spool, layout: Layout) -> dict[str, Any]:
    """Each kept column's type: that of the input, or one that all its values share, or text."""
    kinds: defaultdict[str, set[type]] = defaultdict(set)
    item_kinds: defaultdict[str, set[type]] = defaultdict(set)
    for batch in spool:
        for cells in batch.cells:
            for name, value in cells.items():
                kinds[name].add(type(value))
                if type(value) is list:
                    item_kinds[name].update(map(type, value))

    declared, types = _declared_types(layout), {}
    for name in layout.kept_names:
        kind, item = (frozenset(seen[name] - {type(None)}) for seen in (kinds, item_kinds))
        if name in declared:
            types[name] = declared[name]
        elif kind == {list} and (item in _SCALARS or not item):
            types[name] = pa.list_(_SCALARS.get(item, pa.string()))
        else:
            types[name] = _SCALARS.get(kind, pa.string())

    # Some values still do not fit, such as an integer that a float column would round.
    if to_try := [name for name in types if types[name] != pa.string()]:
        for batch in spool:
            for name in to_try:
                try:
                    _array(_column(batch, name), types[name])
                except _CONVERSION_ERRORS:
                    types[name] = pa.string()
    return types


def _declared_types(layout: Layout) -> dict[str, Any]:
    """If all inputs are Parquet files, the types of the columns on which their schemas agree."""
    names = layout.kept.names if layout.kept else {}
    found = defaultdict(set)
    with suppress(*_CONVERSION_ERRORS, OSError):  # such as from a compressed file
        for path in layout.parquet_inputs:
            for field in pq.read_schema(path):
                if field.name in names and field.type != pa.null():
                    found[names[field.name]].add(field.type)
        return {name: types.pop() for name, types in found.items() if len(types) == 1}
    return {}
