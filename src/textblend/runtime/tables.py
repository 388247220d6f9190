"""The lookup tables that are built from a student on loading, in NumPy.

A filter has one weight vector, a tap, for each position in its window. The product of a tap and a
token's embedding depends on nothing else, so all such products are computed in advance. A
convolution is then a sum of table rows. docs/model-file.md gives the arithmetic.

This module specifies native/src/loading/tables.c, which builds the same bytes for the C kernels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.container import Float32, Int8, require
from textblend.runtime.student import LINEAR_DIMS, MAX_ENTRIES, Student, UInt16

LANES = 64  # filters in a block: one tap of a block is one cache line
NGRAM_LANES = 16  # a narrower n-gram term is padded to this many features
MAX_LINEAR_DIM = LINEAR_DIMS[-1]
ENTRY = np.dtype([("label", np.uint16), ("weight", np.int8)], align=True)  # of a sparse table
PADDING = MAX_ENTRIES * ENTRY.itemsize  # zeros after a table, which stand in for a skipped row
MAX_TABLE_BYTES = 2**31 - 1
_CHUNK_ENTRIES = 2**18  # products computed at once, to bound memory
_HUGE_PAGE = 2**21


def linear_dim(n_columns: int) -> int:
    """The smallest width of a token table that holds `n_columns`, or the largest if none does."""
    return next((dim for dim in LINEAR_DIMS if dim >= n_columns), MAX_LINEAR_DIM)


@dataclass(frozen=True, kw_only=True, eq=False)
class Tables:
    """A student laid out for the kernels.

    Each group of filters is cut into blocks of LANES filters, and its last block is padded with
    zeros.

    An n-gram term that is sparse, or whose part of the head is diagonal, has one sum for each
    label. It then has no columns in `head`: its sums are multiplied by `label_scales` instead.
    """

    rows: Int8  # (n_tokens + 1, n_taps, LANES), block after block; the last row is all zeros
    block_widths: NDArray[np.int32]  # (n_blocks,), summing to n_taps
    biases: NDArray[np.int16]  # (n_blocks, LANES)
    ngram_rows: Int8  # the n-gram table's bytes, then PADDING zeros
    token_rows: Int8  # the token table, laid out in the same way; only the zeros if there is none
    ngram_dim: int  # 0 if the term is sparse
    token_entries: int  # in a row of a sparse token table, each an ENTRY; 0 if the term is dense
    ngram_entries: int  # the same for the n-gram table
    ngram_bits: int
    ngram_orders: tuple[int, ...]
    damps_repeats: bool
    head: Float32  # (n_labels, 2 * n_blocks * LANES + the term's columns), scales multiplied in
    head_bias: Float32  # (n_labels,)
    label_scales: Float32  # (n_labels,), or empty if the head reads the n-gram term
    scope: Float32  # `Scope.packed()`, or empty

    @property
    def has_token_rows(self) -> bool:
        return len(self.token_rows) > PADDING

    @property
    def token_table(self) -> NDArray[Any]:
        """`token_rows` as a matrix, of int8 or of ENTRY."""
        return self._matrix(self.token_rows, self.token_entries)

    @property
    def ngram_table(self) -> NDArray[Any]:
        """`ngram_rows` as a matrix, of int8 or of ENTRY."""
        return self._matrix(self.ngram_rows, self.ngram_entries)

    def _matrix(self, rows: Int8, n_entries: int) -> NDArray[Any]:
        dtype = ENTRY if n_entries else rows.dtype
        return rows[:-PADDING].view(dtype).reshape(-1, n_entries or self.ngram_dim)


def build_tables(student: Student) -> Tables:
    """Compute a student's tables. They are identical on every machine."""
    blocks = [
        group[start : start + LANES]
        for group in student.filters
        for start in range(0, len(group), LANES)
    ]
    widths = np.array([block.shape[1] for block in blocks], np.int32)
    n_tokens, n_taps, n_lanes = len(student.embeddings), int(widths.sum()), len(blocks) * LANES
    dim, n_labels = student.embeddings.shape[1], len(student.head)
    label_scales = _label_scales(student)
    n_term_columns = 0 if len(label_scales) else student.ngram_dim
    n_features = 2 * n_lanes + (0 if len(label_scales) else max(n_term_columns, NGRAM_LANES))
    # The float32 taps and head count too: padding to whole blocks can make a small file huge.
    n_bytes = (n_tokens + 1 + 4 * dim) * n_taps * LANES + 4 * n_labels * n_features
    if student.token_table is not None:  # without one, the n-gram table is at most 1 GB
        entry_size = ENTRY.itemsize if student.is_sparse else 1
        n_bytes += entry_size * (student.token_table.size + student.ngram_table.size) + 2 * PADDING
    require(n_bytes <= MAX_TABLE_BYTES, "its tables would exceed 2 GB")
    lanes = np.concatenate([b * LANES + np.arange(len(block)) for b, block in enumerate(blocks)])

    def by_block(per_filter: NDArray[Any]) -> NDArray[Any]:
        padded = aligned_zeros((n_lanes,), per_filter.dtype)
        padded[lanes] = per_filter
        return padded.reshape(-1, LANES)

    padded_blocks = [np.pad(block, ((0, LANES - len(block)), (0, 0), (0, 0))) for block in blocks]
    taps = np.concatenate([tap for block in padded_blocks for tap in block.swapaxes(0, 1)])
    scales = by_block(student.table_scales).repeat(widths, axis=0).ravel()
    rows = aligned_zeros((n_tokens + 1, n_taps * LANES), np.dtype(np.int8))
    for tokens, products in scaled_products(student.embeddings, student.embedding_scales, taps):
        products *= scales
        rows[tokens] = np.rint(products, out=products).clip(-127, 127, out=products)

    head = aligned_zeros((n_labels, n_features), np.dtype(np.float32))
    columns = np.concatenate([lanes, n_lanes + lanes, 2 * n_lanes + np.arange(n_term_columns)])
    units = [student.activation_scales, student.activation_scales, student.ngram_scales]
    head[:, columns] = student.head[:, : len(columns)] * np.concatenate(units)[: len(columns)]

    return Tables(
        rows=rows.reshape(n_tokens + 1, n_taps, LANES),
        block_widths=widths,
        biases=by_block(student.biases),
        ngram_rows=_padded(student.ngram_table, student.ngram_labels, n_labels),
        token_rows=_padded(student.token_table, student.token_labels, n_labels),
        ngram_dim=student.ngram_dim,
        token_entries=student.sparse_entries[0],
        ngram_entries=student.sparse_entries[1],
        ngram_bits=student.ngram_bits,
        ngram_orders=student.ngram_orders,
        damps_repeats=student.damps_repeats,
        head=head,
        head_bias=student.head_bias.copy(),
        label_scales=label_scales,
        scope=student.scope.packed() if student.scope else np.zeros(0, np.float32),
    )


