"""Explain a table model's prediction by the phrases that count for and against a label.

`attribute` splits the label's logit exactly among the tokens of the text. `group_phrases` then adds
up the tokens of each word, and joins neighbouring words into phrases.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.errors import DataError
from textblend.runtime.ngrams import Integers, counted, ngram_buckets, ngram_hashes
from textblend.runtime.tables import ENTRY, LANES, Tables
from textblend.text.tokeniser import Tokeniser, Word

MAX_CHARACTERS, MAX_TOKENS = 500_000, 100_000
DEFAULT_TOP, MAX_TOP = 5, 1000  # phrases listed on each side
_CHUNK_TOKENS = 2048
_MAX_PHRASE_WORDS = 3
_MIN_RELATIVE_STRENGTH = 0.35  # of a phrase's strongest word, that a neighbour needs to join it
_VIRAMA = 9  # the Unicode combining class of the mark that joins consonants in Indic scripts
# A joiner, a Hangul vowel or final, a skin tone, a halfwidth voicing mark or an emoji tag.
_EXTENDS_CHARACTER = re.compile(
    r"[\u200c\u200d\u1160-\u11ff\U0001f3fb-\U0001f3ff\uff9e\uff9f\U000e0020-\U000e007f]"
)
_FLAG = re.compile(r"[\U0001f1e6-\U0001f1ff]{2}")
_CONTRACTION = re.compile(r"\w['’]\w")

Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Phrase:
    """One to three words of a text, and how much they add to a label's logit."""

    text: str  # the explained text from `start` up to `end`
    start: int
    end: int
    contribution: float  # above 0 counts for the label, and below 0 against it


@dataclass(frozen=True)
class Explanation:
    """A label's logit for one text, as a base term plus the contributions of the phrases."""

    label: str | int
    base: float  # the part of the logit that comes from no word
    phrases: tuple[Phrase, ...]  # in the order of the text; each word is in exactly one

    @property
    def logit(self) -> float:
        return self.base + sum(phrase.contribution for phrase in self.phrases)

    def supporting(self, n: int | None = None) -> list[Phrase]:
        """The phrases for the label, strongest first."""
        return self._strongest(1)[:n]

    def opposing(self, n: int | None = None) -> list[Phrase]:
        """The phrases against the label, strongest first."""
        return self._strongest(-1)[:n]

    def _strongest(self, sign: int) -> list[Phrase]:
        phrases = (phrase for phrase in self.phrases if sign * phrase.contribution > 0)
        return sorted(phrases, key=lambda phrase: -abs(phrase.contribution))


def read_words(tokeniser: Tokeniser, text: str) -> list[Word]:
    """The words of a text to explain, which must be a str and not too long."""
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


def attribute(
    tables: Tables, ids: Sequence[int], column: int, *, is_centred: bool
) -> tuple[float, Doubles]:
    """The base term and each token's contribution, (n_tokens,), which add up to a label's logit.

    The base is what the filters give where they see no token. What a window adds to that is shared
    among its tokens in proportion to their table entries (Shrikumar et al. 2017). A pooled maximum
    is shared equally among the windows that reach it, and an n-gram's term among its tokens. Where
    repeats are damped, a token's or an n-gram's total is shared equally among its occurrences.

    `column` is the label's. `is_centred` subtracts the mean of all labels' logits, which a softmax
    ignores.
    """
    head, bias = tables.head[column].astype(np.float64), float(tables.head_bias[column])
    if is_centred:
        head -= tables.head.mean(axis=0, dtype=np.float64)
        bias -= tables.head_bias.mean(dtype=np.float64)
    by_filter, by_sum = np.split(head, [2 * tables.biases.size])
    by_peak, by_mean = by_filter.reshape(2, -1, LANES)
    if n_labels := len(tables.label_scales):
        by_sum = np.zeros(max(n_labels, tables.ngram_dim))
        is_own = np.arange(n_labels) == column
        by_sum[:n_labels] = tables.label_scales * (is_own - is_centred / n_labels)
    widths, n_tokens = tables.block_widths.tolist(), len(ids)
    n_positions = n_tokens + max(widths) - 1
    shares = _ngram_shares(tables, np.array(ids, np.int64), by_sum)
    if not n_positions:
        return bias, shares

    rows, first_tap = tables.rows[list(ids)], 0  # (n_tokens, n_taps, LANES)
    for block, width in enumerate(widths):
        # A window ends at its position, so its first tap meets a token width - 1 places later.
        places = [slice(back, back + n_tokens) for back in reversed(range(width))]
        sums = np.zeros((n_positions, LANES))
        for tap, place in enumerate(places, first_tap):
            sums[place] += rows[:, tap]
        at_rest = np.maximum(tables.biases[block], 0)
        activations = np.maximum(sums + tables.biases[block], 0)
        is_peak = activations == activations.max(axis=0)
        weights = by_peak[block] * is_peak / is_peak.sum(axis=0) + by_mean[block] / n_positions
        weights *= np.divide(activations - at_rest, sums, out=np.zeros_like(sums), where=sums != 0)
        for tap, place in enumerate(places, first_tap):
            shares += (weights[place] * rows[:, tap]).sum(axis=1)
        bias += float((by_peak[block] + by_mean[block]) @ at_rest)
        first_tap += width
    return float(bias), shares


