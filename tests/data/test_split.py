import random
import string
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textblend.data.examples import Examples
from textblend.data.split import duplicate_key, split_examples, split_validation, without_repeats
from textblend.errors import DataError


def rows(**counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return [f"text {n}" for n in range(len(labels))], labels


def test_a_tenth_of_each_label_is_held_out():
    texts, labels = rows(a=700, b=200, c=99, d=1)
    _, valid = split_validation(texts, labels, seed=0)
    assert Counter(labels[i] for i in valid) == {"a": 70, "b": 20, "c": 10}


def test_validation_is_capped():
    texts, labels = rows(a=22_500, b=7_500)
    _, valid = split_validation(texts, labels, seed=0)
    assert Counter(labels[i] for i in valid) == {"a": 1500, "b": 500}


def test_the_seed_decides_and_the_order_of_rows_does_not():
    pairs = list(zip(*rows(a=55, b=55, c=33), strict=True))

    def held_out(seed):
        texts, labels = zip(*pairs, strict=True)
        return {texts[i] for i in split_validation(texts, labels, seed=seed)[1]}

    first = held_out(1)
    random.Random(0).shuffle(pairs)
    assert held_out(1) == first != held_out(2)


@pytest.mark.parametrize("copy", ["CAFÉ  LATE ", "cafe\u0301\u00a0late", "ｃａｆé\nlate"])
def test_copies_ignore_case_spacing_and_unicode_form(copy):
    assert duplicate_key(copy) == duplicate_key("Café late") != duplicate_key("Cafe late")


def test_copies_may_exceed_the_tenth_if_nothing_smaller_can_be_spared():
    _, valid = split_validation(["x", "y", "z"] * 4, ["a", "a", "b"] * 4, seed=0)
    assert valid in ([0, 3, 6, 9], [1, 4, 7, 10])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.text("abAB ", max_size=4), st.integers(0, 4))), st.integers())
def test_sides_share_no_text_and_training_has_every_label(extra, seed):
    texts, labels = zip(("one", 8), ("two", 8), ("three", 9), *extra, strict=True)
    train, valid = split_validation(texts, labels, seed=seed)
    assert valid
    assert sorted(train + valid) == list(range(len(texts)))
    assert {labels[i] for i in train} == set(labels)
    assert not {duplicate_key(texts[i]) for i in train} & {duplicate_key(texts[i]) for i in valid}


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (*rows(), "no labelled rows"),
        (*rows(a=1, b=1), "Too few rows"),
        (["x", "X", "y", "Y"], ["a", "a", "b", "b"], "Too few rows"),
        (["x"], ["a", "b"], "1 texts but 2 labels"),
    ],
)
def test_impossible_splits_are_explained(texts, labels, message):
    with pytest.raises(DataError, match=message):
        split_validation(texts, labels, seed=0)


def random_words(rng, n):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(n))


def test_many_copies_that_differ_in_a_name_stay_on_one_side():
    rng = random.Random(0)
    tickets = [random_words(rng, 20) for _ in range(15)]
    texts = [f"{tickets[n % 15]} {random_words(rng, 1)}" for n in range(900)]
    train, valid = split_validation(texts, [n % 3 for n in range(900)], seed=0)
    assert valid and {row % 15 for row in train}.isdisjoint(row % 15 for row in valid)


def test_different_messages_on_one_form_each_count():
    rng = random.Random(0)
    form = random_words(rng, 40)
    texts = [f"{form} {random_words(rng, 2)}" for _ in range(300)]
    _, valid = split_examples(Examples(texts=texts, targets=["a", "b", "c"] * 100), seed=0)
    assert len(without_repeats(valid, print)) == 30
