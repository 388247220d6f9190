"""The phrases of a text that speak for and against a label."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from textblend.errors import DataError
from textblend.runtime.tables import LANES, NGRAM_LANES, Tables, ngram_buckets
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


Doubles = NDArray[np.float64]


def attribute(
    tables: Tables, ids: Sequence[int], column: int, *, is_centred: bool
) -> tuple[float, Doubles]:
    """The base term and each token's contribution, (n_tokens,), which add up to the logit.

    The base is what the filters give where they see no token. What a window adds to that is
    shared among its tokens in proportion to their table entries (Shrikumar et al. 2017). A maximum
    goes to the windows that reach it, and an n-gram's term to its tokens, in equal parts.
    With `is_centred`, the mean of all labels' logits is taken off.
    """
    head, bias = tables.head[column].astype(np.float64), float(tables.head_bias[column])
    if is_centred:
        head -= tables.head.mean(axis=0, dtype=np.float64)
        bias -= tables.head_bias.mean(dtype=np.float64)
    by_peak, by_mean = head[:-NGRAM_LANES].reshape(2, -1, LANES)
    widths, n_tokens = tables.block_widths.tolist(), len(ids)
    n_positions = n_tokens + max(widths) - 1
    shares = _ngram_shares(tables, np.array(ids, np.int64), head[-NGRAM_LANES:])
    if not n_positions:
        return bias, shares

    rows, first_tap = tables.rows[list(ids)], 0  # (n_tokens, n_taps, LANES)
    for block, width in enumerate(widths):
        # A window ends at its position, so its first tap meets a token width - 1 places later.
        places = [slice(back, back + n_tokens) for back in reversed(range(width))]
        sums = np.zeros((n_positions, LANES))
        for tap, place in enumerate(places, first_tap):
            sums[place] += rows[:, tap]
        idle = np.maximum(tables.biases[block], 0)
        activations = np.maximum(sums + tables.biases[block], 0)
        is_peak = activations == activations.max(axis=0)
        weights = by_peak[block] * is_peak / is_peak.sum(axis=0) + by_mean[block] / n_positions
        weights *= np.divide(activations - idle, sums, out=np.zeros_like(sums), where=sums != 0)
        for tap, place in enumerate(places, first_tap):
            shares += (weights[place] * rows[:, tap]).sum(axis=1)
        bias += float((by_peak[block] + by_mean[block]) @ idle)
        first_tap += width
    return float(bias), shares


def _ngram_shares(tables: Tables, ids: NDArray[np.int64], head: Doubles) -> Doubles:
    shares, orders = np.zeros(len(ids)), tables.ngram_orders
    if not (orders and len(ids)):
        return shares
    buckets = ngram_buckets(ids, np.array([0, len(ids)]), orders, tables.ngram_bits)
    table = tables.ngram_rows[:-NGRAM_LANES].reshape(-1, tables.ngram_dim)
    terms = table[buckets] @ head[: tables.ngram_dim] / np.sqrt(len(ids))  # (n_tokens, n_orders)
    for order, term in zip(orders, terms.T, strict=True):
        part = term / np.minimum(np.arange(1, len(ids) + 1), order)
        for back in range(min(order, len(ids))):
            shares[: len(ids) - back] += part[back:]
    return shares
