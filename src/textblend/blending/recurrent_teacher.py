"""The teacher that needs no download: a BiLSTM over the student's vocabulary."""

from collections.abc import Sequence

import torch
from torch import Tensor

from textblend.blending.corpus import Corpus, tokenise
from textblend.blending.scratch import fit_from_scratch, network_logits, random_vectors
from textblend.models.bilstm import BiLstm
from textblend.training.clock import Stage

_EMBEDDING_SIZE = 128


class RecurrentTeacher:
    name = "bilstm"
    max_tokens = 512

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def pieces(self) -> list[str]:
        return []

    def prepare(self, corpus: Corpus, *, precision: str, seed: int) -> None:
        self._tokeniser, self._seed = corpus.tokeniser, seed
        vectors = random_vectors(len(corpus.tokeniser.vocabulary), _EMBEDDING_SIZE)
        self._network = BiLstm(vectors, n_classes=corpus.n_classes).to(self._device).eval()
        self._rows = {piece: row for row, piece in enumerate(corpus.tokeniser.vocabulary)}

    def fit(self, corpus: Corpus, stage: Stage, steps: int | None) -> int:
        return fit_from_scratch(
            self._network, corpus, stage, steps=steps, max_tokens=self.max_tokens, seed=self._seed
        )

    def logits(self, texts: Sequence[str]) -> Tensor:
        return network_logits(self._network, tokenise(self._tokeniser, texts), self.max_tokens)

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        return self._network.embedding.weight.detach()[[self._rows[p] for p in pieces]].cpu()

    def n_bytes(self) -> int:
        return 4 * sum(parameter.numel() for parameter in self._network.parameters())
