"""A bidirectional LSTM classifier that learns its word vectors from scratch."""

import torch
from torch import Tensor, nn


class BiLstm(nn.Module):
    """One LSTM in each direction, max pooling over time, and a linear head."""

    def __init__(
        self,
        word_vectors: Tensor,
        *,
        n_classes: int,
        hidden_size: int = 128,
        dropout: float = 0.4,
    ) -> None:
        super().__init__()
        n_words, embedding_size = word_vectors.shape
        self.embedding = nn.Embedding(n_words, embedding_size, sparse=True, _weight=word_vectors)
        # Each direction reads its own copy of the text with the padding last, so padding never
        # alters a state. Packed sequences would do the same but miss the fused CPU kernel.
        self.directions = nn.ModuleList(
            nn.LSTM(embedding_size, hidden_size, batch_first=True) for _ in range(2)
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(2 * hidden_size, n_classes)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        steps = torch.arange(token_ids.shape[1], device=mask.device)
        mirrored = (mask.sum(dim=1, keepdim=True) - 1 - steps).clamp(min=0)
        pooled = []
        for lstm, ids in zip(
            self.directions, (token_ids, token_ids.gather(1, mirrored)), strict=True
        ):
            states, _ = lstm(self.dropout(self.embedding(ids)))
            # States lie above -1, so padding never wins the maximum.
            pooled.append(states.masked_fill(~mask[..., None], -1.0).max(dim=1).values)
        logits: Tensor = self.head(self.dropout(torch.cat(pooled, dim=1)))
        return logits
