"""The very deep convolutional network over characters of Conneau et al. (2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from textblend.architectures import Sizes
from textblend.networks import Network
from textblend.networks.layers import (
    BatchNorm,
    Convolution,
    centre_weights,
    dense_layers,
    embed,
    equalise_positions,
    max_pool,
    to_length,
)

# For each depth, the number of blocks in each of the four stages.
_BLOCKS = {9: (1, 1, 1, 1), 17: (2, 2, 2, 2), 29: (5, 5, 2, 2), 49: (8, 8, 5, 3)}
_K = 8  # the values that k-max pooling keeps of each channel
# The paper has no dropout, but its smallest data set has 120,000 texts. Fewer are learnt by heart.
_CHARACTER_DROPOUT, _CHANNEL_DROPOUT = 0.06, 0.3


class Block(nn.Module):
    """Two normalised convolutions, and a shortcut that joins them before the second ReLU."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Convolution(n_inputs, n_outputs, 3, padding="same", bias=False),
            BatchNorm(n_outputs),
            nn.ReLU(),
            Convolution(n_outputs, n_outputs, 3, padding="same", bias=False),
            BatchNorm(n_outputs),
        )
        is_same = n_inputs == n_outputs
        self.shortcut = nn.Identity() if is_same else nn.Linear(n_inputs, n_outputs, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        """(batch, time, n_inputs) -> (batch, time, n_outputs)."""
        return torch.relu(self.layers(states) + self.shortcut(states))


class Vdcnn(Network):
    """Four stages of blocks, each half as long and twice as wide, k-max pooling, dense layers."""

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__()
        self.max_length = sizes.max_length
        self.embedding = nn.Embedding(len(vocabulary), sizes.embedding_size)
        self.character_dropout = nn.Dropout(_CHARACTER_DROPOUT)
        self.first = Convolution(sizes.embedding_size, sizes.n_filters, 3, padding="same")
        self.stages = nn.ModuleList()
        n_channels = sizes.n_filters
        for stage, n_blocks in enumerate(_BLOCKS[sizes.n_layers]):
            n_inputs, n_channels = n_channels, sizes.n_filters << stage
            blocks = (Block(n_channels if i else n_inputs, n_channels) for i in range(n_blocks))
            self.stages.append(nn.Sequential(*blocks))
        for layer in (self.first, *self.stages.modules()):
            if isinstance(layer, nn.Conv1d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.channel_dropout = nn.Dropout(_CHANNEL_DROPOUT)
        self.dense = dense_layers([_K * n_channels, *sizes.hidden_sizes])
        self.head = nn.Linear(sizes.hidden_sizes[-1], n_classes)
        equalise_positions(self.dense.get_parameter("0.weight"), _K)
        self.constrain()

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real characters.

        Returns logits: (batch, n_classes).
        """
        token_ids, mask = to_length(token_ids, self.max_length), to_length(mask, self.max_length)
        states = embed(self.embedding, token_ids, mask)
        if self.training:
            states = states * self.character_dropout(torch.ones_like(states[:, :, :1]))
        states = self.first(states)
        for stage, blocks in enumerate(self.stages):
            states = blocks(max_pool(states, 3, stride=2, padding=1) if stage else states)
        pooled = k_max(states, _K)
        if self.training:  # a channel's values are alike, so dropping only some would hide little
            pooled = pooled * self.channel_dropout(torch.ones_like(pooled[:, :1]))
        logits: Tensor = self.head(self.dense(pooled.flatten(1)))
        return logits

    def constrain(self) -> None:
        centre_weights(self.dense)


def k_max(states: Tensor, k: int) -> Tensor:
    """Each channel's largest values, in order: (batch, time, channels) -> (batch, k, channels)."""
    # ReLU leaves many ties, which topk settles differently on each device. A tiny penalty that
    # grows with the position settles them for the earliest.
    values = states.detach().cpu() if states.is_mps else states.detach()  # mps has no float64
    penalty = torch.arange(states.shape[1], dtype=torch.float64, device=values.device) * 2.0**-40
    positions = (values - penalty[:, None]).topk(k, dim=1, sorted=False).indices
    # The same as `gather`, whose ONNX operator is missing from reduced builds of ONNX Runtime.
    n_rows, n_positions, n_channels = states.shape
    rows = torch.arange(n_rows, device=states.device)[:, None, None]
    places = (rows * n_positions + positions.sort(dim=1).values.to(states.device)) * n_channels
    places = places + torch.arange(n_channels, device=states.device)
    return states.flatten().index_select(0, places.flatten()).view(places.shape)
