"""Which words and n-grams a model file may hold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textblend.text.privacy import common_ngrams, has_long_number
from textblend.text.vocabulary import build_vocabulary

quick = settings(derandomize=True, deadline=None, max_examples=100)


@quick
@given(st.lists(st.lists(st.sampled_from(["ab", "cd", "ef", "12345", "1234"]), max_size=4)))
def test_a_word_is_stored_just_when_three_groups_have_it(rows):
    texts, groups = list(map(" ".join, rows)), np.arange(len(rows)) // 2
    vocabulary = build_vocabulary(texts, max_size=500, groups=groups)
    for word in ("ab", "cd", "ef", "1234"):
        n_groups = len({group for group, row in zip(groups, rows, strict=True) if word in row})
        assert (word in vocabulary) == (n_groups >= 3)
    assert "12345" not in vocabulary


@quick
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1), st.integers(2, 3))
def test_an_ngram_passes_just_when_three_groups_have_it(rows, order):
    groups, offsets = np.arange(len(rows)) // 2, np.cumsum([0, *map(len, rows)])
    ngrams = [
        [tuple(([None] * order + row[: i + 1])[-order:]) for i in range(len(row))] for row in rows
    ]
    expected = [
        len({group for group, own in zip(groups, ngrams, strict=True) if ngram in own}) >= 3
        for row in ngrams
        for ngram in row
    ]
    ids = np.concatenate(rows).astype(np.int32)
    assert common_ngrams(ids, offsets, groups, "abc", order).tolist() == expected


def test_a_number_cannot_be_put_together_from_its_ngrams():
    ids, offsets = np.array([0, 1, 2] * 5, np.int32), np.arange(0, 16, 3)
    passes = common_ngrams(ids, offsets, np.arange(5), ["card", "4929", "1873"], 2)
    assert passes[:3].tolist() == [True, True, False]


@pytest.mark.parametrize("word", ["12345", "id90210x", "4929-1873", "٠١٢٣٤"])
def test_long_numbers_are_found_in_any_script(word):
    assert has_long_number(word)
    assert not has_long_number(word[:3])
