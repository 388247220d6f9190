"""The hash of the student's n-gram term. It is part of the model format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

NGRAM_ORDERS = (1, 2, 3)
NGRAM_DIMS = (1, 2, 4, 8, 16)
_MULTIPLIERS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D)


def ngram_buckets(
    ids: NDArray[np.integer[Any]],
    offsets: NDArray[np.integer[Any]],
    orders: Sequence[int],
    bits: int,
) -> NDArray[np.int32]:
    """The table row of each n-gram that ends at each token: (n_tokens, n_orders).

    Text i is `ids[offsets[i]:offsets[i + 1]]`; no n-gram reaches into the text before it.
    """
    buckets = np.empty((len(ids), len(orders)), np.int32)
    starts = offsets[offsets < len(ids)]
    earlier = ids.astype(np.uint32) + np.uint32(1)
    hashes = np.zeros(len(ids), np.uint32)
    for order, multiplier in enumerate(_MULTIPLIERS[: max(orders, default=0)], start=1):
        hashes += earlier * np.uint32(multiplier)
        if order in orders:
            buckets[:, orders.index(order)] = hashes >> np.uint32(32 - bits)
        earlier = np.roll(earlier, 1)
        earlier[starts] = 1
    return buckets
