"""The texts of one run, with their labels as class numbers and the student's tokens."""

import random
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np
import numpy.typing as npt

from textblend.runtime.encoding import encode_texts
from textblend.runtime.model import Label
from textblend.text.tokeniser import Tokeniser
from textblend.text.vocabulary import build_vocabulary
from textblend.training.batches import Rows, TokenIds, head_and_tail

Examples = Sequence[tuple[str, Label]]

_VOCABULARY_CHARACTERS = 50_000_000  # more text than this hardly changes the commonest words


@dataclass(frozen=True)
class Tokens:
    """Many texts' token ids end to end. Text i is `ids[offsets[i] : offsets[i + 1]]`."""

    ids: npt.NDArray[np.int32]
    offsets: npt.NDArray[np.int64]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([[0], *(part.lengths for part in parts)])
        return cls(np.concatenate([part.ids for part in parts]), lengths.cumsum())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> npt.NDArray[np.int64]:
        return np.diff(self.offsets)

    def first(self, n_texts: int) -> "Tokens":
        offsets = self.offsets[: n_texts + 1]
        return Tokens(self.ids[: offsets[-1]], offsets)

    def sequences(self, max_tokens: int, rows: Rows | None = None) -> list[TokenIds]:
        rows = np.arange(len(self)) if rows is None else rows
        bounds = zip(self.offsets[rows].tolist(), self.offsets[rows + 1].tolist(), strict=True)
        return [head_and_tail(self.ids[start:end], max_tokens) for start, end in bounds]


def tokenise(tokeniser: Tokeniser, texts: Sequence[str]) -> Tokens:
    return Tokens(*encode_texts(tokeniser, texts))


@dataclass(frozen=True)
class Split:
    """Labelled texts in random order, so that the first n are a fair sample."""

    texts: list[str]
    classes: npt.NDArray[np.int64]
    tokens: Tokens

    def __len__(self) -> int:
        return len(self.texts)

    def first(self, n_texts: int) -> "Split":
        return Split(self.texts[:n_texts], self.classes[:n_texts], self.tokens.first(n_texts))

    def accuracy(self, scores: npt.ArrayLike) -> float:
        """scores: (n_texts, n_classes), logits or probabilities."""
        return float(np.mean(np.asarray(scores).argmax(axis=1) == self.classes))


@dataclass(frozen=True)
class Corpus:
    labels: list[Label]
    tokeniser: Tokeniser
    train: Split
    valid: Split
    unlabelled: list[str]

    @property
    def n_classes(self) -> int:
        return len(self.labels)


def _counting_cost(text: str) -> int:
    """In ASCII characters. Other scripts take several times as long to fold and count."""
    return len(text) + 4 * (len(text.encode(errors="replace")) - len(text))


def build_corpus(
    train: Examples,
    valid: Examples,
    unlabelled: Sequence[str],
    *,
    pieces: Sequence[str],
    vocabulary_size: int,
    seed: int,
) -> Corpus:
    """Shuffles and tokenises. Every label in `valid` must also be in `train`."""
    rng = random.Random(seed)
    train, valid = rng.sample(train, len(train)), rng.sample(valid, len(valid))
    unlabelled = rng.sample(unlabelled, len(unlabelled))
    texts = [text for text, _ in train] + unlabelled
    n_counted = bisect(list(accumulate(map(_counting_cost, texts))), _VOCABULARY_CHARACTERS) + 1
    vocabulary = build_vocabulary(texts[:n_counted], pieces=pieces, max_size=vocabulary_size)
    tokeniser = Tokeniser(vocabulary)
    labels = sorted({label for _, label in train})
    numbers = {label: number for number, label in enumerate(labels)}

    def split(examples: Examples) -> Split:
        texts = [text for text, _ in examples]
        classes = np.array([numbers[label] for _, label in examples], dtype=np.int64)
        return Split(texts, classes, tokenise(tokeniser, texts))

    return Corpus(labels, tokeniser, split(train), split(valid), unlabelled)
