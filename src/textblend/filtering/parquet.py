"""Shards of Parquet. Rows stay in Arrow's memory, and are written with the shard's own schema."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textblend.data.field_paths import value_at
from textblend.data.formats.batches import TextBatch, arrow_batch
from textblend.data.formats.parquet import arrow_cells
from textblend.errors import DataError, TextBlendError
from textblend.filtering.rules import Mask
from textblend.filtering.runner.storage import Location
from textblend.filtering.shard_reader import Batch, Layout, ShardReader, Write, column_taken
from textblend.runtime.container import Float32

_BATCH_ROWS = 1024
_BATCH_BYTES = 1 << 22
_ROW_GROUP_BYTES = 1 << 24
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}  # where pyarrow's writer has another name


class ParquetReader(ShardReader):
    unit = "row"

    def __init__(self, source: Location, layout: Layout) -> None:
        super().__init__(source, layout)
        stream = self.enter_context(source.open())
        with self._explaining_errors():
            self._metadata = metadata = pq.read_metadata(stream)
            self._file = pq.ParquetFile(
                stream,
                metadata=metadata,
                # Left to itself, pyarrow reads each row group whole, and one may be the whole file.
                buffer_size=source.buffer_bytes,
                pre_buffer=False,
                page_checksum_verification=True,
                # Spark's times are in microseconds, and may be too far off for nanoseconds.
                coerce_int96_timestamp_unit="us"
                if _SPARK_SCHEMA in (metadata.metadata or ())
                else None,
            )
            self._schema = self._file.schema_arrow
        paths = layout.text_columns
        self._text_roots = [
            name
            for name in self._schema.names
            if any(f"{p}.".startswith(f"{name}.") for p in paths)
        ]
        self._n_read = 0

    @property
    def share_read(self) -> float:
        return float(self._n_read / max(self._metadata.num_rows, 1))

    def batches(self, *, only_texts: bool = False) -> Iterator[Batch]:
        columns = self._text_roots if only_texts and self._text_roots else None
        with self._explaining_errors():
            for index in range(self._metadata.num_row_groups):
                group = self._metadata.row_group(index)
                row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
                size = min(_BATCH_ROWS, _BATCH_BYTES // row_bytes + 1)
                for rows in self._file.iter_batches(size, [index], columns, use_threads=False):
                    first, self._n_read = self._n_read + 1, self._n_read + len(rows)
                    yield Batch(rows, range(first, self._n_read + 1))

    def records(self, batch: Batch) -> list[dict[str, Any]]:
        return _records(batch.rows, self._schema.names)

    def texts(self, batch: Batch) -> list[str] | TextBatch:
        columns = self.layout.text_columns
        if len(columns) == 1 and columns[0] in self._text_roots:
            with self._explaining_errors():  # two columns may have this name
                column = batch.rows.column(columns[0])
                if usual := arrow_batch(column):
                    self.has_text_column = True
                    return usual
                cells = arrow_cells(column)
            values = [[_decoded(cell)] for cell in cells]
            self.has_text_column = not pa.types.is_nested(self._schema.field(columns[0]).type)
        else:
            records = _records(batch.rows, self._text_roots)
            values = [[_decoded(value_at(record, path)) for path in columns] for record in records]
        texts = list(map(self.joined, values, batch.positions))
        self.has_text_column |= any(texts)
        return texts

    @contextmanager
    def writer(self, stream: IO[bytes]) -> Iterator[Write]:
        schema, score_column = self._schema, self.layout.score_column
        if score_column in schema.names:
            raise column_taken(self.source, self.layout)
        if score_column is not None:
            # Spark would go by its own copy of the schema, and miss the new column.
            metadata = {k: v for k, v in (schema.metadata or {}).items() if k != _SPARK_SCHEMA}
            schema = schema.append(pa.field(score_column, pa.float32())).with_metadata(metadata)
        held: list[Any] = []
        n_bytes = 0

        def flush() -> None:
            nonlocal n_bytes
            if held:
                output.write_table(pa.Table.from_batches(held, schema))
            held.clear()
            n_bytes = 0

        def write(batch: Batch, is_wanted: Mask, scores: Float32) -> None:
            nonlocal n_bytes
            if is_wanted.any():
                columns = _marked_rows(batch.rows, is_wanted)
                if score_column is not None:
                    columns.append(pa.array(scores[is_wanted], from_pandas=True))  # NaN is null
                held.append(pa.RecordBatch.from_arrays(columns, schema=schema))
                if (n_bytes := n_bytes + held[-1].nbytes) >= _ROW_GROUP_BYTES:
                    flush()

        with (
            self._explaining_errors(is_writing=True),
            pq.ParquetWriter(stream, schema, **self._writer_options()) as output,
        ):
            yield write
            flush()

    def _writer_options(self) -> dict[str, Any]:
        """Those that make the new file like the shard."""
        metadata = self._metadata
        has_data = metadata.num_row_groups and metadata.num_columns
        codec = metadata.row_group(0).column(0).compression if has_data else "SNAPPY"
        types = {metadata.schema.column(n).physical_type for n in range(metadata.num_columns)}
        return {
            "compression": _CODECS.get(codec, codec),
            "use_deprecated_int96_timestamps": "INT96" in types,
            "use_compliant_nested_type": False,  # a list's items keep their name
        }

    @contextmanager
    def _explaining_errors(self, *, is_writing: bool = False) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, KeyError, ValueError, OverflowError) as error:
            is_outputs = is_writing and isinstance(error, OSError)  # such as a full disk
            if is_outputs or isinstance(error, TextBlendError | MemoryError):
                raise
            action = "copy the rows of" if is_writing else "read"
            reason = " ".join(str(error).split()).rstrip(".")
            raise DataError(f"Cannot {action} {self.source} as Parquet: {reason}.") from None


def _marked_rows(rows: Any, is_wanted: Mask) -> list[Any]:
    """Each column's cells in the marked rows."""
    try:
        return list(rows.filter(is_wanted).columns)
    except pa.ArrowNotImplementedError:  # for a few types, such as string_view
        runs = np.flatnonzero(np.diff(is_wanted, prepend=False, append=False)).reshape(-1, 2)
        return [pa.concat_arrays([cells[a:b] for a, b in runs.tolist()]) for cells in rows.columns]


def _records(rows: Any, names: list[str]) -> list[dict[str, Any]]:
    pairs = zip(rows.schema.names, rows.columns, strict=True)
    cells = {name: arrow_cells(column) for name, column in pairs if name in names}
    return [{name: column[row] for name, column in cells.items()} for row in range(len(rows))]


def _decoded(cell: Any) -> Any:
    """Hive and Impala store text as bytes."""
    if isinstance(cell, bytes):
        with suppress(UnicodeError):
            return cell.decode()
    return cell
