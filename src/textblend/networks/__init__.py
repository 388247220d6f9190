"""Networks."""

from collections.abc import Sequence
from pkgutil import resolve_name

from torch import Tensor, nn

from textblend.architectures import ARCHITECTURES, Sizes


class Network(nn.Module):
    """Built as `(sizes, vocabulary, n_classes)`, with all of its state in `state_dict`."""

    embedding: nn.Embedding  # a row for each entry of the vocabulary
    head: nn.Linear  # the last layer

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        A row may be empty, and the ids under a false mask are never read. Padding may take `time`
        past `sizes.max_length`. Returns logits: (batch, n_classes).
        """
        raise NotImplementedError

    def constrain(self) -> None:
        """Bring the weights back within their bounds, if any, after an optimiser step."""


def build_network(
    architecture: str, sizes: Sizes, vocabulary: Sequence[str], n_classes: int
) -> Network:
    network_class = resolve_name(f"{__name__}.{ARCHITECTURES[architecture].network}")
    network: Network = network_class(sizes, vocabulary, n_classes)
    return network
