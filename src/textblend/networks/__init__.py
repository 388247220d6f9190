"""The torch networks, one architecture a file, and how texts are fed to them.

To add an architecture, write a subclass of `Network` in a new file here, and add an entry to the
table in `textblend.architectures`. Its parameter names become part of the model file's format.
"""

from collections.abc import Sequence
from pkgutil import resolve_name

from torch import Tensor, nn

from textblend.architectures import ARCHITECTURES, Sizes


class Network(nn.Module):
    """A classifier from token ids to logits.

    A subclass is built as `cls(sizes, vocabulary, n_classes)`. All that it needs to predict must be
    in its `state_dict`, since that is what a model file stores.
    """

    embedding: nn.Embedding  # a row for each entry of the vocabulary
    head: nn.Linear  # the last layer

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        A row may be empty, and the ids under a false mask are never read. Padding may take `time`
        past `sizes.max_length`. Returns logits: (batch, n_classes).
        """
        raise NotImplementedError

    def constrain(self) -> None:
        """Called after each optimiser step, for a network that keeps its weights within bounds."""


def build_network(
    architecture: str, sizes: Sizes, vocabulary: Sequence[str], n_classes: int
) -> Network:
    """A new network of the named architecture, with random weights."""
    network_class = resolve_name(f"{__name__}.{ARCHITECTURES[architecture].network}")
    network: Network = network_class(sizes, vocabulary, n_classes)
    return network
