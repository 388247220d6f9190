"""One of our own torch networks as a model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from textblend.architectures import ARCHITECTURES
from textblend.inference.runner import Runner, RunnerModel
from textblend.inference.weights import pack_network, read_network, read_sizes
from textblend.networks.catalogue import build_network
from textblend.networks.language import CELLS
from textblend.networks.network import Network
from textblend.runtime.checks import TensorReader, read_units, require
from textblend.runtime.container import Metadata, Tensors
from textblend.runtime.metadata import building, new_metadata
from textblend.runtime.model import Label, Model
from textblend.text.alphabet import Alphabet
from textblend.text.tokeniser import CONTINUATION, UNK_ID, Tokeniser
from textblend.training.inputs import Inputs


class NetworkModel(RunnerModel):
    _section = "network"

    def __init__(self, metadata: Metadata, tensors: Tensors, *, kernel: str | None = None) -> None:
        super().__init__(metadata, tensors, kernel=kernel)
        settings: Any = metadata.get("network")
        scale, shift = read_units(settings)
        architecture, reader = ARCHITECTURES[self.architecture], TensorReader(self._tensors)
        sizes = read_sizes(architecture, settings.get("sizes"))
        reads_tokens = architecture.reads == "tokens"
        tokeniser = reader.vocabulary(Tokeniser) if reads_tokens else reader.vocabulary(Alphabet)
        direction = settings.get("direction", "")
        directions = ("", "forward", "backward") if architecture.name in CELLS else ("",)
        require(direction in directions, "its direction is unknown; upgrade textblend")
        self.inputs = inputs = Inputs(architecture, sizes, tokeniser, direction)
        self.network = read_network(
            lambda: build_network(architecture.name, sizes, inputs.vocabulary, self._n_labels),
            reader,
        )
        self._predictor = self.runner = Runner(
            network=self.network,
            encode=lambda texts: inputs.sequences(inputs.encode(texts)),
            task=self._task,
            scale=scale,
            shift=shift,
            min_length=inputs.max_length if architecture.min_length else 0,
        )

    def _sizes(self) -> tuple[int, dict[str, Any]]:
        return len(self.inputs.vocabulary), self.inputs.sizes.to_dict()


def network_model(
    network: Network,
    inputs: Inputs,
    *,
    labels: Sequence[Label],
    task: str,
    thresholds: Sequence[float] | None = None,
    scale: float = 1.0,
    shift: float = 0.0,
) -> Model:
    """A copy of `network` that has passed the same checks as a loaded file.

    Its logits, or its score, are `scale * network(...) + shift`. Thresholds default to 0.5.
    """
    tensors = pack_network(network, inputs.vocabulary)
    settings = {"sizes": inputs.sizes.to_dict(), "scale": float(scale), "shift": float(shift)}
    if inputs.direction:
        settings["direction"] = inputs.direction
    with building():
        metadata = new_metadata(inputs.architecture.name, labels, task, thresholds)
        return NetworkModel(metadata | {"network": settings}, tensors)


def word_vectors(network: Network, inputs: Inputs, pieces: Sequence[str]) -> Tensor:
    """(n_pieces, size), on the CPU. A network that reads characters gives a size of 0."""
    if not isinstance(inputs.tokeniser, Tokeniser):
        return torch.zeros(len(pieces), 0)
    vectors = network.embedding.weight.detach()[: len(inputs.vocabulary)]
    return look_up(vectors.cpu(), inputs.tokeniser, pieces)


def look_up(vectors: Tensor, tokeniser: Tokeniser, pieces: Sequence[str]) -> Tensor:
    """A piece that the vocabulary lacks gets the mean of its parts."""
    rows = {piece: row for row, piece in enumerate(tokeniser.vocabulary)}
    found = vectors[[rows.get(piece, UNK_ID) for piece in pieces]]
    for row, piece in enumerate(pieces):
        if piece not in rows:
            parts = tokeniser.encode(piece.removeprefix(CONTINUATION))
            found[row] = vectors[parts or [UNK_ID]].mean(dim=0)
    return found
