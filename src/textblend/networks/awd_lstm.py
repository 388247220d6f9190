"""The AWD-LSTM (Merity et al. 2017), with ULMFiT's head and dropouts (Howard and Ruder 2018)."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from textblend.architectures import Sizes
from textblend.networks import Network
from textblend.networks.layers import BatchNorm, last_state, sparse_embedding

State = list[tuple[Tensor, Tensor]]  # each layer's output and cell: (1, batch, hidden_size)

_HEAD_SIZE = 50
_WINDOW = 70  # the tokens that a gradient flows back through


class Encoded(NamedTuple):
    outputs: Tensor  # of the top layer: (batch, time, hidden_size)
    undropped: Tensor  # the same before output dropout
    state: State  # after the last position, even if that is padding


class LockedDropout(nn.Dropout):
    def forward(self, sequence: Tensor) -> Tensor:
        """(batch, time, channels) -> the same. A row loses the same channels at every step."""
        if not self.training:
            return sequence
        return sequence * super().forward(torch.ones_like(sequence[:, :1]))


class AwdEncoder(nn.Module):
    """The LSTMs and their five dropouts. The embedding is the caller's, to tie to a decoder."""

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.embedding_dropout = nn.Dropout(0.05)
        self.input_dropout = LockedDropout(0.4)
        self.weight_dropout = nn.Dropout(0.5)
        self.hidden_dropout = LockedDropout(0.3)
        self.output_dropout = LockedDropout(0.4)

    def set_dropouts(self, shares: Sequence[float]) -> None:
        """Set the rates for the embedding's rows, input, weights, hidden layers and output."""
        dropouts = (module for module in self.children() if isinstance(module, nn.Dropout))
        for dropout, share in zip(dropouts, shares, strict=True):
            dropout.p = share

    def forward(
        self, embedding: nn.Embedding, token_ids: Tensor, state: State | None = None
    ) -> Encoded:
        """token_ids: (batch, time). Pass the `state` of an earlier call to continue from there."""
        sequence = embedding(token_ids)
        if self.training:
            # Dropping rows after the lookup avoids copying the matrix, and keeps gradients sparse.
            scales = self.embedding_dropout(sequence.new_ones(embedding.num_embeddings))
            sequence = sequence * scales[token_ids, None]
        final = []
        for layer, lstm in enumerate(self.layers):
            dropout = self.hidden_dropout if layer else self.input_dropout
            arguments = dropout(sequence), state[layer] if state else None
            if self.training:
                dropped = {"weight_hh_l0": self.weight_dropout(lstm.weight_hh_l0)}
                sequence, last = functional_call(lstm, dropped, arguments)
            else:  # functional_call swaps the module's weights, which other threads would see
                sequence, last = lstm(*arguments)
            final.append(last)
        return Encoded(self.output_dropout(sequence), sequence, final)


class AwdLstm(Network):
    """The encoder's last state, maximum and mean, through two normalised linear layers."""

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__()
        self.embedding = sparse_embedding(len(vocabulary), sizes.embedding_size, bound=0.1)
        self.encoder = self.new_encoder(sizes)
        n_pooled = 3 * sizes.hidden_sizes[-1]
        self.dense = nn.Sequential(
            BatchNorm(n_pooled),
            nn.Dropout(0.4),
            nn.Linear(n_pooled, _HEAD_SIZE),
            nn.ReLU(),
            BatchNorm(_HEAD_SIZE),
            nn.Dropout(0.1),
        )
        self.head = nn.Linear(_HEAD_SIZE, n_classes)

    @classmethod
    def new_encoder(cls, sizes: Sizes) -> AwdEncoder:
        widths = pairwise([sizes.embedding_size, *sizes.hidden_sizes])
        return AwdEncoder(cls.new_layer(*pair, sizes) for pair in widths)

    @staticmethod
    def new_layer(n_inputs: int, n_outputs: int, sizes: Sizes) -> nn.Module:
        return nn.LSTM(n_inputs, n_outputs, batch_first=True)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        if self.training:
            states = self._read_in_windows(token_ids * mask, mask)
        else:
            states = self.encoder(self.embedding, token_ids * mask).outputs
        logits: Tensor = self.head(self.dense(concat_pool(states, mask)))
        return logits

    def _read_in_windows(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """Backpropagation through time for classification (BPT3C, in the ULMFiT paper).

        The state passes from one window of tokens to the next, but no gradient does. A row that has
        ended is left out of later windows, so padding costs little.
        """
        order = mask.sum(dim=1).argsort(descending=True, stable=True)
        windows: list[Tensor] = []
        state: State = []
        for ids in token_ids[order].split(_WINDOW, dim=1):
            n_rows = max(int(mask[:, _WINDOW * len(windows)].sum()), 1)
            state = [(h[:, :n_rows].detach(), c[:, :n_rows].detach()) for h, c in state]
            outputs, _, state = self.encoder(self.embedding, ids[:n_rows], state)
            windows.append(functional.pad(outputs, (0, 0, 0, 0, 0, len(mask) - n_rows)))
        return torch.cat(windows, dim=1).index_select(0, order.argsort())


def concat_pool(states: Tensor, mask: Tensor) -> Tensor:
    """(batch, time, channels) -> (batch, 3 * channels): last, max and mean. Zero if empty."""
    maxima = states.masked_fill(~mask[..., None], -torch.inf).max(dim=1).values
    means = (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)
    return torch.cat([last_state(states, mask), maxima.where(mask[:, :1], 0), means], dim=1)
