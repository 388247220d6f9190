"""The phrases of a text that speak for and against a label."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from textblend.errors import DataError
from textblend.text.tokeniser import Tokeniser, Word

MAX_CHARACTERS, MAX_TOKENS = 500_000, 100_000
DEFAULT_TOP, MAX_TOP = 5, 1000  # phrases listed on each side
_MAX_PHRASE_WORDS = 3
_LIKENESS = 0.35  # of a phrase's strongest word, for a neighbour to join it
_VIRAMA = 9  # its combining class
# A joiner, a Hangul vowel or final, a skin tone, a halfwidth voicing mark or an emoji tag.
_FOLLOWER = re.compile(
    r"[\u200c\u200d\u1160-\u11ff\U0001f3fb-\U0001f3ff\uff9e\uff9f\U000e0020-\U000e007f]"
)
_FLAG = re.compile(r"[\U0001f1e6-\U0001f1ff]{2}")


@dataclass(frozen=True)
class Phrase:
    text: str  # the explained text from `start` up to `end`
    start: int
    end: int
    contribution: float  # to the logit: above 0 is for the label


@dataclass(frozen=True)
class Explanation:
    label: str | int
    base: float
    phrases: tuple[Phrase, ...]  # in the text's order. Each word is in one

    @property
    def logit(self) -> float:
        return self.base + sum(phrase.contribution for phrase in self.phrases)

    def supporting(self, n: int | None = None) -> list[Phrase]:
        """The phrases for the label, strongest first."""
        return self._strongest(1)[:n]

    def opposing(self, n: int | None = None) -> list[Phrase]:
        return self._strongest(-1)[:n]

    def _strongest(self, sign: int) -> list[Phrase]:
        phrases = (phrase for phrase in self.phrases if sign * phrase.contribution > 0)
        return sorted(phrases, key=lambda phrase: -abs(phrase.contribution))


def read_words(tokeniser: Tokeniser, text: str) -> list[Word]:
    if not isinstance(text, str):
        raise DataError(f"Only one str can be explained at a time, not {type(text).__name__}.")
    if len(text) <= MAX_CHARACTERS:
        words = list(islice(tokeniser.words(text), MAX_TOKENS + 1))
        if sum(len(word.ids) for word in words) <= MAX_TOKENS:
            return words
    raise DataError(
        f"A text to explain may have at most {MAX_CHARACTERS:,} characters and "
        f"{MAX_TOKENS:,} tokens."
    )


def group_phrases(text: str, words: list[Word], shares: Iterable[float]) -> tuple[Phrase, ...]:
    """The strongest word takes the neighbours that pull its way about as hard, then the next."""
    units = list(_units(text, words, iter(shares)))
    is_taken, phrases = [False] * len(units), []
    for centre in sorted(range(len(units)), key=lambda index: -abs(units[index][2])):
        if is_taken[centre]:
            continue
        is_taken[centre], first, last, strength = True, centre, centre, units[centre][2]
        while strength and last - first + 1 < _MAX_PHRASE_WORDS:
            free = (i for i in (first - 1, last + 1) if 0 <= i < len(units) and not is_taken[i])
            likeness, index = max(((units[i][2] / strength, i) for i in free), default=(0.0, 0))
            if likeness < _LIKENESS:
                break
            is_taken[index], first, last = True, min(first, index), max(last, index)
        start, end = units[first][0], units[last][1]
        total = sum(unit[2] for unit in units[first : last + 1])
        phrases.append(Phrase(text[start:end], start, end, total))
    return tuple(sorted(phrases, key=lambda phrase: phrase.start))


def _units(
    text: str, words: list[Word], shares: Iterator[float]
) -> Iterator[tuple[int, int, float]]:
    """The words' spans and contributions. Words that share a character, as in ½, are one."""
    start, end, total = 0, 0, 0.0
    for word in words:
        if word.start > end or (word.start == end and not _is_drawn_as_one(text, start, end)):
            if end:
                yield start, end, total
            start, total = word.start, 0.0
        end, total = word.end, total + sum(islice(shares, len(word.ids)))
    if end:
        yield start, end, total


def _is_drawn_as_one(text: str, start: int, end: int) -> bool:
    """Whether `text[end]` belongs to the last letter or emoji of `text[start:end]`.

    This is near enough to Unicode's grapheme clusters, which the standard library lacks.
    """
    return end > start and bool(
        unicodedata.category(text[end]).startswith("M")
        or _FOLLOWER.match(text, end)
        or text[end - 1] == "\u200d"
        or (unicodedata.combining(text[end - 1]) == _VIRAMA and text[end].isalpha())
        or _FLAG.fullmatch(text, start, end + 1)
    )
