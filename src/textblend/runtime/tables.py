"""A student's convolutions as lookup tables, laid out for the kernels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.checks import require
from textblend.runtime.student import Float32, Int8, Student

LANES = 64  # filters in a block: one tap of a block is one cache line
NGRAM_LANES = 16
MAX_TABLE_BYTES = 2**31 - 1
_CHUNK_ENTRIES = 2**18
_HUGE_PAGE = 2**21


@dataclass(frozen=True, kw_only=True, eq=False)
class Tables:
    """Each filter group is cut into blocks of LANES filters, the last one padded with zeros."""

    rows: Int8  # (n_tokens + 1, n_taps, LANES), block after block; the last row is all zeros
    block_widths: NDArray[np.int32]  # (n_blocks,), summing to n_taps
    biases: NDArray[np.int16]  # (n_blocks, LANES)
    ngram_rows: Int8  # the n-gram table, flat, then NGRAM_LANES zeros that a kernel may read
    ngram_dim: int
    ngram_bits: int
    ngram_orders: tuple[int, ...]
    head: Float32  # (n_labels, 2 * n_blocks * LANES + NGRAM_LANES), the scales multiplied in
    head_bias: Float32  # (n_labels,)


def scaled_products(
    embeddings: Int8, embedding_scales: Float32, taps: Int8
) -> Iterator[tuple[slice, Float32]]:
    """Every token times every tap (n_taps, dim), a few tokens at a time.

    The sums are of integers and stay within 2**24, so they are exact in any order, on any BLAS.
    """
    columns = taps.T.astype(np.float32)
    step = max(_CHUNK_ENTRIES // len(taps), 1)
    for start in range(0, len(embeddings), step):
        tokens = slice(start, min(start + step, len(embeddings)))
        products = embeddings[tokens].astype(np.float32) @ columns
        products *= embedding_scales[tokens, None]
        yield tokens, products


def build_tables(student: Student) -> Tables:
    """The same tables on every machine."""
    blocks = [
        group[start : start + LANES]
        for group in student.filters
        for start in range(0, len(group), LANES)
    ]
    widths = np.array([block.shape[1] for block in blocks], np.int32)
    n_tokens, n_taps, n_lanes = len(student.embeddings), int(widths.sum()), len(blocks) * LANES
    n_features, dim = 2 * n_lanes + NGRAM_LANES, student.embeddings.shape[1]
    # Padding to whole blocks can make the float32 taps and head far larger than the file, too.
    n_bytes = (n_tokens + 1 + 4 * dim) * n_taps * LANES + 4 * len(student.head) * n_features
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

    ngram_dim = len(student.ngram_scales)
    ngram_rows = aligned_zeros((student.ngram_table.size + NGRAM_LANES,), np.dtype(np.int8))
    ngram_rows[:-NGRAM_LANES] = student.ngram_table.ravel()

    head = aligned_zeros((len(student.head), n_features), np.dtype(np.float32))
    columns = np.concatenate([lanes, n_lanes + lanes, 2 * n_lanes + np.arange(ngram_dim)])
    units = [student.activation_scales, student.activation_scales, student.ngram_scales]
    head[:, columns] = student.head * np.concatenate(units)

    return Tables(
        rows=rows.reshape(n_tokens + 1, n_taps, LANES),
        block_widths=widths,
        biases=by_block(student.biases),
        ngram_rows=ngram_rows,
        ngram_dim=ngram_dim,
        ngram_bits=student.ngram_bits,
        ngram_orders=student.ngram_orders,
        head=head,
        head_bias=student.head_bias.copy(),
    )


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that start on a cache line or, if there are many, fill whole huge pages.

    NumPy asks Linux for huge pages, but gets none for the ragged ends of an array, and the start
    of a table holds its commonest words.
    """
    size = int(np.prod(shape)) * dtype.itemsize
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE // 2 else 64
    memory = np.zeros(size + 3 * alignment, np.uint8)
    start = alignment + -memory.ctypes.data % alignment
    return memory[start : start + size].view(dtype).reshape(shape)
