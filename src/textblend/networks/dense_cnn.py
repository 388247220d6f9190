"""The densely connected CNN with multi-scale attention of Wang, Huang and Deng (2018)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from textblend.architectures import Sizes
from textblend.networks import Network
from textblend.networks.layers import (
    BatchNorm,
    Convolution,
    as_image,
    as_sequence,
    embed,
    sparse_embedding,
    to_length,
)

_N_POINTWISE = 3  # layers of width 1, before those of width 3
_N_GROUPED = 2
_ATTENTION_SIZES = (64, 32)
_DROPOUT = 0.7


class PositionLinear(nn.Module):
    """A linear layer with its own weights at each position."""

    def __init__(self, n_positions: int, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        # Small enough for attention to start nearly even, though its inputs are large sums.
        self.weight = nn.Parameter(torch.empty(n_positions, n_inputs, n_outputs).normal_(std=0.05))
        self.bias = nn.Parameter(torch.zeros(n_positions, n_outputs))

    def forward(self, sequence: Tensor) -> Tensor:
        """(batch, n_positions, n_inputs) -> (batch, n_positions, n_outputs)."""
        return torch.bmm(sequence.transpose(0, 1), self.weight).transpose(0, 1) + self.bias


class DenseCnn(Network):
    """Every convolution's output is a scale, and attention mixes the scales at each position.

    As in the authors' released model, neither the attention nor the dense layers have activations.
    """

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__()
        self.max_length, self.n_filters = sizes.max_length, sizes.n_filters
        n_filters, n_scales = sizes.n_filters, _N_POINTWISE + sizes.n_layers
        n_channels = n_scales * n_filters
        n_positions = max(sizes.max_length >> (sizes.n_layers - 1), 1)

        self.embedding = sparse_embedding(len(vocabulary), sizes.embedding_size)
        self.pointwise = nn.ModuleList(
            nn.Linear(n_filters if layer else sizes.embedding_size, n_filters, bias=False)
            for layer in range(_N_POINTWISE)
        )
        self.pointwise_norms = nn.ModuleList(BatchNorm(n_filters) for _ in range(_N_POINTWISE))
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        for layer in range(sizes.n_layers):
            n_earlier = (_N_POINTWISE + layer) * n_filters
            n_inputs = n_earlier if layer else n_filters
            self.convolutions.append(
                Convolution(n_inputs, n_filters, 3, padding="same", bias=False)
            )
            self.norms.append(BatchNorm(n_earlier + n_filters))
        self.grouped = nn.Sequential()
        for _ in range(_N_GROUPED):
            grouped = Convolution(n_channels, n_channels, 1, groups=n_scales, bias=False)
            self.grouped.extend([grouped, BatchNorm(n_channels), nn.ReLU()])
        shapes = pairwise([n_scales, *_ATTENTION_SIZES, n_scales])
        self.attention = nn.Sequential(*(PositionLinear(n_positions, *shape) for shape in shapes))
        self.dense = nn.Sequential(nn.Dropout(_DROPOUT))
        for shape in pairwise([n_positions * n_filters, *sizes.hidden_sizes]):
            self.dense.extend([nn.Linear(*shape), nn.Dropout(_DROPOUT)])
        self.head = nn.Linear(sizes.hidden_sizes[-1], n_classes)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        token_ids, mask = to_length(token_ids, self.max_length), to_length(mask, self.max_length)
        states, earlier = embed(self.embedding, token_ids, mask), []
        for linear, norm in zip(self.pointwise, self.pointwise_norms, strict=True):
            earlier.append(linear(states))
            states = norm(earlier[-1]).relu()
        for layer, (convolution, norm) in enumerate(
            zip(self.convolutions, self.norms, strict=True)
        ):
            if layer:
                states = halve(states)
                earlier = [states]
            states = norm(torch.cat([*earlier, convolution(states)], dim=2)).relu()
        # (batch, position, scale, filter)
        scales = self.grouped(states).unflatten(2, (-1, self.n_filters))
        shares = self.attention(scales.sum(dim=3)).softmax(dim=2)
        mixed = (scales * shares[..., None]).sum(dim=2)
        logits: Tensor = self.head(self.dense(mixed.flatten(1)))
        return logits


def halve(sequence: Tensor) -> Tensor:
    """Caffe's average pooling, whose last window may be short: time -> max(time // 2, 1)."""
    width = min(int(sequence.shape[1]), 3)  # ONNX needs a constant, not a traced size
    return as_sequence(
        functional.avg_pool2d(as_image(sequence), (1, width), (1, 2), ceil_mode=True)
    )
