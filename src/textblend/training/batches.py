"""Grouping token sequences of like length into padded batches."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from textblend.networks.batches import Batch, Rows, TokenIds, pad

_BATCHES_PER_POOL = 40


def draw_rows(draws: npt.NDArray[np.floating[Any]], rng: np.random.Generator) -> Rows:
    """Each row as many times as `draws` says, rounded up or down at random."""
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
    """Shuffled epochs without end. Rows are encoded a pool at a time, when they are needed.

    `draws` is how often, on average, each row comes in an epoch, if not once.
    To bound memory, a batch of long texts is split until it has about `max_tokens` at most.
    `coarse` pads to one of a few widths, which may pass the longest text by an eighth. In bfloat16
    torch builds and keeps a kernel for every shape, which over many steps takes gigabytes.
    Rows of like length share a batch, unless `by_length` is off. Batch normalisation needs that:
    it would learn to rely on statistics that differ with the length.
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
