"""A quantised CNN as its file stores it, and the lookup tables that are built from it on loading.

A filter has one weight vector, a tap, for each position in its window. The product of a tap and a
token's embedding depends on nothing else, so all such products are computed in advance. A
convolution is then a sum of table rows. docs/model-file.md gives the arithmetic.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from textblend.runtime.container import (
    Float32,
    Int8,
    Metadata,
    TensorReader,
    Tensors,
    pack_vocabulary,
    parse,
    require,
)
from textblend.runtime.model_file import ModelFile
from textblend.text.tokeniser import Tokeniser

LANES = 64  # filters in a block: one tap of a block is one cache line
NGRAM_LANES = 16  # a narrower n-gram term is padded to this many features
MAX_TABLE_BYTES = 2**31 - 1
_CHUNK_ENTRIES = 2**18  # products computed at once, to bound memory
_HUGE_PAGE = 2**21

NGRAM_ORDERS = (1, 2, 3)
NGRAM_DIMS = (1, 2, 4, 8, 16)  # the sizes that the n-gram term may have without a token table
MAX_LINEAR_DIM = 256
LINEAR_DIMS = (1, 2, 4, 8, *range(NGRAM_LANES, MAX_LINEAR_DIM + 1, NGRAM_LANES))  # and with one
TOKEN_TABLE_VERSION = 2  # the first format in which a student may have a token table
NGRAM_MULTIPLIERS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D)  # of the n-gram hash, one for each token

MAX_WIDTH = 8
MAX_DIM = 1024  # so that a product of int8 vectors is exact in float32
MAX_BIAS = 1024  # in table units, so that an activation fits int16 with room to be summed


def linear_dim(n_columns: int) -> int:
    """The smallest width of a token table that holds `n_columns`, or the largest if none does."""
    return next((dim for dim in LINEAR_DIMS if dim >= n_columns), MAX_LINEAR_DIM)


class _StudentSettings(Struct):
    widths: Annotated[list[Annotated[int, Meta(ge=1, le=MAX_WIDTH)]], Meta(min_length=1)]
    ngram_orders: list[int]

    def __post_init__(self) -> None:
        if self.ngram_orders != [order for order in NGRAM_ORDERS if order in self.ngram_orders]:
            raise ValueError(f"n-gram orders must be distinct, ascending and among {NGRAM_ORDERS}")


@dataclass(frozen=True, kw_only=True, eq=False)
class Student:
    """The weights of a quantised CNN.

    Filters of the same width form a group. Arrays with one entry for each filter list the groups in
    order.

    The n-gram term is a linear model beside the filters. It sums rows of `ngram_table`, which are
    found by hashing n-grams, and rows of `token_table`, which has one for each token.
    """

    tokeniser: Tokeniser
    embeddings: Int8  # (n_tokens, dim)
    embedding_scales: Float32  # (n_tokens,)
    filters: list[Int8]  # per group: (n_filters in it, width, dim)
    table_scales: Float32  # (n_filters,): from a scaled dot product to a table entry
    biases: NDArray[np.int16]  # (n_filters,), in table units
    activation_scales: Float32  # (n_filters,): the value of one table unit
    token_table: Int8 | None  # (n_tokens, ngram_dim); it replaces the hashed n-grams of order 1
    ngram_table: Int8  # (2**bits, ngram_dim); it has no rows if `ngram_orders` is empty
    ngram_scales: Float32  # (ngram_dim,), for both tables; empty without the n-gram term
    ngram_orders: tuple[int, ...]
    head: Float32  # (n_labels, 2 * n_filters + ngram_dim)
    head_bias: Float32  # (n_labels,)

    @property
    def widths(self) -> list[int]:
        return [group.shape[1] for group in self.filters]

    @property
    def ngram_bits(self) -> int:
        return max(len(self.ngram_table).bit_length() - 1, 0)

    def to_file(self) -> tuple[Metadata, Tensors]:
        """The student's settings and tensors, as the container stores them."""
        settings = {"widths": self.widths, "ngram_orders": list(self.ngram_orders)}
        tensors: Tensors = {
            "vocabulary": pack_vocabulary(self.tokeniser.vocabulary),
            "embeddings": self.embeddings,
            "embedding_scales": self.embedding_scales,
            **{f"filters.{index}": group for index, group in enumerate(self.filters)},
            "table_scales": self.table_scales,
            "biases": self.biases,
            "activation_scales": self.activation_scales,
            "head": self.head,
            "head_bias": self.head_bias,
        }
        if self.token_table is not None:
            tensors["token_table"] = self.token_table
        if self.ngram_orders:
            tensors["ngram_table"] = self.ngram_table
        if len(self.ngram_scales):
            tensors["ngram_scales"] = self.ngram_scales
        return settings, tensors

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """The inverse of `to_file`. It checks every type, shape and range."""
        settings = parse(file.settings("student"), _StudentSettings, "student")
        widths, orders, n_labels = settings.widths, settings.ngram_orders, len(file.labels)
        reader = TensorReader(file.tensors)
        take, tokeniser = reader.take, reader.vocabulary(Tokeniser)
        embeddings = take("embeddings", np.int8, len(tokeniser.vocabulary), None)
        dim = embeddings.shape[1]
        require(dim <= MAX_DIM, f"embeddings may have at most {MAX_DIM} dimensions")
        filters = [take(f"filters.{g}", np.int8, None, w, dim) for g, w in enumerate(widths)]
        n_filters = sum(map(len, filters))
        biases = take("biases", np.int16, n_filters)
        require(-MAX_BIAS <= biases.min() <= biases.max() <= MAX_BIAS, "a bias is out of range")

        token_table = None
        if "token_table" in file.tensors:
            require(file.version >= TOKEN_TABLE_VERSION, "format 1 has no token table")
            token_table = take("token_table", np.int8, len(embeddings), None)
        ngram_table, ngram_scales = _read_ngrams(reader, orders, token_table)

        student = cls(
            tokeniser=tokeniser,
            embeddings=embeddings,
            embedding_scales=take("embedding_scales", np.float32, len(embeddings)),
            filters=filters,
            table_scales=take("table_scales", np.float32, n_filters),
            biases=biases,
            activation_scales=take("activation_scales", np.float32, n_filters),
            token_table=token_table,
            ngram_table=ngram_table,
            ngram_scales=ngram_scales,
            ngram_orders=tuple(orders),
            head=take("head", np.float32, n_labels, 2 * n_filters + len(ngram_scales)),
            head_bias=take("head_bias", np.float32, n_labels),
        )
        reader.finish()
        return student


