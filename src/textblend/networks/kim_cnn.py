"""The sentence classifier of Kim (2014), which runs on the student's lookup tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from textblend.architectures import Sizes
from textblend.networks.cnn import Cnn
from textblend.runtime.quantise import StudentWeights

_MAX_NORM = 3.0


class KimCnn(Cnn):
    """Filters of several widths, ReLU, max pooling, and a linear head of bounded norm."""

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__(sizes, vocabulary, n_classes)
        nn.init.uniform_(self.embedding.weight, -0.25, 0.25)
        self.head = nn.Linear(len(self.bias), n_classes)
        self.max_norm = _MAX_NORM

    @classmethod
    def from_weights(cls, weights: StudentWeights) -> Self:
        n_maxima = sum(map(len, weights.biases))
        network = super().from_weights(replace(weights, head=weights.head[:, :n_maxima]))
        # Calibration may have scaled a saved head past the bound.
        network.max_norm = max(_MAX_NORM, network.head.weight.norm(dim=1).max().item())
        return network

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        sums, inside = self._convolve(token_ids, mask)
        # The bias and ReLU keep the order of values, so they can wait until after pooling.
        maxima = sums.masked_fill(~inside, -torch.inf).max(dim=1).values
        logits: Tensor = self.head(self.dropout((maxima + self.bias).relu()))
        return logits

    @torch.no_grad()
    def constrain(self) -> None:
        self.head.weight.renorm_(2, 0, self.max_norm)

    def weights(self) -> StudentWeights:
        """The runtime pools means too, and this head gives them no weight."""
        weights = super().weights()
        return replace(weights, head=np.hstack([weights.head, np.zeros_like(weights.head)]))