def _label_scales(student: Student) -> Float32:
    """What each label's own sum is multiplied by, or nothing if the labels share their sums."""
    if student.is_sparse:
        return student.ngram_scales.copy()
    n_labels, dim = len(student.head), student.ngram_dim
    if dim > NGRAM_LANES and dim >= n_labels:  # a narrow term costs the head next to nothing
        block = student.head[:, -dim:]
        if np.count_nonzero(block) == np.count_nonzero(block.diagonal()):
            return block.diagonal() * student.ngram_scales[:n_labels]
    return np.zeros(0, np.float32)


def _padded(table: Int8 | None, labels: UInt16 | None, n_labels: int) -> Int8:
    """The bytes of a table of the n-gram term, which is sparse if it has `labels`, then zeros."""
    if table is None:
        table = np.zeros((0, 0), np.int8)
    entry_size = 1 if labels is None else ENTRY.itemsize
    rows: Int8 = aligned_zeros((table.size * entry_size + PADDING,), np.dtype(np.int8))
    if labels is None:
        rows[:-PADDING] = table.ravel()
        return rows
    entries = rows[:-PADDING].view(ENTRY).reshape(table.shape)
    entries["weight"] = table
    # Unused entries get different labels, because additions to one sum must wait for each other.
    entries["label"] = np.where(
        table, labels, np.arange(table.shape[1], dtype=np.uint16) % n_labels
    )
    return rows


def scaled_products(
    embeddings: Int8, embedding_scales: Float32, taps: Int8
) -> Iterator[tuple[slice, Float32]]:
    """Multiply every token's embedding by every one of `taps`, (n_taps, dim), in chunks of tokens.

    The sums are of integers and stay within 2**24, so they are exact in any order, on any BLAS.
    """
    columns = taps.T.astype(np.float32)
    step = max(_CHUNK_ENTRIES // len(taps), 1)
    for start in range(0, len(embeddings), step):
        tokens = slice(start, min(start + step, len(embeddings)))
        products = embeddings[tokens].astype(np.float32) @ columns
        products *= embedding_scales[tokens, None]
        yield tokens, products


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array of zeros that starts on a cache line or, if it is large, on a huge page.

    NumPy asks Linux for huge pages, but gets none for the unaligned ends of an array. That matters
    because the start of a table holds its commonest words.
    """
    size = int(np.prod(shape)) * dtype.itemsize
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE // 2 else 64
    memory = np.zeros(size + 3 * alignment, np.uint8)
    start = alignment + -memory.ctypes.data % alignment
    return memory[start : start + size].view(dtype).reshape(shape)
