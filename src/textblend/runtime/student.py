"""What a table student's file holds, and the checks it passes before anything runs it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.checks import TensorReader, pack_vocabulary, require
from textblend.runtime.container import Metadata, Tensors
from textblend.runtime.ngrams import NGRAM_DIMS, NGRAM_ORDERS
from textblend.text.tokeniser import Tokeniser

MAX_WIDTH = 8
MAX_DIM = 1024  # so that a product of int8 vectors is exact in float32
MAX_BIAS = 1024  # in table units, so that an activation fits int16 with room to be summed

Int8 = NDArray[np.int8]
Float32 = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True, eq=False)
class Student:
    """A quantised CNN. Arrays with one entry per filter list the groups in order."""

    tokeniser: Tokeniser
    embeddings: Int8  # (n_tokens, dim)
    embedding_scales: Float32  # (n_tokens,)
    filters: list[Int8]  # per group: (n_filters in it, width, dim)
    table_scales: Float32  # (n_filters,): from a scaled dot product to a table entry
    biases: NDArray[np.int16]  # (n_filters,), in table units
    activation_scales: Float32  # (n_filters,): the value of one table unit
    ngram_table: Int8  # (2**bits, ngram_dim); (0, 0) without the n-gram term
    ngram_scales: Float32  # (ngram_dim,)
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
        if self.ngram_orders:
            tensors |= {"ngram_table": self.ngram_table, "ngram_scales": self.ngram_scales}
        return settings, tensors

    @classmethod
    def from_file(cls, settings: Any, tensors: Tensors, *, n_labels: int) -> Self:
        """The inverse of `to_file`, trusting nothing."""
        require(isinstance(settings, dict), "its settings are missing")
        widths, orders = settings.get("widths"), settings.get("ngram_orders")
        require(
            _integers_among(widths, range(1, MAX_WIDTH + 1)) and len(widths) > 0,
            f"filter widths must be from 1 to {MAX_WIDTH}",
        )
        require(
            _integers_among(orders, NGRAM_ORDERS) and orders == sorted(set(orders)),
            f"n-gram orders must be distinct, ascending and among {NGRAM_ORDERS}",
        )
        reader = TensorReader(tensors)
        take, tokeniser = reader.take, reader.vocabulary(Tokeniser)
        embeddings = take("embeddings", np.int8, len(tokeniser.vocabulary), None)
        dim = embeddings.shape[1]
        require(dim <= MAX_DIM, f"embeddings may have at most {MAX_DIM} dimensions")
        filters = [take(f"filters.{g}", np.int8, None, w, dim) for g, w in enumerate(widths)]
        n_filters = sum(map(len, filters))
        biases = take("biases", np.int16, n_filters)
        require(-MAX_BIAS <= biases.min() <= biases.max() <= MAX_BIAS, "a bias is out of range")

        ngram_table: Int8 = np.zeros((0, 0), np.int8)
        ngram_scales: Float32 = np.zeros(0, np.float32)
        if orders:
            ngram_table = take("ngram_table", np.int8, None, None)
            n_buckets, ngram_dim = ngram_table.shape
            require(
                n_buckets.bit_count() == 1 and 2 <= n_buckets <= 2**26 and ngram_dim in NGRAM_DIMS,
                f"the n-gram table must have 2**1 to 2**26 rows, of a length among {NGRAM_DIMS}",
            )
            ngram_scales = take("ngram_scales", np.float32, ngram_dim)

        student = cls(
            tokeniser=tokeniser,
            embeddings=embeddings,
            embedding_scales=take("embedding_scales", np.float32, len(embeddings)),
            filters=filters,
            table_scales=take("table_scales", np.float32, n_filters),
            biases=biases,
            activation_scales=take("activation_scales", np.float32, n_filters),
            ngram_table=ngram_table,
            ngram_scales=ngram_scales,
            ngram_orders=tuple(orders),
            head=take("head", np.float32, n_labels, 2 * n_filters + len(ngram_scales)),
            head_bias=take("head_bias", np.float32, n_labels),
        )
        reader.finish()
        return student


def _integers_among(values: Any, allowed: range | tuple[int, ...]) -> bool:
    return isinstance(values, list) and all(type(v) is int and v in allowed for v in values)
