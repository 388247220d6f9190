"""Decide which words and n-grams of the training texts a model file may hold.

A model is sent to browsers and phones, and anyone can read its vocabulary. A word that only one or
two rows have may be a password or a customer's name, so it is split into pieces instead. This rule
is called the privacy floor.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from textblend.text.near_copies import Groups

MIN_ROWS = 3  # the rows that must have a word or an n-gram; near copies count once
MAX_DIGITS = 4  # a longer number may be of a card, an account or a phone, however often it occurs

_LONG_NUMBER = re.compile(rf"\d(?:[\W_]?\d){{{MAX_DIGITS}}}")


def has_long_number(word: str) -> bool:
    return bool(_LONG_NUMBER.search(word))


def common_words(
    texts: Sequence[str],
    groups: Groups,
    split: Callable[[str], Iterable[str]],
    min_rows: int = MIN_ROWS,
) -> set[str]:
    """The words that occur in at least `min_rows` groups of near copies.

    `split` gives the words in a run of text that has no spaces.
    """
    members: defaultdict[int, list[str]] = defaultdict(list)
    for group, text in zip(groups.tolist(), texts, strict=True):
        members[group].append(text)
    words_of = cache(lambda chunk: tuple(split(chunk)))
    n_rows: Counter[str] = Counter()
    for copies in members.values():
        n_rows.update(set(chain.from_iterable(map(words_of, set(" ".join(copies).split())))))
    return {word for word, n in n_rows.items() if n >= min_rows}


def common_ngrams(
    token_ids: NDArray[np.int32],
    offsets: NDArray[np.int64],
    groups: Groups,
    vocabulary: Sequence[str],
    order: int,
) -> NDArray[np.bool_]:
    """For each token, whether the n-gram of this `order` that ends there may be stored.

    Text i is `token_ids[offsets[i]:offsets[i + 1]]`, and is in the group `groups[i]`.
    """
    n_digits = np.array([sum(map(str.isdecimal, piece)) for piece in vocabulary] + [0], np.int16)
    keys, digits = np.zeros(len(token_ids), np.uint64), np.zeros(len(token_ids), np.int16)
    earlier, starts = token_ids, offsets[offsets < len(token_ids)]
    for _ in range(order):
        keys += earlier.astype(np.uint64) + np.uint64(1)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
        digits += n_digits[earlier]
        earlier = np.roll(earlier, 1)
        earlier[starts] = len(vocabulary)  # stands for the start of a text

    # With the group in its low bits, one sort lines up each n-gram's groups.
    group_bits = np.uint64(int(groups.max(initial=0)).bit_length())
    keys <<= group_bits
    keys |= groups.astype(np.uint64).repeat(np.diff(offsets))
    places = keys.argsort()
    keys = keys[places]
    is_new_group = _differs_from_previous(keys)
    firsts = np.flatnonzero(_differs_from_previous(keys >> group_bits))
    is_common = np.add.reduceat(is_new_group, firsts, dtype=np.int32) >= MIN_ROWS
    passes = np.empty(len(keys), bool)
    passes[places] = is_common.repeat(np.diff(firsts, append=len(keys)))
    return np.asarray(passes & (digits <= MAX_DIGITS))


def _differs_from_previous(values: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return np.append(True, values[1:] != values[:-1])[: len(values)]
