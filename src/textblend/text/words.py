"""A language model's tokeniser for text that is cut into words already."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from textblend.errors import DataError
from textblend.text.near_copies import group_near_copies
from textblend.text.privacy import MIN_ROWS, common_words, has_long_number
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


def build_words(texts: Sequence[str], max_size: int, min_rows: int = MIN_ROWS) -> Words:
    """The words that pass the privacy floor, commonest first.

    If no text has <unk>, words seen once are always left out, to teach that entry.
    """
    counts = Counter(chain.from_iterable(map(str.split, texts)))
    least = 1 if UNKNOWN in counts else 2
    common = common_words(texts, group_near_copies(texts), str.split, min_rows)
    words = (word for word, n in counts.most_common() if n >= least and word in common)
    kept = (word for word in words if _is_storable(word) and not has_long_number(word))
    return Words(list(dict.fromkeys([BOUNDARY, UNKNOWN, *kept]))[:max_size])


def _is_storable(word: str) -> bool:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return word.encode(errors="replace").decode() == word
