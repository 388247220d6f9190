"""The language model of Merity et al. (2017), with AWD-LSTM or ON-LSTM layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from textblend.architectures import Sizes
from textblend.networks.awd_lstm import AwdLstm, Encoded, State
from textblend.networks.layers import sparse_embedding
from textblend.networks.on_lstm import OnLstm

CELLS: dict[str, type[AwdLstm]] = {"awd-lstm": AwdLstm, "on-lstm": OnLstm}


class LanguageNetwork(nn.Module):
    """Predicts the next token, with a decoder whose weights are tied to the embedding.

    `embedding` and `encoder` have the same shapes as in the classifier, which can start from them.
    """

    def __init__(self, cell: str, sizes: Sizes, n_entries: int) -> None:
        super().__init__()
        if sizes.hidden_sizes[-1] != sizes.embedding_size:
            raise ValueError("the last layer must be as wide as the embedding")
        self.embedding = sparse_embedding(n_entries, sizes.embedding_size, bound=0.1)
        self.encoder = CELLS[cell].new_encoder(sizes)
        self.bias = nn.Parameter(torch.zeros(n_entries))

    def forward(self, token_ids: Tensor, state: State | None = None) -> Encoded:
        """token_ids: (batch, time), with no padding. `state` continues from an earlier call."""
        encoded: Encoded = self.encoder(self.embedding, token_ids, state)
        return encoded

    def decode(self, outputs: Tensor) -> Tensor:
        """(..., embedding_size) -> logits of the next token: (..., n_entries)."""
        return functional.linear(outputs, self.embedding.weight, self.bias)