def _read_ngrams(
    reader: TensorReader, orders: list[int], token_table: Int8 | None
) -> tuple[Int8, Float32]:
    """The hashed table and the scales of the n-gram term, checked against any token table."""
    table: Int8 = np.zeros((0, 0), np.int8)
    if token_table is not None:
        dim = token_table.shape[1]
        require(
            dim in LINEAR_DIMS,
            "the token table must have 1, 2, 4 or 8 columns, or a multiple of 16 up to "
            f"{MAX_LINEAR_DIM}",
        )
        require(1 not in orders, "a model with a token table cannot also hash n-grams of order 1")
        if orders:
            table = reader.take("ngram_table", np.int8, None, dim)
    elif orders:
        table = reader.take("ngram_table", np.int8, None, None)
        dim = table.shape[1]
        require(dim in NGRAM_DIMS, f"the n-gram table's rows must have a length among {NGRAM_DIMS}")
    else:
        return table, np.zeros(0, np.float32)
    require(
        not orders or (len(table).bit_count() == 1 and 2 <= len(table) <= 2**26),
        "the n-gram table's number of rows must be a power of two, from 2 to 2**26",
    )
    return table, reader.take("ngram_scales", np.float32, dim)


@dataclass(frozen=True, kw_only=True, eq=False)
class Tables:
    """A student laid out for the kernels.

    Each group of filters is cut into blocks of LANES filters, and its last block is padded with
    zeros.
    """

    rows: Int8  # (n_tokens + 1, n_taps, LANES), block after block; the last row is all zeros
    block_widths: NDArray[np.int32]  # (n_blocks,), summing to n_taps
    biases: NDArray[np.int16]  # (n_blocks, LANES)
    ngram_rows: Int8  # the n-gram table, flat, then NGRAM_LANES zeros that a kernel may read
    token_rows: Int8  # the token table, laid out in the same way; only the zeros if there is none
    ngram_dim: int
    ngram_bits: int
    ngram_orders: tuple[int, ...]
    head: Float32  # (n_labels, 2 * n_blocks * LANES + ngram_lanes), the scales multiplied in
    head_bias: Float32  # (n_labels,)

    @property
    def ngram_lanes(self) -> int:
        """The number of the head's columns that belong to the n-gram term, with their padding."""
        return max(self.ngram_dim, NGRAM_LANES)

    @property
    def has_token_rows(self) -> bool:
        return len(self.token_rows) > NGRAM_LANES

    def unpadded(self, rows: Int8) -> Int8:
        """`ngram_rows` or `token_rows` as a table: (n_rows, ngram_dim)."""
        return rows[:-NGRAM_LANES].reshape(-1, self.ngram_dim)


