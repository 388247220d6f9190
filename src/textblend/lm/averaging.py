"""NT-ASGD (Merity et al. 2017): once validation stalls, the result is the mean of later weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from textblend.training.checkpoints import State

_PATIENCE = 5


class Averaging:
    """With `at_once`, the mean starts with the first step, and a stall ends training."""

    def __init__(self, network: nn.Module, *, at_once: bool = False) -> None:
        self._weights = list(network.parameters())  # not their tensors, which cuDNN replaces
        self._at_once = self._is_on = at_once
        self._means: list[Tensor] = []
        self._n_averaged = 0
        self._scores: list[float] = []

    @torch.no_grad()
    def update(self) -> None:
        if not self._is_on:
            return
        self._means = self._means or [torch.zeros_like(weight) for weight in self._weights]
        self._n_averaged += 1
        for mean, weight in zip(self._means, self._weights, strict=True):
            mean.lerp_(weight, 1 / self._n_averaged)

    def has_converged(self, score: float) -> bool:
        has_stalled = score < max(self._scores[:-_PATIENCE], default=score)
        self._scores.append(score)
        self._is_on |= has_stalled
        return has_stalled and self._at_once

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within this, the network has the mean for its weights, if there is one yet."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for mean, weight in zip(self._means, self._weights, strict=False):
            held = weight.clone()
            weight.copy_(mean)
            mean.copy_(held)

    def state(self) -> State:
        return {"means": self._means, "counts": [self._is_on, self._n_averaged, self._scores]}

    def load(self, state: State) -> None:
        self._means = [mean.to(self._weights[0].device) for mean in state["means"]]
        self._is_on, self._n_averaged, self._scores = state["counts"]
