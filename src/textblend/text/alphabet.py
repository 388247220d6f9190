"""Characters as ids, for the networks that read no words."""

import string
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from textblend.errors import DataError
from textblend.text.folding import fold
from textblend.text.tokeniser import PAD, UNK, UNK_ID

SPACE_ID = UNK_ID + 1

_PUBLISHED = string.ascii_lowercase + string.digits + string.punctuation  # Zhang et al. (2015)
_MIN_SHARE = 2e-5  # of a corpus's characters, for any other to get an id
_MAX_OTHERS = 4000


class Alphabet:
    """`vocabulary` is padding, the unknown character, the space, and then a character an entry."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        characters = vocabulary[SPACE_ID:]
        if list(vocabulary[: SPACE_ID + 1]) != [PAD, UNK, " "] or {*map(len, characters)} != {1}:
            raise DataError("an alphabet must list single characters")
        self.vocabulary = list(vocabulary)
        self._ids = np.full(0x110000, UNK_ID, np.int32)
        self._ids[list(map(ord, characters))] = np.arange(SPACE_ID, len(vocabulary))

    def encode(self, text: str) -> NDArray[np.int32]:
        codes = _plain(text).encode("utf-32-le", errors="surrogatepass")
        return self._ids[np.frombuffer(codes, np.uint32)]


def build_alphabet(texts: Iterable[str]) -> Alphabet:
    """The published alphabet, then the other characters that are common in `texts`."""
    counts: Counter[str] = Counter()
    n_characters = 0
    for text in texts:
        n_characters += len(text)
        if not text.isascii():
            counts.update(c for c in _plain(text) if c > "\x7f" and not "\ud800" <= c <= "\udfff")
    common = counts.most_common(_MAX_OTHERS)
    others = [character for character, count in common if count >= _MIN_SHARE * n_characters]
    return Alphabet([PAD, UNK, " ", *_PUBLISHED, *others])


def _plain(text: str) -> str:
    return " ".join(filter(None, fold(text).split(" ")))