def build_tables(student: Student) -> Tables:
    """Compute a student's tables. They are identical on every machine."""
    blocks = [
        group[start : start + LANES]
        for group in student.filters
        for start in range(0, len(group), LANES)
    ]
    widths = np.array([block.shape[1] for block in blocks], np.int32)
    n_tokens, n_taps, n_lanes = len(student.embeddings), int(widths.sum()), len(blocks) * LANES
    ngram_dim, dim = len(student.ngram_scales), student.embeddings.shape[1]
    n_features = 2 * n_lanes + max(ngram_dim, NGRAM_LANES)
    # The float32 taps and head count too: padding to whole blocks can make a small file huge.
    n_bytes = (n_tokens + 1 + 4 * dim) * n_taps * LANES + 4 * len(student.head) * n_features
    if student.token_table is not None:  # without one, the n-gram table is at most 1 GB
        n_bytes += student.token_table.size + student.ngram_table.size + 2 * NGRAM_LANES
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

    head = aligned_zeros((len(student.head), n_features), np.dtype(np.float32))
    columns = np.concatenate([lanes, n_lanes + lanes, 2 * n_lanes + np.arange(ngram_dim)])
    units = [student.activation_scales, student.activation_scales, student.ngram_scales]
    head[:, columns] = student.head * np.concatenate(units)

    return Tables(
        rows=rows.reshape(n_tokens + 1, n_taps, LANES),
        block_widths=widths,
        biases=by_block(student.biases),
        ngram_rows=_padded(student.ngram_table),
        token_rows=_padded(student.token_table),
        ngram_dim=ngram_dim,
        ngram_bits=student.ngram_bits,
        ngram_orders=student.ngram_orders,
        head=head,
        head_bias=student.head_bias.copy(),
    )


def _padded(table: Int8 | None) -> Int8:
    """A table of the n-gram term, flat, followed by NGRAM_LANES zeros."""
    entries = np.zeros(0, np.int8) if table is None else table.ravel()
    rows: Int8 = aligned_zeros((len(entries) + NGRAM_LANES,), np.dtype(np.int8))
    rows[:-NGRAM_LANES] = entries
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


def ngram_buckets(
    ids: NDArray[np.integer[Any]],
    offsets: NDArray[np.integer[Any]],
    orders: Sequence[int],
    bits: int,
) -> NDArray[np.int32]:
    """The row of the n-gram table for each n-gram that ends at each token: (n_tokens, n_orders).

    Text i is `ids[offsets[i]:offsets[i + 1]]`, and no n-gram reaches into the text before it. This
    hash is part of the file format.
    """
    buckets = np.empty((len(ids), len(orders)), np.int32)
    starts = offsets[offsets < len(ids)]
    earlier = ids.astype(np.uint32) + np.uint32(1)
    hashes = np.zeros(len(ids), np.uint32)
    for order, multiplier in enumerate(NGRAM_MULTIPLIERS[: max(orders, default=0)], start=1):
        hashes += earlier * np.uint32(multiplier)
        if order in orders:
            buckets[:, orders.index(order)] = hashes >> np.uint32(32 - bits)
        earlier = np.roll(earlier, 1)
        earlier[starts] = 1
    return buckets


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
