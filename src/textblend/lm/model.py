"""A language model, and how it is saved to and loaded from a model file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textblend.architectures import ARCHITECTURES, Sizes
from textblend.inference.network import pack_network, read_network, read_sizes
from textblend.networks.inputs import tokenise
from textblend.networks.language import CELLS, LanguageNetwork
from textblend.runtime import container
from textblend.runtime.container import TensorReader, require
from textblend.runtime.model_file import LANGUAGE_MODEL
from textblend.text.fastai import FastaiWords
from textblend.text.tokeniser import BOUNDARY_ID, UNK_ID, Tokeniser, Words

TOKENISERS: dict[str, type[Tokeniser] | type[Words]] = {
    "pieces": Tokeniser,
    "words": Words,
    "fastai": FastaiWords,
}


@dataclass(frozen=True, kw_only=True)
class LanguageModel:
    """A network that predicts the next token, with its tokeniser."""

    cell: str  # the recurrent architecture: "awd-lstm" or "on-lstm"
    sizes: Sizes  # `max_length` is not used
    tokeniser: Tokeniser | Words  # entry 0 is the boundary between texts, and 1 the unknown token
    network: LanguageNetwork
    backward: bool = False  # reads from the end of the text
    training: dict[str, Any] = field(default_factory=dict)  # a free-form record of the run

    @property
    def tokens(self) -> str:
        """The name of its kind of tokeniser."""
        return next(name for name, kind in TOKENISERS.items() if type(self.tokeniser) is kind)

    @property
    def pieces(self) -> list[str]:
        """The vocabulary without its special tokens, the most frequent entry first."""
        return self.tokeniser.vocabulary[UNK_ID + 1 :]

    def stream(self, texts: Sequence[str]) -> Tensor:
        """All the texts as one stream of token ids: (n_tokens,), int32.

        Each text lies between two boundary tokens. For a backward model the stream is reversed.
        """
        if isinstance(self.tokeniser, Tokeniser):
            tokens = tokenise(self.tokeniser, texts)
            ids = np.insert(tokens.ids, tokens.offsets, BOUNDARY_ID)
        else:
            marked = (i for text in texts for i in (*self.tokeniser.encode(text), BOUNDARY_ID))
            ids = np.insert(np.fromiter(marked, np.int32), 0, BOUNDARY_ID)
        return torch.from_numpy(ids).flip(0) if self.backward else torch.from_numpy(ids)

    def info(self) -> dict[str, Any]:
        return {
            "format_version": container.FORMAT_VERSION,
            "architecture": LANGUAGE_MODEL,
            **self._settings(),
            "vocabulary_size": len(self.tokeniser.vocabulary),
            "n_parameters": sum(weight.numel() for weight in self.network.parameters()),
            "training": self.training,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        metadata = {
            "architecture": LANGUAGE_MODEL,
            "network": self._settings(),
            "training": self.training,
        }
        container.write(path, metadata, pack_network(self.network, self.tokeniser.vocabulary))

    def _settings(self) -> dict[str, Any]:
        sizes = {key: value for key, value in self.sizes.to_dict().items() if key != "max_length"}
        return {"cell": self.cell, "sizes": sizes, "tokens": self.tokens, "backward": self.backward}


def load_language_model(path: str | os.PathLike[str]) -> LanguageModel:
    """Read a language model's file. Its network is frozen, in evaluation mode and on the CPU."""
    with container.loading(path):
        metadata, tensors = container.read(path)
        require(
            metadata.get("architecture") == LANGUAGE_MODEL,
            "it is not a language model; textblend lm train makes one",
        )
        settings: Any = metadata.get("network")
        require(isinstance(settings, dict), "its settings are missing")
        require(isinstance(metadata.get("training"), dict), "its training record is missing")
        for key, known in ("cell", CELLS), ("tokens", TOKENISERS), ("backward", (False, True)):
            found = settings.get(key)
            require(found in [*known], f"its {key}, {found!r:.40}, is unknown; upgrade textblend")
        cell, stored, reader = settings["cell"], settings.get("sizes"), TensorReader(tensors)
        require(isinstance(stored, dict), "its sizes are missing")
        architecture = ARCHITECTURES[cell]
        sizes = read_sizes(architecture, stored | {"max_length": architecture.small.max_length})
        tokeniser: Any = reader.vocabulary(TOKENISERS[settings["tokens"]])
        n_entries = len(tokeniser.vocabulary)
        return LanguageModel(
            cell=cell,
            sizes=sizes,
            tokeniser=tokeniser,
            network=read_network(lambda: LanguageNetwork(cell, sizes, n_entries), reader),
            backward=bool(settings["backward"]),
            training=metadata["training"],
        )
