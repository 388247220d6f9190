"""Take the texts from a column of pandas, Polars or Arrow, and give each row its result.

Such a column can have nulls, and a dictionary's values repeat. Only the other texts are predicted,
and their results are then spread over the rows.
"""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from textblend.errors import DataError

try:
    from textblend.runtime._core import ArrowReader, ArrowTexts
except ModuleNotFoundError:  # installed without a compiler
    _HAS_CORE = False
else:
    _HAS_CORE = True

_NULL = -1  # the place of a null, as in binding/arrow.c
_BLOCK_BYTES = 1 << 20  # of outputs that are moved at once


class _Reader(Protocol):
    def read(self, max_texts: int, max_bytes: int, /) -> tuple[Sequence[str], bytes] | None:
        """The next rows' new texts, and each row's place among all texts so far, as int64.

        None after the last row.
        """


class Column:
    """One pass through a column: first `batches`, and then one of the ways to spread."""

    def __init__(self, reader: _Reader) -> None:
        self._reader = reader
        self._places = bytearray()

    def batches(self, max_texts: int, max_bytes: int) -> Iterator[Sequence[str]]:
        """The texts to predict. The C core reads those of Arrow without making a str."""
        try:
            while rows := self._reader.read(max_texts, max_bytes):
                texts, places = rows
                self._places += places
                if texts:
                    yield texts
        except ValueError as error:
            raise _unreadable(error) from None

    def spread(self, results: list[Any]) -> list[Any]:
        """Turn a result for each text into one for each row, with None for a null."""
        places = self._row_places()
        if len(places) == len(results):
            return results
        padded = np.full(len(results) + 1, None, object)  # a null's place is the last
        padded[:-1] = np.fromiter(results, object, len(results))
        rows: list[Any] = padded[places].tolist()
        if isinstance(padded[0], list):  # rows with one text must not share a list
            return [None if row is None else row.copy() for row in rows]
        return rows

    def spread_outputs(self, filled: bytearray, n_labels: int) -> None:
        """The same for float32 outputs, in place and with NaN for a null."""
        places, row_bytes = self._row_places(), 4 * n_labels
        if len(filled) == len(places) * row_bytes:
            return
        while n_missing := len(places) * row_bytes - len(filled):
            filled += bytes(min(n_missing, _BLOCK_BYTES))
        out = np.frombuffer(filled, np.float32).reshape(-1, n_labels)
        step = 1 + _BLOCK_BYTES // row_bytes
        # No row's place is after the row, so going backwards overwrites nothing that is needed.
        for start in reversed(range(0, len(places), step)):
            block = places[start : start + step]
            rows = out.take(block, axis=0)
            rows[block == _NULL] = np.nan
            out[start : start + step] = rows

    def _row_places(self) -> NDArray[np.int64]:
        return np.frombuffer(self._places, np.int64)


def is_in_memory(texts: object) -> TypeGuard[Sequence[str]]:
    """Whether a predictor takes `texts`, or a slice of them, as they are."""
    return type(texts) is list or (_HAS_CORE and type(texts) is ArrowTexts)


def is_column(texts: object) -> bool:
    """Whether `texts` is a column of a library that has nulls, and not just any iterable."""
    if type(texts) is list or is_table(texts):
        return False
    return _is_pandas(texts) or _is_polars(texts) or _exports_arrow(texts)


def is_table(texts: object) -> bool:
    # The class is asked, since a lazy frame would work its columns out.
    return hasattr(type(texts), "columns") and (
        _exports_arrow(texts) or not isinstance(texts, Iterable)
    )


def open_column(column: Any) -> Column:
    """Start to read something that `is_column`: in place if it can be, or else cell by cell."""
    arrow = _arrow_data(column)
    if _HAS_CORE and _exports_arrow(arrow):  # the arrays of an older pyarrow do not
        try:
            if hasattr(arrow, "__arrow_c_stream__"):
                return Column(ArrowReader(arrow.__arrow_c_stream__()))
            return Column(ArrowReader(*arrow.__arrow_c_array__()))
        except (ImportError, ValueError) as error:
            # The cells may be strings all the same, as in a run-end encoded array, or in a
            # categorical that an older Polars fails to export. If not, they make a clearer error.
            if not (isinstance(column, Sized) and isinstance(column, Iterable)):  # a stream
                raise _unreadable(error) from None
    if not isinstance(column, Iterable):
        raise _unreadable("that takes textblend's C core, which was not built")
    return Column(_CellReader(column))


class _CellReader:
    """Reads a column through the Python objects that iterating over it gives."""

    def __init__(self, column: Iterable[Any]) -> None:
        self._cells = iter(column)
        self._n_rows = self._n_texts = 0

    def read(self, max_texts: int, max_bytes: int, /) -> tuple[list[str], bytes] | None:
        texts = cells = list(islice(self._cells, max_texts))
        if not cells:
            return None
        places = np.arange(self._n_texts, self._n_texts + len(cells), dtype=np.int64)
        if set(map(type, cells)) != {str}:
            cells = [
                cell if type(cell) is str else _as_text(cell, row)
                for row, cell in enumerate(cells, self._n_rows)
            ]
            texts = [cell for cell in cells if cell is not None]
            has_text = np.array([cell is not None for cell in cells])
            places[has_text] = places[: len(texts)].copy()
            places[~has_text] = _NULL
        self._n_rows += len(cells)
        self._n_texts += len(texts)
        return texts, places.tobytes()


def _as_text(cell: Any, row: int) -> str | None:
    if hasattr(cell, "as_py"):  # an Arrow scalar
        cell = cell.as_py()
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating) and math.isnan(cell):
        return None
    if (pandas := sys.modules.get("pandas")) and (cell is pandas.NA or cell is pandas.NaT):
        return None
    raise ValueError(f"position {row} is {cell!r:.40} ({type(cell).__name__}), not a str")


def _arrow_data(column: Any) -> Any:
    """What exports the column's own memory, or None if exporting would convert Python objects."""
    if _is_polars(column) and column.dtype == sys.modules["polars"].Object:
        return None
    if not _is_pandas(column):
        return column if _exports_arrow(column) else None
    array = getattr(column, "array", column)
    if _is_arrow_backed(array):
        return array.__arrow_array__()
    if isinstance(array, sys.modules["pandas"].Categorical):
        values = array.categories
        if _is_arrow_backed(values):
            import pyarrow as pa

            codes = pa.array(array.codes, mask=array.codes < 0)
            return pa.DictionaryArray.from_arrays(codes, _arrow_data(values).combine_chunks())
    return None


def _is_arrow_backed(array: Any) -> bool:
    return getattr(array.dtype, "storage", "").startswith("pyarrow")


def _is_pandas(texts: object) -> bool:
    pandas = sys.modules.get("pandas")  # a library that is not imported has made no column
    return (
        pandas is not None
        and isinstance(texts, (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray))
        and not isinstance(texts, pandas.MultiIndex)
    )


def _is_polars(texts: object) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(texts, polars.Series)


def _exports_arrow(texts: object) -> bool:
    return hasattr(type(texts), "__arrow_c_stream__") or hasattr(type(texts), "__arrow_c_array__")


def _unreadable(reason: object) -> DataError:
    return DataError(f"Cannot read texts from the column: {reason}.")
