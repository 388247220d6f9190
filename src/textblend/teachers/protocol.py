"""What the pipeline needs of a teacher."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor

from textblend.runtime.model import Model
from textblend.supervised.dataset import Dataset
from textblend.training.clock import Stage


class Teacher(Protocol):
    """Maps texts to logits. It has its own tokeniser, so it is given text, not token ids."""

    name: str
    is_trained: bool  # it came from a file: `fit` is not called, and `max_tokens` stays
    is_quick: bool  # it labels a text about as quickly as a student learns it
    max_tokens: int  # about how many of the student's tokens it reads of a text

    def pieces(self) -> list[str]:
        """Its vocabulary in WordPiece spelling, commonest first, if it brings one."""

    def prepare(self, dataset: Dataset, *, precision: str, seed: int) -> None:
        """Get ready for the dataset's labels. After this, `logits` works."""

    def fit(self, dataset: Dataset, stage: Stage, steps: int | None) -> int:
        """Train for `steps`, or for as many as help and fit the stage. Returns the steps taken."""

    def to_model(self, dataset: Dataset) -> Model:
        """Itself as a model that predicts and can be saved. Called before `freeze`."""

    def freeze(self) -> None:
        """From here on it only labels."""

    def logits(self, texts: Sequence[str]) -> Tensor:
        """(n_texts, n_classes), float32, on the CPU."""

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        """(n_pieces, size): what each entry of the student's vocabulary means to the teacher.

        A teacher that has no word vectors gives a size of 0.
        """

    def n_bytes(self) -> int:
        """The size of its weights."""


@runtime_checkable
class Layered(Protocol):
    """A pretrained teacher whose lowest layers can be left out of training."""

    n_layers: int
    n_frozen_layers: int
