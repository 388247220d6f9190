"""How texts become the id sequences that one of our own networks reads."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from textblend.architectures import Architecture, Sizes
from textblend.networks.batches import Rows, TokenIds, head_and_tail
from textblend.runtime.kernels import encode_texts
from textblend.text.tokeniser import BOUNDARY_ID, Alphabet, Tokeniser

_MAX_TOKENS = 2048  # to bound a batch's memory, for a table student, whose runtime reads everything
_BOUNDARY = np.array([BOUNDARY_ID], np.int32)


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

    def part(self, start: int, stop: int) -> "Tokens":
        offsets = self.offsets[start : stop + 1]
        return Tokens(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, rows: Rows) -> "Tokens":
        return Tokens.join([self.part(row, row + 1) for row in rows.tolist()])


def tokenise(tokeniser: Tokeniser, texts: Sequence[str]) -> Tokens:
    # Python keeps the UTF-8 that the C core asks for, so it is asked of a copy that soon goes.
    return Tokens(*encode_texts(tokeniser, (t if t.isascii() else t + " " for t in texts)))


@dataclass(frozen=True)
class Inputs:
    """All that a network needs to be built and fed, but for its weights and its labels."""

    architecture: Architecture
    sizes: Sizes
    tokeniser: Tokeniser | Alphabet
    direction: str = ""  # set if it began as a language model, which reads a boundary first

    @property
    def vocabulary(self) -> Sequence[str]:
        return self.tokeniser.vocabulary

    @property
    def max_length(self) -> int:
        return self.sizes.max_length or _MAX_TOKENS

    @property
    def padded_length(self) -> int:
        """What the network pads a shorter text to."""
        return self.max_length if self.architecture.min_length else 1

    def with_length(self, max_length: int) -> Self:
        """A table student reads all of a text, so it stays as it is."""
        if self.architecture.has_tables:
            return self
        sizes = dataclasses.replace(self.sizes, max_length=max_length)
        return dataclasses.replace(self, sizes=sizes)

    def encode(self, texts: Sequence[str]) -> Tokens:
        if isinstance(self.tokeniser, Tokeniser):
            return tokenise(self.tokeniser, texts)
        parts = [self._cut(self.tokeniser.encode(text)).copy() for text in texts]
        offsets = np.cumsum([0, *map(len, parts)])
        return Tokens(np.concatenate([np.zeros(0, np.int32), *parts], dtype=np.int32), offsets)

    def sequences(self, tokens: Tokens, rows: Rows | None = None) -> list[TokenIds]:
        """What the network reads of each text, or of each of `rows`."""
        rows = np.arange(len(tokens)) if rows is None else rows
        bounds = zip(tokens.offsets[rows].tolist(), tokens.offsets[rows + 1].tolist(), strict=True)
        sequences = [self._cut(tokens.ids[start:end]) for start, end in bounds]
        if not self.direction:
            return sequences
        step = -1 if self.direction == "backward" else 1
        return [np.concatenate([_BOUNDARY, ids[::step]]) for ids in sequences]

    def _cut(self, ids: TokenIds) -> TokenIds:
        if self.architecture.keeps == "both ends":
            return head_and_tail(ids, self.max_length)
        is_start = self.architecture.keeps == "start"
        return ids[: self.max_length] if is_start else ids[-self.max_length :]
