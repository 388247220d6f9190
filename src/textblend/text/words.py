"""A language model's tokeniser for text that is cut into words already."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from textblend.errors import DataError
from textblend.text.tokeniser import UNK_ID

BOUNDARY_ID = 0  # between texts. In WordPiece it is [PAD], which no text yields
BOUNDARY, UNKNOWN = "<eos>", "<unk>"


class Words:
    """Whatever stands between spaces is a word, with its case. Entry 1 stands for unknown ones."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        self._ids = {word: index for index, word in enumerate(self.vocabulary)}
        if len(self._ids) != len(self.vocabulary) or len(self._ids) <= UNK_ID:
            raise DataError("A vocabulary must hold two or more words, and none twice.")

    def split(self, text: str) -> list[str]:
        return text.split()

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(word, UNK_ID) for word in self.split(text)]


def build_words(texts: Iterable[str], max_size: int) -> Words:
    """Commonest first. If no text has <unk>, words seen once are left out, to teach that entry."""
    counts = Counter(chain.from_iterable(map(str.split, texts)))
    least = 1 if UNKNOWN in counts else 2
    words = (word for word, n in counts.most_common() if n >= least and _is_storable(word))
    return Words(list(dict.fromkeys([BOUNDARY, UNKNOWN, *words]))[:max_size])


def _is_storable(word: str) -> bool:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return word.encode(errors="replace").decode() == word
