"""Padded batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

Rows = npt.NDArray[np.int64]
TokenIds = npt.NDArray[np.int32] | list[int]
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


@torch.no_grad()
def run_in_batches(
    forward: Callable[[Tensor, Tensor], Tensor],
    sequences: Sequence[TokenIds],
    device: torch.device,
    *,
    min_length: int = 1,
) -> Tensor:
    """`forward` of each sequence, in order: (n_sequences, n_outputs), float32, on the CPU."""
    rows, outputs = [], []
    for batch in scoring_batches(sequences, min_length):
        rows.append(batch.rows)
        outputs.append(forward(batch.token_ids.to(device), batch.mask.to(device)).float().cpu())
    return torch.cat(outputs)[np.concatenate(rows).argsort()]


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")
