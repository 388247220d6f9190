"""The two one-layer CNNs that the runtime can turn into lookup tables.

`Cnn` is the default student. `KimCnn` is the sentence classifier of Kim (2014).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from textblend.architectures import Sizes
from textblend.networks import Network
from textblend.networks.layers import embed, sparse_embedding
from textblend.runtime.building import StudentWeights

_MAX_NORM = 3.0  # of each row of the head in Kim (2014)


class Cnn(Network):
    """Filters of several widths, ReLU, max and mean pooling, and a linear head."""

    def __init__(self, sizes: Sizes, vocabulary: Sequence[str], n_classes: int) -> None:
        super().__init__()
        self.widths, self.n_filters = widths, n_filters = sizes.widths, sizes.n_filters
        self.embedding = sparse_embedding(len(vocabulary), sizes.embedding_size)
        # A tap is a filter's weights for one position of its window, and there is a block of rows
        # for each (width, tap). Projecting each token once and adding the shifted blocks is what
        # the runtime does, and on a CPU it is quicker than Conv1d.
        self.taps = nn.Linear(sizes.embedding_size, sum(widths) * n_filters, bias=False)
        self.bias = nn.Parameter(torch.zeros(len(widths) * n_filters))
        self.dropout = nn.Dropout(0.5)
        self.head = nn.Linear(2 * len(widths) * n_filters, n_classes)

    @classmethod
    def from_weights(cls, weights: StudentWeights) -> Self:
        """The inverse of `weights`."""
        n_words, embedding_size = weights.embeddings.shape
        widths = tuple(group.shape[1] for group in weights.filters)
        n_filters = len(weights.filters[0])
        sizes = Sizes(embedding_size=embedding_size, widths=widths, n_filters=n_filters)
        network = cls(sizes, [""] * n_words, len(weights.head))
        arrays = {
            "embedding.weight": weights.embeddings,
            "taps.weight": np.concatenate([t for g in weights.filters for t in g.swapaxes(0, 1)]),
            "bias": np.concatenate(weights.biases),
            "head.weight": weights.head,
            "head.bias": weights.head_bias,
        }
        network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return network

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns logits: (batch, n_classes).
        """
        sums, inside = self._convolve(self._embed(token_ids, mask), mask)
        activations = (sums + self.bias).relu() * inside
        means = activations.sum(dim=1) / inside.sum(dim=1).clamp(min=1)
        pooled = torch.cat([activations.max(dim=1).values, means], dim=1)
        logits: Tensor = self.head(self.dropout(pooled))
        return logits

    def _embed(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """The tokens' vectors, with room at both ends for the widest filter to run past them."""
        margin = max(self.widths) - 1
        return functional.pad(embed(self.embedding, token_ids, mask), (0, 0, margin, margin))

    def _convolve(self, embedded: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The filters' sums without their biases, and which positions belong to each text.

        Returns (batch, positions, all filters) and (batch, positions, 1). A text has a position
        for each token and for each step that the widest filter takes past its end.
        """
        margin = max(self.widths) - 1
        n_positions = mask.shape[1] + margin
        taps = iter(self.taps(embedded).split(self.n_filters, dim=2))
        sums = []
        for width in self.widths:
            shifted = [
                next(taps).narrow(1, margin - width + 1 + j, n_positions) for j in range(width)
            ]
            sums.append(sum(shifted[1:], shifted[0]))
        lengths = mask.sum(dim=1, keepdim=True) + margin
        inside = torch.arange(n_positions, device=mask.device) < lengths
        return torch.cat(sums, dim=2), inside[..., None]

    def weights(self) -> StudentWeights:
        """The weights in the layout that the runtime quantises."""
        blocks = self.taps.weight.split([width * self.n_filters for width in self.widths])
        return StudentWeights(
            embeddings=_array(self.embedding.weight),
            # (tap * filter, embedding) -> (filter, tap, embedding)
            filters=[_array(b.unflatten(0, (-1, self.n_filters)).transpose(0, 1)) for b in blocks],
            biases=[_array(bias) for bias in self.bias.split(self.n_filters)],
            head=_array(self.head.weight),
            head_bias=_array(self.head.bias),
        )


def _array(tensor: Tensor) -> npt.NDArray[np.float32]:
    return np.ascontiguousarray(tensor.detach().cpu().numpy())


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
        embedded = self._embed(token_ids, mask)
        with torch.no_grad():
            sums, inside = self._convolve(embedded, mask)
            maxima, positions = sums.masked_fill_(~inside, -torch.inf).max(dim=1)
        if torch.is_grad_enabled():
            maxima = _with_gradient(maxima, positions, embedded, self.taps.weight, self.widths)
        # The bias and ReLU keep the order of values, so they can wait until after pooling.
        logits: Tensor = self.head(self.dropout((maxima + self.bias).relu()))
        return logits

    @torch.no_grad()
    def constrain(self) -> None:
        self.head.weight.renorm_(2, 0, self.max_norm)

    def weights(self) -> StudentWeights:
        """The runtime always pools means as well as maxima, so the means get a weight of zero."""
        weights = super().weights()
        return replace(weights, head=np.hstack([weights.head, np.zeros_like(weights.head)]))


class _MaximaGradient(torch.autograd.Function):
    """Passes the filters' maxima on, and sends their gradient to the windows where they lie.

    No other window has any gradient. Autograd would multiply by all those zeros, which is two
    thirds of a training step on long texts.
    """

    @staticmethod
    def forward(
        ctx: Any,
        maxima: Tensor,
        positions: Tensor,
        embedded: Tensor,
        taps: Tensor,
        widths: Sequence[int],
    ) -> Tensor:
        """maxima, positions: (batch, all filters). `embedded` and `taps` are as in `Cnn`."""
        ctx.save_for_backward(positions, embedded, taps)
        ctx.widths = widths
        return maxima.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_maxima: Tensor) -> tuple[Tensor | None, ...]:
        (positions, embedded, taps), widths = ctx.saved_tensors, ctx.widths
        vectors = embedded.flatten(0, 1)
        starts = torch.arange(0, len(vectors), embedded.shape[1], device=vectors.device)
        ends = (positions + starts[:, None] + max(widths) - 1).chunk(len(widths), dim=1)
        d_groups = d_maxima.to(taps.dtype).chunk(len(widths), dim=1)
        # Both (batch, rows of `taps`): the vector that each row met, and their product's gradient.
        met = torch.cat(
            [end + j for end, w in zip(ends, widths, strict=True) for j in range(1 - w, 1)], dim=1
        )
        d_products = torch.cat([d.tile(w) for d, w in zip(d_groups, widths, strict=True)], dim=1)

        d_taps = functional.embedding_bag(
            met.T, vectors, mode="sum", per_sample_weights=d_products.T
        )
        met, order = met.flatten().sort(stable=True)
        d_vectors = functional.embedding_bag(
            order % len(taps),
            taps,
            torch.searchsorted(met, torch.arange(len(vectors), device=met.device)),
            mode="sum",
            per_sample_weights=d_products.flatten()[order],
        )
        return None, None, d_vectors.view_as(embedded), d_taps, None


_with_gradient: Callable[..., Tensor] = _MaximaGradient.apply
