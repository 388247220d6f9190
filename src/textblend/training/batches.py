"""Shuffle training examples into padded batches of similar length."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from textblend.networks.batches import Batch, Rows, TokenIds, pad

_BATCHES_PER_POOL = 40  # a pool is the rows that are encoded and sorted by length together


def draw_rows(draws: npt.NDArray[np.floating[Any]], rng: np.random.Generator) -> Rows:
    """The row indices, each repeated as often as `draws` says, rounded up or down at random."""
    return np.arange(len(draws)).repeat((draws + rng.random(len(draws))).astype(np.int64))


def training_batches(
    n_rows: int,
    encode: Callable[[Rows], Sequence[TokenIds]],
    *,
    batch_size: int,
    seed: int,
    max_tokens: int = 32_768,
    draws: npt.NDArray[np.floating[Any]] | None = None,
    coarse: bool = False,
    by_length: bool = True,
) -> Iterator[Batch]:
    """Yield batches for ever, shuffled anew in each epoch. Rows are encoded when they are needed.

    `draws` is how often each row comes in an epoch, on average. The default is once.

    A batch of long texts is split until it has about `max_tokens` at most, to bound memory.

    `coarse` pads to one of a few widths. In bfloat16, torch builds and keeps a kernel for every
    shape that it meets, which over many steps takes gigabytes.

    `by_length` puts rows of similar length in one batch. Turn it off for a network with batch
    normalisation, which would learn to rely on statistics that depend on the length.
    """
    rng = np.random.default_rng(seed)
    while True:
        rows = np.arange(n_rows) if draws is None else draw_rows(draws, rng)
        n_pools = -(-len(rows) // (batch_size * _BATCHES_PER_POOL))
        for pool in np.array_split(rng.permutation(rows), n_pools):
            sequences = encode(pool)
            lengths = np.array([len(sequence) for sequence in sequences])
            order = lengths.argsort(kind="stable") if by_length else np.arange(len(pool))
            # An even split leaves no last batch of a row or two.
            groups = []
            for group in np.array_split(order, -(-len(pool) // batch_size)):
                n_parts = -(-len(group) * int(lengths[group].max()) // max_tokens)
                groups += np.array_split(group, min(max(n_parts, 1), len(group)))
            for index in rng.permutation(len(groups)):
                yield pad(pool[groups[index]], [sequences[i] for i in groups[index]], coarse=coarse)
