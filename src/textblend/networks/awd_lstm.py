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
from textblend.networks.layers import BatchNorm, LstmLayer, last_state, sparse_embedding

State = list[tuple[Tensor, Tensor]]  # each layer's output and cell: (1, batch, hidden_size)

DROPOUTS = (0.05, 0.4, 0.5, 0.3, 0.4)  # ULMFiT's: embedding, input, weight, hidden, output
CLASSIFIER_DROPOUTS = tuple(rate / 2 for rate in DROPOUTS)  # as fastai has it

_HEAD_SIZE = 50
_WINDOW = 70  # the tokens that a gradient flows back through
# Every so many tokens, rows that have ended leave the batch, if at most this share would remain.
_STRIDE, _REMAINING_SHARE = 7, 0.7
_ROW_MULTIPLE = 4  # torch builds a kernel for each shape, so there should be few


class Encoded(NamedTuple):
    outputs: Tensor  # of the top layer: (batch, time, hidden_size)
    undropped: Tensor  # the same before output dropout
    state: State  # after the last position, even if that is padding


class Dropped(NamedTuple):
    """One draw of the five dropouts. A scale is 0, or else 1 / (1 - the dropout's rate)."""

    word_scales: Tensor  # (n_entries,)
    input_scales: list[Tensor]  # for each layer: (batch, 1, n_inputs), the same at every position
    output_scales: Tensor  # (batch, 1, hidden_size)
    weights: list[Tensor]  # each layer's recurrent matrix, already scaled


class AwdEncoder(nn.Module):
    """The LSTMs and their five dropouts. The embedding is the caller's, to tie to a decoder."""

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.embedding_dropout = nn.Dropout()
        self.input_dropout = nn.Dropout()
        self.weight_dropout = nn.Dropout()
        self.hidden_dropout = nn.Dropout()
        self.output_dropout = nn.Dropout()
        self.set_dropouts(DROPOUTS)

    def set_dropouts(self, shares: Sequence[float]) -> None:
        """Set the rates for the embedding's rows, input, weights, hidden layers and output."""
        dropouts = (module for module in self.children() if isinstance(module, nn.Dropout))
        for dropout, share in zip(dropouts, shares, strict=True):
            dropout.p = share

    def draw_dropouts(self, embedding: nn.Embedding, n_rows: int) -> Dropped:
        ones, input_scales, weights = embedding.weight.new_ones, [], []
        width = embedding.embedding_dim
        for layer, lstm in enumerate(self.layers):
            dropout = self.hidden_dropout if layer else self.input_dropout
            input_scales.append(dropout(ones(n_rows, 1, width)))
            weights.append(self.weight_dropout(lstm.weight_hh_l0))
            width = weights[-1].shape[1]
        word_scales = self.embedding_dropout(ones(embedding.num_embeddings))
        output_scales = self.output_dropout(ones(n_rows, 1, width))
        return Dropped(word_scales, input_scales, output_scales, weights)

    def forward(
        self,
        embedding: nn.Embedding,
        token_ids: Tensor,
        state: State | None = None,
        dropped: Dropped | None = None,
    ) -> Encoded:
        """token_ids: (batch, time). Pass the `state` of an earlier call to continue from there.

        In training, the dropouts are drawn anew unless `dropped` has them, for these rows or more.
        """
        sequence, n_rows, final = embedding(token_ids), token_ids.shape[0], []
        if self.training:
            dropped = dropped or self.draw_dropouts(embedding, n_rows)
        if dropped:
            # Dropping words after the lookup avoids copying the matrix, and keeps gradients sparse.
            sequence = sequence * dropped.word_scales[token_ids, None]
        for layer, lstm in enumerate(self.layers):
            before = state[layer] if state else None
            if dropped:
                weights = {"weight_hh_l0": dropped.weights[layer]}
                arguments = sequence * dropped.input_scales[layer][:n_rows], before
                sequence, last = functional_call(lstm, weights, arguments)
            else:  # functional_call swaps the module's weights, which other threads would see
                sequence, last = lstm(sequence, before)
            final.append(last)
        outputs = sequence * dropped.output_scales[:n_rows] if dropped else sequence
        return Encoded(outputs, sequence, final)


class AwdLstm(Network):
    """The encoder's last state, maximum and mean, through two normalised linear layers."""

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__()
        self.embedding = sparse_embedding(len(vocabulary), sizes.embedding_size, bound=0.1)
        self.encoder = self.new_encoder(sizes)
        # Output dropout would swamp the small differences between an untrained network's pooled
        # states, so only the head drops them.
        self.encoder.set_dropouts([*CLASSIFIER_DROPOUTS[:-1], 0.0])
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
        return LstmLayer(n_inputs, n_outputs)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        if self.training:
            order = mask.sum(dim=1).argsort(descending=True, stable=True)
            states = self._read_in_windows((token_ids * mask)[order], mask[order])
            pooled = concat_pool(states, mask[order])[order.argsort()]
        else:
            pooled = concat_pool(self.encoder(self.embedding, token_ids * mask).outputs, mask)
        logits: Tensor = self.head(self.dense(pooled))
        return logits

    def _read_in_windows(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """Backpropagation through time for classification (BPT3C, in the ULMFiT paper).

        The state passes from one window of tokens to the next, but no gradient does. The longest
        row must come first. Rows leave the batch once they have ended, so padding costs little.
        """
        dropped = self.encoder.draw_dropouts(self.embedding, len(mask))
        parts: list[Tensor] = []
        state: State = []
        for start, stop, n_rows in _blocks(mask):
            state = [(h[:, :n_rows], c[:, :n_rows]) for h, c in state]
            if start % _WINDOW == 0:
                state = [(h.detach(), c.detach()) for h, c in state]
            ids = token_ids[:n_rows, start:stop]
            outputs, _, state = self.encoder(self.embedding, ids, state, dropped)
            parts.append(functional.pad(outputs, (0, 0, 0, 0, 0, len(mask) - n_rows)))
        return torch.cat(parts, dim=1)


def _blocks(mask: Tensor) -> list[tuple[int, int, int]]:
    """Cover a batch's real tokens with blocks: each one's start, stop and number of rows."""
    stride = _STRIDE if mask.is_cpu else _WINDOW  # on a GPU, a call costs more than padding
    starts: list[int] = []
    heights: list[int] = []
    for index, count in enumerate(mask[:, ::stride].sum(dim=0).clamp(min=1).tolist()):
        n_rows = min(count + -count % _ROW_MULTIPLE, len(mask))
        if index * stride % _WINDOW == 0 or n_rows <= _REMAINING_SHARE * heights[-1]:
            starts.append(index * stride)
            heights.append(n_rows)
    return list(zip(starts, [*starts[1:], mask.shape[1]], heights, strict=True))


def concat_pool(states: Tensor, mask: Tensor) -> Tensor:
    """(batch, time, channels) -> (batch, 3 * channels): last, max and mean. Zero if empty."""
    maxima = states.masked_fill(~mask[..., None], -torch.inf).max(dim=1).values
    means = (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)
    return torch.cat([last_state(states, mask), maxima.where(mask[:, :1], 0), means], dim=1)
