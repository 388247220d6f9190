"""The linear classifier over words and hashed bigrams of Joulin et al. (2016)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from textblend.architectures import Sizes
from textblend.networks import Network
from textblend.networks.layers import sparse_embedding, sum_rows

_BIGRAM_MULTIPLIER = 116_049_371


class FastText(Network):
    """The mean vector of a text's words and bigrams, and a head without a bias.

    Every text ends with a marker, whose vector serves as the bias. It takes the padding's id, 0.
    """

    hashes: Tensor  # (n_words,), int64
    is_trainable: Tensor  # (n_buckets,), not saved: the bigram rows that training may change

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__()
        size = sizes.embedding_size
        self.embedding = sparse_embedding(len(vocabulary), size, bound=1 / size)
        self.bigrams = sparse_embedding(sizes.n_buckets, size, bound=1 / size)
        self.register_buffer("hashes", torch.tensor(list(map(fnv1a, vocabulary))))
        self.register_buffer("is_trainable", torch.ones(sizes.n_buckets, dtype=torch.bool), False)
        self.head = nn.Linear(size, n_classes, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        ids = functional.pad(token_ids * mask, (0, 1))  # so a 0 follows every text
        buckets = self._buckets(ids[:, :-1], ids[:, 1:])
        total = _sum_rows(self.embedding, ids, functional.pad(mask, (1, 0), value=True))
        is_read = mask & self.is_trainable[buckets] if self.training else mask
        total = total + _sum_rows(self.bigrams, buckets, is_read)
        logits: Tensor = self.head(total / (2 * mask.sum(dim=1, keepdim=True) + 1))
        return logits

    def restrict_bigrams(self, first_ids: Tensor, second_ids: Tensor) -> None:
        """Train only the bigrams given by these two (n_bigrams,) tensors, and zero all the others.

        A weight for a rare bigram would reveal that it was in the training data.
        """
        device = self.hashes.device
        self.is_trainable.fill_(False)
        self.is_trainable[self._buckets(first_ids.to(device), second_ids.to(device))] = True
        self.bigrams.weight.data[~self.is_trainable] = 0

    def _buckets(self, first_ids: Tensor, second_ids: Tensor) -> Tensor:
        hashes = _BIGRAM_MULTIPLIER * self.hashes[first_ids] + self.hashes[second_ids]
        return hashes % len(self.bigrams.weight)


def fnv1a(word: str) -> int:
    """The 32-bit FNV-1a hash of a word's UTF-8."""
    value = 0x811C9DC5
    for byte in word.encode(errors="surrogatepass"):
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return value


def _sum_rows(table: nn.Embedding, ids: Tensor, mask: Tensor) -> Tensor:
    return sum_rows(table.weight, ids, mask, sparse=table.sparse)
