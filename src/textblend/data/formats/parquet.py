"""Parquet and Arrow files, read a batch of rows at a time."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from textblend.data.formats.batches import arrow_batch
from textblend.data.formats.compression import optional_library
from textblend.data.formats.files import InputFile, too_long
from textblend.data.formats.table import Guide, ObjectTable, Row
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

_BATCH_ROWS = 1024
_TEXT_BATCH_ROWS = 4096
_BATCH_BYTES = 1 << 23
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ExactTime(str):
    """A time that Python's datetime cannot hold, such as one in nanoseconds, as text."""

    ticks: int  # as stored, for writing Parquet

    @classmethod
    def of(cls, scalar: Any) -> Self:
        text = cls(scalar.cast("string").as_py().replace(" ", "T", 1))
        text.ticks = scalar.value
        return text


class ParquetTable(ObjectTable):
    def __init__(self, file: InputFile, guide: Guide) -> None:
        parquet = optional_library("pyarrow.parquet", f"Reading {file.name}")
        self._file = file
        stream = file.seekable()
        with _explaining_errors(file, "Parquet"):
            # Left to itself, pyarrow reads each row group whole, and one may be the whole file.
            self._parquet = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            schema = self._parquet.schema_arrow
        self._partitions = {k: v for k, v in _partitions(file.path) if k not in schema.names}
        names = [*schema.names, *self._partitions]
        super().__init__(
            names=names,
            rows=self._rows(None, names),
            unit="row",
            class_names=class_names_of_schema(schema),
            may_nest=_has_structs(schema),
        )

    def select(self, names: Sequence[str], keep_all: bool) -> tuple[list[Any], Iterator[Row]]:
        stored = [name for name in names if name not in self._partitions]
        return list(names), self._rows(None if keep_all or not stored else stored, names)

    def _rows(self, names: list[str] | None, used: Sequence[str]) -> Iterator[Row]:
        """Rows with the columns `names`, or with all. Bytes are decoded in the `used` columns."""
        number = 0
        with _explaining_errors(self._file, "Parquet"):
            for index in range(self._parquet.num_row_groups):
                group = self._parquet.metadata.row_group(index)
                row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
                if row_bytes > 4 * MAX_TEXT_CHARACTERS:
                    raise too_long(f"{self._file.name}, row {number + 1:,}")
                is_one_column = (
                    names is not None and len(names) == 1 and self.batch_keys == (*names,)
                )
                size = _TEXT_BATCH_ROWS if is_one_column else _BATCH_ROWS
                size = min(size, _BATCH_BYTES // row_bytes + 1)
                for batch in self._parquet.iter_batches(size, [index], names, use_threads=False):
                    if (
                        is_one_column
                        and batch.num_columns == 1
                        and (texts := arrow_batch(batch[0]))
                    ):
                        number += len(batch)
                        yield 0, texts, None
                        continue
                    records: list[dict[str, Any]] = [{} for _ in range(len(batch))]
                    for name, cells in self._columns(batch, used):
                        for record, cell in zip(records, cells, strict=True):
                            record[name] = cell
                    for record in records:
                        number += 1
                        yield number, record, None

    def _columns(self, batch: Any, used: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            cells = arrow_cells(column)
            if name in used and "binary" in str(column.type):  # Hive and Impala store text as bytes
                cells = [_decoded(cell, self._file.encoding) for cell in cells]
            yield name, cells
        for name, value in self._partitions.items():
            yield name, [value] * len(batch)


def read_arrow(file: InputFile, guide: Guide) -> ObjectTable:
    """Arrow's stream format, which Hugging Face's `save_to_disk` writes, or its file format."""
    ipc = optional_library("pyarrow", f"Reading {file.name}").ipc
    stream = file.seekable()
    with _explaining_errors(file, "Arrow"):
        stream.seek(0)
        is_stream = stream.read(6) != b"ARROW1"
        stream.seek(0)
        reader = ipc.open_stream(stream) if is_stream else ipc.open_file(stream)
    batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))

    def records() -> Iterator[dict[str, Any]]:
        with _explaining_errors(file, "Arrow"):
            for batch in batches:
                for start in range(0, len(batch), _BATCH_ROWS):
                    columns = map(arrow_cells, batch.slice(start, _BATCH_ROWS).columns)
                    for cells in zip(*columns, strict=True):
                        yield dict(zip(reader.schema.names, cells, strict=True))

    return ObjectTable(
        names=reader.schema.names,
        rows=((number, record, None) for number, record in enumerate(records(), 1)),
        unit="row",
        class_names=class_names_of_schema(reader.schema),
        may_nest=_has_structs(reader.schema),
    )


def _has_structs(schema: Any) -> bool:
    return any("struct<" in str(kind) for kind in schema.types)


@contextmanager
def _explaining_errors(file: InputFile, format: str) -> Iterator[None]:
    arrow = optional_library("pyarrow", f"Reading {file.name}")
    try:
        yield
    except DataError:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise DataError(f"Cannot read {file.name} as {format}: {reason}.") from None


def arrow_cells(column: Any) -> list[Any]:
    """An Arrow array as Python values."""
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        return list(map(_arrow_cell, column))


def _arrow_cell(scalar: Any) -> Any:
    """The slow way, for an array in which some value has no Python equivalent."""
    import pyarrow

    try:
        return scalar.as_py()
    except (ValueError, OverflowError):
        if isinstance(scalar, pyarrow.StructScalar):
            return {key: _arrow_cell(item) for key, item in scalar.items()}
        if isinstance(scalar, pyarrow.ListScalar):
            return list(map(_arrow_cell, scalar.values))
        if pyarrow.types.is_temporal(scalar.type):
            return ExactTime.of(scalar)
        return scalar.cast("binary").as_py()  # a string that is not UTF-8


def _decoded(cell: Any, encoding: str) -> Any:
    with suppress(UnicodeError, LookupError):
        return cell.decode(encoding) if isinstance(cell, bytes) else cell
    return cell


def _partitions(path: str) -> Iterator[tuple[str, str | None]]:
    """The columns that Hive and Spark keep in the names of a file's folders: `label=spam/`."""
    for folder in reversed(list(takewhile(is_partition, Path(path).parents))):
        name, _, value = folder.name.partition("=")
        yield unquote(name), None if value == _NULL_PARTITION else unquote(value)


def class_names_of_schema(schema: Any) -> dict[str, list[str]]:
    """The class names that Hugging Face `datasets` has recorded in an Arrow schema, if any."""
    try:
        return class_names(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    """The names of the classes in each Hugging Face column of `ClassLabel`s, or of their lists."""
    found = {}
    for column, feature in features.items():
        item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(item, dict) and item.get("_type") == "ClassLabel":
            found[column] = list(map(str, item.get("names") or ()))
    return found


def is_partition(folder: Path) -> bool:
    """Whether a folder is a Hive or Spark partition of a table, such as `year=2024`."""
    return "=" in folder.name[1:]
