"""What the pipeline needs of a teacher."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn

from textblend.blending.corpus import Corpus
from textblend.runtime.container import Tensors
from textblend.training.clock import Stage


class Teacher(Protocol):
    """Maps texts to logits. It has its own tokeniser, so it is given text, not token ids."""

    name: str
    architecture: str
    max_tokens: int  # of a longer text, it reads the start and the end

    def pieces(self) -> list[str]:
        """Its vocabulary in WordPiece spelling, commonest first, if it brings one."""

    def prepare(self, corpus: Corpus, *, precision: str, seed: int) -> None:
        """Build the untrained classifier. After this, `logits` works."""

    def fit(self, corpus: Corpus, stage: Stage, steps: int | None) -> int:
        """Train for `steps`, or for as many as help and fit the stage. Returns the steps taken."""

    def freeze(self) -> None:
        """From here on it only labels."""

    def logits(self, texts: Sequence[str]) -> Tensor:
        """(n_texts, n_classes), float32, on the CPU."""

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        """(n_pieces, size): what each entry of the student's vocabulary means to the teacher."""

    def n_bytes(self) -> int:
        """The size of its weights as float32."""

    def head(self) -> nn.Linear:
        """Its last layer."""

    def body(self) -> Tensors:
        """All the rest of it, for a file."""
