"""Cutting a stream of tokens into windows of varying length (Merity et al. 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

_SHORT_SHARE = 0.05  # of the windows, which are drawn around half the length
_SPREAD, _MIN_LENGTH = 5, 5


@dataclass(frozen=True)
class Window:
    token_ids: Tensor  # (batch, time + 1). Each row goes on from that of the window before
    epochs: float  # that came before it. A whole number means that the rows start afresh

    def __len__(self) -> int:
        return len(self.token_ids)

    def __getitem__(self, rows: slice) -> "Window":
        return Window(self.token_ids[rows], self.epochs)

    @property
    def length(self) -> int:
        return self.token_ids.shape[1] - 1


class Windows:
    """A short stream gets fewer rows than `batch_size`, so that each has a whole window."""

    def __init__(self, stream: Tensor, *, batch_size: int, bptt: int) -> None:
        n_rows = max(min(batch_size, (len(stream) - 1) // bptt), 1)
        self._length, self._bptt = (len(stream) - 1) // n_rows, bptt
        self._rows = stream.unfold(0, self._length + 1, self._length)[:n_rows]

    @property
    def per_epoch(self) -> int:
        """About how many there are."""
        return round(self._length / ((1 - _SHORT_SHARE / 2) * self._bptt - 0.5) + 0.5)

    def draw(self, seed: int) -> Iterator[Window]:
        """Epochs without end."""
        rng, position = np.random.default_rng(seed), 0
        while True:
            start = position % self._length
            centre = self._bptt / 2 if rng.random() < _SHORT_SHARE else self._bptt
            length = max(int(rng.normal(centre, _SPREAD)), _MIN_LENGTH)
            window = Window(self._rows[:, start : start + length + 1], position / self._length)
            position += window.length
            yield window
