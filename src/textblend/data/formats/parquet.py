"""Parquet, a batch of rows at a time."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from textblend.data.formats.folders import is_partition
from textblend.data.formats.source import Source, optional_library, too_long
from textblend.data.formats.table import ObjectTable, Row
from textblend.data.options import ReadOptions
from textblend.data.schema.names import Wanted, named, usual
from textblend.data.schema.spellings import spelling_key
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

_BATCH_ROWS = 1024
_BATCH_BYTES = 1 << 23
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ExactTime(str):
    """The text of a time that Python cannot hold, such as one in nanoseconds."""

    ticks: int  # as stored, for writing Parquet

    @classmethod
    def of(cls, scalar: Any) -> Self:
        text = cls(scalar.cast("string").as_py().replace(" ", "T", 1))
        text.ticks = scalar.value
        return text


class ParquetTable(ObjectTable):
    def __init__(self, source: Source, wanted: Wanted) -> None:
        parquet = optional_library("pyarrow.parquet", f"Reading {source.name}")
        self._arrow = optional_library("pyarrow", f"Reading {source.name}")
        self._source = source
        stream = source.seekable()
        with self._explained():
            # Left to itself, pyarrow reads each row group whole, and one may be the whole file.
            self._file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            schema = self._file.schema_arrow
        self._partitions = {k: v for k, v in _partitions(source.path) if k not in schema.names}
        self._classes = {
            column: names if _wants_names(column, names, wanted.options) else range(len(names))
            for column, names in _class_names(schema.metadata).items()
            if wanted.labelled
        }
        names = [*schema.names, *self._partitions]
        super().__init__(names=names, rows=self._rows(None, names), unit="row")

    def select(self, names: Sequence[str], keep: bool) -> tuple[list[Any], Iterator[Row]]:
        stored = [name for name in names if name not in self._partitions]
        return list(names), self._rows(None if keep or not stored else stored, names)

    def _rows(self, names: list[str] | None, used: Sequence[str]) -> Iterator[Row]:
        """Rows of the columns `names`, or of all. Those not `used` are only passed on."""
        number = 0
        with self._explained():
            for index in range(self._file.num_row_groups):
                group = self._file.metadata.row_group(index)
                row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
                if row_bytes > 4 * MAX_TEXT_CHARACTERS:
                    raise too_long(f"{self._source.name}, row {number + 1:,}")
                size = min(_BATCH_ROWS, _BATCH_BYTES // row_bytes + 1)
                for batch in self._file.iter_batches(size, [index], names, use_threads=False):
                    records: list[dict[str, Any]] = [{} for _ in range(len(batch))]
                    for name, cells in self._columns(batch, used):
                        for record, cell in zip(records, cells, strict=True):
                            record[name] = cell
                    for record in records:
                        number += 1
                        yield number, record, None

    def _columns(self, batch: Any, used: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            try:
                cells = column.to_pylist()
            except (ValueError, OverflowError):
                cells = list(map(self._value, column))
            if name in used and "binary" in str(column.type):  # Hive and Impala store text so
                cells = [_decoded(cell, self._source.encoding) for cell in cells]
            if name in self._classes:
                cells = [_class_of(cell, self._classes[name]) for cell in cells]
            yield name, cells
        for name, value in self._partitions.items():
            yield name, [value] * len(batch)

    def _value(self, scalar: Any) -> Any:
        try:
            return scalar.as_py()
        except (ValueError, OverflowError):
            if isinstance(scalar, self._arrow.StructScalar):
                return {key: self._value(item) for key, item in scalar.items()}
            if isinstance(scalar, self._arrow.ListScalar):
                return list(map(self._value, scalar.values))
            if self._arrow.types.is_temporal(scalar.type):
                return ExactTime.of(scalar)
            return scalar.cast("binary").as_py()  # a string that is not UTF-8

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except (self._arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise DataError(f"Cannot read {self._source.name} as Parquet: {reason}.") from None


def _decoded(cell: Any, encoding: str) -> Any:
    with suppress(UnicodeError, LookupError):
        return cell.decode(encoding) if isinstance(cell, bytes) else cell
    return cell


def _partitions(path: str) -> Iterator[tuple[str, str | None]]:
    """The columns that Hive and Spark keep in the names of a file's folders: `label=spam/`."""
    for folder in reversed(list(takewhile(is_partition, Path(path).parents))):
        name, _, value = folder.name.partition("=")
        yield unquote(name), None if value == _NULL_PARTITION else unquote(value)


def _class_names(metadata: dict[bytes, bytes] | None) -> dict[str, list[str]]:
    """The names that Hugging Face `datasets` gives the numbers of a column, or of its lists."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item, dict) and item.get("_type") == "ClassLabel":
                found[column] = list(map(str, item.get("names") or ()))
    return found


def _wants_names(column: str, names: list[str], options: ReadOptions) -> bool:
    """Not where the numbers are the meaning: a score, a flag, or the labels that a model has."""
    if options.task == "score" or options.soft or len(options.label_columns) > 1:
        return False
    known = set(map(spelling_key, options.known_labels))
    if not known or not known.isdisjoint(map(spelling_key, names)):
        return True
    is_label = usual("label", [column]) or named(column, options.label_columns)
    is_flag = len(names) == 2 and (spelling_key(column) in known or not is_label)
    return not is_flag and known.isdisjoint(map(str, range(len(names))))


def _class_of(cell: Any, classes: Sequence[object]) -> Any:
    """-1 stands for no label, as in a test split whose labels are withheld."""
    if isinstance(cell, list):
        items = [item for one in cell if (item := _class_of(one, classes)) is not None]
        return items if items or not cell else None
    if type(cell) is not int or cell >= len(classes):
        return cell
    return classes[cell] if cell >= 0 else None
