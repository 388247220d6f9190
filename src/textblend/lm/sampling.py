"""A softmax over a sample of the vocabulary (Jean et al. 2015), for training alone.

The whole softmax is most of a small model's work. Here each entry is drawn or not by itself, with a
chance that grows with its frequency, and every logit is lowered by the log of that chance. The
weights that minimise this loss minimise the whole softmax's too.
"""

import torch
from torch import Tensor
from torch.nn import functional

from textblend.networks.language import LanguageNetwork

_FLATTENING = 0.75  # the power of the counts, as in Mikolov et al. (2013)
_N_RESCALINGS = 30


class SampledSoftmax:
    def __init__(self, counts: Tensor, n_sampled: int) -> None:
        """counts: (n_entries,), how often each occurs. About `n_sampled` are drawn for a step."""
        weights = (counts + 1.0) ** _FLATTENING
        chances = weights
        for _ in range(_N_RESCALINGS):  # those that reach 1 pass their excess on
            weights = weights * (n_sampled / chances.sum())
            chances = weights.clamp(max=1)
        self.chances = chances

    def loss(self, network: LanguageNetwork, outputs: Tensor, targets: Tensor) -> Tensor:
        """outputs: (n_tokens, embedding_size); targets: (n_tokens,)."""
        is_drawn = torch.rand_like(self.chances) < self.chances
        drawn, bias = is_drawn.nonzero()[:, 0], network.bias - self.chances.log()
        right = (outputs * network.embedding(targets)).sum(dim=1) + bias[targets]
        # The last column is for a target that was not drawn.
        weights = functional.pad(network.embedding(drawn), (0, 0, 0, 1))
        logits = functional.linear(outputs, weights, functional.pad(bias[drawn], (0, 1)))
        is_among = is_drawn[targets]
        logits[:, -1] = right.masked_fill(is_among, -torch.inf)
        columns = (is_drawn.cumsum(0) - 1)[targets].where(is_among, len(drawn))
        return functional.cross_entropy(logits, columns)
