"""A teacher that needs no download: one of our own networks, trained on the labels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from textblend.architectures import ARCHITECTURES
from textblend.inference.network import word_vectors
from textblend.networks.inputs import Inputs
from textblend.runtime.model import Model
from textblend.settings import TrainConfig
from textblend.supervised.dataset import Dataset
from textblend.supervised.finishing import export_network
from textblend.supervised.fitting import fit_network, inputs_for, network_logits, new_network
from textblend.supervised.vectors import StartingVectors
from textblend.training.clock import Stage

_CHARACTERS_PER_TOKEN = 5


class NetworkTeacher:
    is_trained, is_quick = False, True
    max_tokens: int

    def __init__(self, config: TrainConfig, device: torch.device) -> None:
        self.name, self._config, self._device = config.teacher, config, device
        self.vectors: StartingVectors | None = None  # to start from

    def pieces(self) -> list[str]:
        return []

    def prepare(self, dataset: Dataset, *, precision: str, seed: int) -> None:
        architecture, config = ARCHITECTURES[self.name], self._config
        inputs = inputs_for(
            architecture, dataset, config.preset, config.teacher_sizes, self.vectors
        )
        self._full_inputs = inputs
        self._network = new_network(inputs, dataset, self.vectors).to(self._device)
        per_token = _CHARACTERS_PER_TOKEN if architecture.reads == "characters" else 1
        self.max_tokens = inputs.max_length // per_token

    def fit(self, dataset: Dataset, stage: Stage, steps: int | None) -> int:
        return fit_network(
            self._network,
            self._inputs,
            dataset,
            self._config,
            stage,
            steps=steps,
            has_vectors=self.vectors is not None,
        )

    def to_model(self, dataset: Dataset) -> Model:
        return export_network(self._network, self._inputs, dataset)

    def freeze(self) -> None:
        pass

    def logits(self, texts: Sequence[str]) -> Tensor:
        inputs = self._inputs
        return network_logits(self._network, inputs, inputs.encode(texts))

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        return word_vectors(self._network, self._inputs, pieces)

    def n_bytes(self) -> int:
        return 4 * sum(parameter.numel() for parameter in self._network.parameters())

    @property
    def _inputs(self) -> Inputs:
        """`max_tokens` may have been lowered, which a network of a fixed length cannot follow."""
        inputs = self._full_inputs
        return inputs if inputs.architecture.min_length else inputs.with_length(self.max_tokens)
