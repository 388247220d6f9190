import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textblend.text.near_copies import group_near_copies

MESSAGE = "my parcel has not come and the tracking page shows nothing since last week, please help"
quick = settings(derandomize=True, deadline=None, max_examples=100)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Order 4411 is late", "order #98-220 is LATE!"),
        ("write to ann@example.org today", "write to bob@example.com today"),
        ("see https://example.org/a for the bill", "see https://example.org/b for the bill"),
        (f"Hello, {MESSAGE}", f"{MESSAGE}. Thanks"),
        (f"{MESSAGE} Ann", f"{MESSAGE} Bob"),
        ("我的订单 4411 还没有到货请帮我查一下", "我的订单9822还没有到货请帮我查一下"),
    ],
)
def test_these_are_near_copies(first, second):
    assert group_near_copies([first, "something else", second]).tolist() in ([0, 1, 0], [1, 0, 1])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("turn the light on", "turn the light off"),
        ("404", "500"),
        (MESSAGE, "my parcel came broken and the refund page shows an error"),
    ],
)
def test_these_are_not(first, second):
    assert len(set(group_near_copies([first, second]))) == 2


def test_different_messages_with_one_footer_stay_apart():
    rng = random.Random(0)

    def words(n):
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(n))

    footer = words(120)
    assert len(set(group_near_copies([f"{words(20)} {footer}" for _ in range(40)]))) == 40


def partition(texts):
    groups = group_near_copies(texts).tolist()
    pairs = list(zip(texts, groups, strict=True))
    return {frozenset(text for text, own in pairs if own == group) for group in groups}


@quick
@given(st.lists(st.text("ab1 é退\ud800\0@.", max_size=16), max_size=12), st.randoms())
def test_the_order_of_texts_and_their_repeats_make_no_difference(texts, rng):
    assert partition(rng.sample(texts * 2, 2 * len(texts))) == partition(texts)
