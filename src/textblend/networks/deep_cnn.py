"""Stacked convolutions that all feed the head, after BlendCNN (Chia et al. 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from textblend.architectures import Sizes
from textblend.networks import Network
from textblend.networks.layers import Convolution, embed, sparse_embedding


class DeepCnn(Network):
    """Residual convolutions, the max and mean of every layer, and a linear head."""

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__()
        self.embedding = sparse_embedding(len(vocabulary), sizes.embedding_size)
        self.convolutions = nn.ModuleList(
            Convolution(
                sizes.n_filters if layer else sizes.embedding_size,
                sizes.n_filters,
                sizes.widths[layer % len(sizes.widths)],
                padding="same",
            )
            for layer in range(sizes.n_layers)
        )
        self.dropout = nn.Dropout(0.5)
        self.head = nn.Linear(2 * sizes.n_layers * sizes.n_filters, n_classes)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        states = embed(self.embedding, token_ids, mask)
        real = mask[..., None].to(states.dtype)
        lengths = mask.sum(dim=1, keepdim=True).clamp(min=1)
        pooled = []
        for layer, convolution in enumerate(self.convolutions):
            activations = convolution(states).relu() * real
            states = states + activations if layer else activations
            # No state is negative, so the zeros of padding never raise a maximum.
            pooled += [states.max(dim=1).values, states.sum(dim=1) / lengths]
        logits: Tensor = self.head(self.dropout(torch.cat(pooled, dim=1)))
        return logits
