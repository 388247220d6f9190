"""The tokeniser of imported models, against the tokens that fastai 1 and spaCy gave."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textblend.text.fastai import NEWLINE, FastaiWords, split_english

RECORD = json.loads(Path(__file__).with_name("fastai1.json").read_text())
WORDS = FastaiWords(["xxbos", "xxunk", "xxmaj", "xxup"])
FRAGMENTS = [*"aB1 .,'’\"(-$%/#\n\t…İ", "n't", "Mr.", "<br />", "&#", "amp;", " @-@ ", "cannot"]


@pytest.mark.parametrize("number", range(len(RECORD["texts"])))
def test_tokens_are_fastais(number):
    tokens = [token.replace(NEWLINE, "\n") for token in WORDS.split(RECORD["texts"][number])]
    assert ["xxbos", *tokens] == RECORD["tokens"][number]


def test_a_mark_of_case_that_the_vocabulary_lacks_is_left_out():
    assert FastaiWords(["xxbos", "xxunk", "xxup"]).split("The END") == ["the", "xxup", "end"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.characters(), max_size=30).map("".join))
def test_splitting_loses_only_spaces_and_gives_tokens_that_can_be_stored(text):
    assert "".join(split_english(text)).replace(" ", "") == text.replace(" ", "")
    assert all(token and "\n" not in token for token in WORDS.split(text))


@pytest.mark.parametrize("unit", ["([", "ab", ".,", "12"])
def test_an_endless_run_comes_out_in_short_tokens(unit):
    assert 0 < max(map(len, WORDS.split("a &#" + unit * 20_000 + " " + unit * 20_000))) <= 200
