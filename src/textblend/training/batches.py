"""Grouping token sequences of like length into padded batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

Rows = npt.NDArray[np.int64]
TokenIds = npt.NDArray[np.int32] | list[int]

_BATCHES_PER_POOL = 40
_COARSE_BITS = 4  # eight widths to each doubling
_SCORING_TOKENS = 3072  # a batch of this size keeps a small transformer's activations in cache


@dataclass(frozen=True)
class Batch:
    rows: Rows  # (batch,): which examples these are
    token_ids: Tensor  # (batch, time), int64, padded at the end
    mask: Tensor  # (batch, time), true on real tokens

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Batch":
        return Batch(self.rows[part], self.token_ids[part], self.mask[part])

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.rows, self.token_ids.to(device), self.mask.to(device))


def pad(rows: Rows, sequences: Sequence[TokenIds], *, coarse: bool = False) -> Batch:
    """The padding id is 0 for every tokeniser: networks must rely on the mask alone."""
    lengths = np.array([len(sequence) for sequence in sequences])
    width = max(int(lengths.max()), 1)
    if coarse:
        width += -width % (1 << max(width.bit_length() - _COARSE_BITS, 0))
    mask = np.arange(width) < lengths[:, None]
    token_ids = np.zeros(mask.shape, dtype=np.int64)
    token_ids[mask] = np.concatenate(sequences)
    return Batch(rows, torch.from_numpy(token_ids), torch.from_numpy(mask))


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


def scoring_batches(sequences: Sequence[TokenIds], min_length: int = 1) -> Iterator[Batch]:
    """Every sequence once, longest first. `min_length` is what the network pads a row to."""
    order = np.argsort([-len(sequence) for sequence in sequences], kind="stable")
    start = 0
    while start < len(order):
        size = max(_SCORING_TOKENS // max(len(sequences[order[start]]), min_length, 1), 1)
        rows = order[start : start + size]
        yield pad(rows, [sequences[i] for i in rows])
        start += size


def head_and_tail(token_ids: TokenIds, max_tokens: int) -> TokenIds:
    """Cut the middle out of a long text: openings and endings say most (Sun et al. 2019)."""
    if len(token_ids) <= max_tokens:
        return token_ids
    half = max_tokens // 2
    return np.concatenate([token_ids[:half], token_ids[half - max_tokens :]], dtype=np.int32)
