"""The teacher that needs no download: a BiLSTM over the student's vocabulary."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from textblend.blending.corpus import Corpus, tokenise
from textblend.blending.scratch import fit_from_scratch, network_logits, random_vectors
from textblend.models.bilstm import BiLstm
from textblend.runtime.container import Tensors
from textblend.text.tokeniser import CONTINUATION, UNK_ID, Tokeniser
from textblend.training.clock import Stage

_EMBEDDING_SIZE = 128


class RecurrentTeacher:
    name = architecture = "bilstm"
    max_tokens = 512
    _network: BiLstm

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._is_trained = False

    @classmethod
    def from_body(cls, body: Tensors, device: torch.device) -> Self:
        teacher, weights = cls(device), dict(body)
        teacher._tokeniser = Tokeniser(weights.pop("vocabulary").tobytes().decode().split("\n"))
        vectors = torch.zeros(len(teacher._tokeniser.vocabulary), _EMBEDDING_SIZE)
        teacher._network = network = BiLstm(vectors, n_classes=1)
        state = {name: torch.tensor(weight) for name, weight in weights.items()}
        network.load_state_dict(state | network.head.state_dict(prefix="head."))
        teacher._is_trained = True
        return teacher

    def pieces(self) -> list[str]:
        return []

    def prepare(self, corpus: Corpus, *, precision: str, seed: int) -> None:
        self._seed = seed
        if self._is_trained:
            self._network.head = nn.Linear(self._network.head.in_features, corpus.n_classes)
        else:
            self._tokeniser = corpus.tokeniser
            vectors = random_vectors(len(corpus.tokeniser.vocabulary), _EMBEDDING_SIZE)
            self._network = BiLstm(vectors, n_classes=corpus.n_classes)
        self._network.head.bias.data += corpus.neutral_logits()
        self._network.to(self._device).eval()
        self._rows = {piece: row for row, piece in enumerate(self._tokeniser.vocabulary)}

    def fit(self, corpus: Corpus, stage: Stage, steps: int | None) -> int:
        return fit_from_scratch(
            self._network, corpus, stage, steps=steps, max_tokens=self.max_tokens, seed=self._seed
        )

    def freeze(self) -> None:
        pass

    def logits(self, texts: Sequence[str]) -> Tensor:
        return network_logits(self._network, tokenise(self._tokeniser, texts), self.max_tokens)

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        """A piece that a saved teacher's own vocabulary lacks gets the mean of its parts."""
        vectors = self._network.embedding.weight.detach().cpu()
        found = vectors[[self._rows.get(piece, UNK_ID) for piece in pieces]]
        for row, piece in enumerate(pieces):
            if piece not in self._rows:
                parts = self._tokeniser.encode(piece.removeprefix(CONTINUATION))
                found[row] = vectors[parts or [UNK_ID]].mean(dim=0)
        return found

    def n_bytes(self) -> int:
        return 4 * sum(parameter.numel() for parameter in self._network.parameters())

    def head(self) -> nn.Linear:
        return self._network.head

    def body(self) -> Tensors:
        state = self._network.state_dict()
        body = {name: w.cpu().numpy() for name, w in state.items() if not name.startswith("head.")}
        vocabulary = "\n".join(self._tokeniser.vocabulary).encode()
        return body | {"vocabulary": np.frombuffer(vocabulary, np.uint8)}