def _ngram_shares(tables: Tables, ids: NDArray[np.int64], by_sum: Doubles) -> Doubles:
    """Each token's part of the n-gram term, given the weight of each of its sums in the logit."""
    orders, offsets = tables.ngram_orders, np.array([0, len(ids)])
    terms = np.zeros((len(ids), 1 + len(orders)))  # of each token, and the n-grams that end at it
    if tables.has_token_rows:
        terms[:, 0] = _row_products(tables.token_table, ids, by_sum)
    if orders:
        buckets = ngram_buckets(ids, offsets, orders, tables.ngram_bits)
        terms[:, 1:] = _row_products(tables.ngram_table, buckets, by_sum)
    n_added = len(ids)
    if tables.damps_repeats:
        is_added = counted(ids, offsets, orders)
        n_added = int(is_added[:, 0].sum())
        for index, keys in enumerate([ids, *ngram_hashes(ids, offsets, orders).T]):
            _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
            totals = np.bincount(groups, terms[:, index] * is_added[:, index])
            terms[:, index] = (totals / sizes)[groups]

    shares = np.zeros(len(ids))
    for order, term in zip((1, *orders), terms.T / np.sqrt(max(n_added, 1)), strict=True):
        part = term / np.minimum(np.arange(1, len(ids) + 1), order)
        for back in range(min(order, len(ids))):
            shares[: len(ids) - back] += part[back:]
    return shares


def _row_products(table: NDArray[Any], rows: Integers, by_sum: Doubles) -> Doubles:
    """What each of the `rows` adds to the logit. Few are copied at once, as a text may be long."""
    products = np.empty(rows.shape)
    for start in range(0, len(rows), _CHUNK_TOKENS):
        chunk = slice(start, start + _CHUNK_TOKENS)
        found = table[rows[chunk]]
        if table.dtype == ENTRY:
            products[chunk] = (found["weight"] * by_sum[found["label"]]).sum(axis=-1)
        else:
            products[chunk] = found @ by_sum[: table.shape[1]]
    return products


def group_phrases(text: str, words: list[Word], shares: Iterable[float]) -> tuple[Phrase, ...]:
    """Join words into phrases, given each token's contribution in `shares`.

    The strongest word that is not yet in a phrase starts one. It takes in neighbours whose
    contributions have the same sign and a comparable size.
    """
    spans = list(_word_spans(text, words, iter(shares)))
    is_taken, phrases = [False] * len(spans), []
    for centre in sorted(range(len(spans)), key=lambda index: -abs(spans[index][2])):
        if is_taken[centre]:
            continue
        is_taken[centre], first, last, strength = True, centre, centre, spans[centre][2]
        while strength and last - first + 1 < _MAX_PHRASE_WORDS:
            free = (i for i in (first - 1, last + 1) if 0 <= i < len(spans) and not is_taken[i])
            relative, index = max(((spans[i][2] / strength, i) for i in free), default=(0.0, 0))
            if relative < _MIN_RELATIVE_STRENGTH:
                break
            is_taken[index], first, last = True, min(first, index), max(last, index)
        start, end = spans[first][0], spans[last][1]
        total = sum(span[2] for span in spans[first : last + 1])
        phrases.append(Phrase(text[start:end], start, end, total))
    return tuple(sorted(phrases, key=lambda phrase: phrase.start))


def _word_spans(
    text: str, words: list[Word], shares: Iterator[float]
) -> Iterator[tuple[int, int, float]]:
    """Each word's start, end and contribution.

    Words that share a character, as in ½, merge. So do the parts of "won't", as "won" misleads.
    """
    start, end, total = 0, 0, 0.0
    for word in words:
        if word.start > end or (word.start == end and not _continues_word(text, start, end)):
            if end:
                yield start, end, total
            start, total = word.start, 0.0
        end, total = word.end, total + sum(islice(shares, len(word.ids)))
    if end:
        yield start, end, total


def _continues_word(text: str, start: int, end: int) -> bool:
    around = text[max(start, end - 2) : end + 2]  # an apostrophe at `end`, or just before it
    return bool(_CONTRACTION.search(around)) or _continues_grapheme(text, start, end)


def _continues_grapheme(text: str, start: int, end: int) -> bool:
    """Whether `text[end]` belongs to the last letter or emoji of `text[start:end]`.

    This is near enough to Unicode's grapheme clusters, which the standard library lacks.
    """
    return end > start and bool(
        unicodedata.category(text[end]).startswith("M")
        or _EXTENDS_CHARACTER.match(text, end)
        or text[end - 1] == "\u200d"
        or (unicodedata.combining(text[end - 1]) == _VIRAMA and text[end].isalpha())
        or _FLAG.fullmatch(text, start, end + 1)
    )
