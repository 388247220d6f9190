"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from textblend.data.names import Wanted
from textblend.data.source import Source, optional_library, too_long
from textblend.data.table import ObjectTable, Row
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

_BATCH_ROWS = 1024
_BATCH_BYTES = 1 << 23


class ParquetTable(ObjectTable):
    def __init__(self, source: Source, wanted: Wanted) -> None:
        parquet = optional_library("pyarrow.parquet", f"Reading {source.name}")
        self._arrow = optional_library("pyarrow", f"Reading {source.name}")
        self._source = source
        stream = source.seekable()
        with self._explained():
            # Left to itself, pyarrow reads each row group whole, and one may be the whole file.
            self._file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            names = self._file.schema_arrow.names
        super().__init__(names=names, rows=self._rows(None), unit="row")

    def select(self, names: Sequence[str], keep: bool) -> tuple[list[Any], Iterator[Row]]:
        return list(names), self._rows(None if keep else list(names))

    def _rows(self, names: list[str] | None) -> Iterator[Row]:
        number = 0
        with self._explained():
            for index in range(self._file.num_row_groups):
                group = self._file.metadata.row_group(index)
                row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
                if row_bytes > 4 * MAX_TEXT_CHARACTERS:
                    raise too_long(f"{self._source.name}, row {number + 1:,}")
                size = min(_BATCH_ROWS, _BATCH_BYTES // row_bytes + 1)
                for batch in self._file.iter_batches(size, [index], names, use_threads=False):
                    for record in batch.to_pylist():
                        number += 1
                        yield number, record, None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except (self._arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise DataError(f"Cannot read {self._source.name} as Parquet: {reason}.") from None
