import dataclasses
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from students import (
    FRAGMENTS,
    SKIPPING,
    TEXTS,
    VOCABULARY,
    cluttered_texts,
    make_model,
    random_weights,
)

from textblend.errors import ConfigError, DataError
from textblend.evaluation.phrases import strongest_words
from textblend.runtime import explanation
from textblend.runtime.building import StudentWeights, build_model
from textblend.runtime.explanation import Phrase, group_phrases
from textblend.text.folding import fold, origins
from textblend.text.tokeniser import Tokeniser, Word

TOKENISER = Tokeniser(VOCABULARY)


def model_of(task="single", **shape):
    labels = ["s"] if task == "score" else [7, 8, 9]
    weights = random_weights(n_labels=len(labels), **shape)
    weights = dataclasses.replace(weights, head=weights.head / 4)
    return build_model(weights, vocabulary=VOCABULARY, labels=labels, task=task, training={})


def logits(model, text):
    outputs = model.outputs([text])[0].astype(np.float64)
    if model.task == "single":
        return np.log(outputs) - np.log(outputs).mean()
    return np.log(outputs / (1 - outputs)) if model.task == "multi" else outputs


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        ("single", {}),
        ("multi", {"widths": (3, 5), "n_filters": 100, "orders": ()}),
        ("score", {"widths": (1,), "n_filters": 5, "orders": (2,)}),
        ("single", {"token_table": True, "ngram_dim": 4, "orders": ()}),
        ("multi", {"token_table": True, "ngram_dim": 160, "orders": (2, 3)}),
        ("single", {"token_table": True, "orders": (2, 3), "damps_repeats": True}),
        ("single", {"entries": (5, 2), "orders": (2, 3), "damps_repeats": True}),
        ("multi", {"entries": (2, 0), "orders": ()}),
        ("single", {"token_table": True, "ngram_dim": 32, "orders": (2,), "is_diagonal": True}),
    ],
)
def test_the_base_and_the_contributions_add_up_to_the_logit(task, shape):
    model = model_of(task, **shape)
    for text in TEXTS:
        for label, logit in zip(model.labels, logits(model, text), strict=True):
            found = model.explain(text, label)
            total = found.base + sum(phrase.contribution for phrase in found.phrases)
            assert total == pytest.approx(logit, abs=2e-3) and found.logit == total
    assert model.explain(TEXTS[0]).label == model.labels[logits(model, TEXTS[0]).argmax()]


MODEL = model_of()


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([*FRAGMENTS, "½", "ß", "\ufe0f"]), max_size=12).map("".join))
def test_phrases_are_slices_of_the_text_that_leave_no_word_out(text):
    assert len(origins(text)) == len(fold(text))
    assert [i for word in TOKENISER.words(text) for i in word.ids] == TOKENISER.encode(text)
    found = MODEL.explain(text)
    assert all(text[p.start : p.end] == p.text != "" for p in found.phrases)
    assert all(one.end <= other.start for one, other in pairwise(found.phrases))
    assert sorted("".join(fold(p.text) for p in found.phrases).replace(" ", "")) == sorted(
        fold(text).replace(" ", "")
    )
    assert found.logit == pytest.approx(logits(MODEL, text).max(), abs=2e-3)


def test_offsets_are_into_the_text_as_it_was_typed():
    text = "  İADE Stra\u00adße\u00a0😀\ufe0f ½!"
    spans = [text[word.start : word.end] for word in TOKENISER.words(text)]
    assert spans == ["İADE", "Stra\u00adße", "😀\ufe0f", "½", "½", "½", "!"]


def test_a_phrase_never_ends_inside_a_letter_or_an_emoji():
    drawn = ["e\u0302\u0300", "👨\u200d👩\u200d👧", "👍🏽", "🇬🇧", "🇫🇷", "1\ufe0f\u20e3"]
    drawn += ["मे", "र्स", "\u1112\u116a\u11ab", "\uff76\uff9e", "語", "½"]
    text = "".join(drawn)
    words = list(Tokeniser(VOCABULARY[:2]).words(text))  # each character is a word by itself
    phrases = group_phrases(text, words, [0.0] * len(words))
    assert [phrase.text for phrase in phrases] == drawn


def test_a_phrase_never_ends_inside_a_contraction():
    text = "won't 'go' l’eau o'clock's,a' b"
    words = list(TOKENISER.words(text))
    phrases = group_phrases(text, words, [0.0] * len(TOKENISER.encode(text)))
    assert [phrase.text for phrase in phrases] == [
        *["won't", "'", "go", "'", "l’eau", "o'clock's", ",", "a", "'", "b"]
    ]


def test_the_words_that_decide_get_the_credit():
    embeddings = np.zeros((len(VOCABULARY), 3), np.float32)
    embeddings[[VOCABULARY.index(word) for word in ("my", "parcel", "card")]] = np.eye(3)
    pair = [[1, 0, 0], [0, 1, 0]]  # fires on "my parcel", and on neither word alone
    weights = StudentWeights(
        embeddings=embeddings,
        filters=[np.array([pair], np.float32), np.array([[[0, 0, 1]]], np.float32)],
        biases=[np.array([-1], np.float32), np.zeros(1, np.float32)],
        head=np.array([[3, -2, 0, 0]], np.float32),
        head_bias=np.array([0.5], np.float32),
    )
    model = build_model(weights, vocabulary=VOCABULARY, labels=["s"], task="score", training={})
    found = model.explain("Card, parcel is late. MY  parcel? card")
    assert found.base == pytest.approx(0.5)
    assert found.supporting() == [Phrase("MY  parcel", 22, 32, pytest.approx(3))]
    assert found.opposing() == [
        Phrase("Card", 0, 4, pytest.approx(-1)),
        Phrase("card", 34, 38, pytest.approx(-1)),
    ]


def test_a_word_gets_the_credit_for_its_row_of_the_token_table():
    weights = random_weights(n_labels=1, token_table=True, ngram_dim=32, orders=())
    weights.head[:], weights.token_table[:] = 0, 0
    weights.head[0, -1], weights.token_table[VOCABULARY.index("parcel"), -1] = 2, 3
    model = build_model(weights, vocabulary=VOCABULARY, labels=["s"], task="score", training={})
    found = model.explain("my parcel is late")
    assert found.supporting() == [Phrase("parcel", 3, 9, pytest.approx(2 * 3 / 4**0.5))]
    assert strongest_words(model, 5) == {"s": [("parcel", pytest.approx(2 * 3))]}


def test_a_phrase_has_at_most_three_words_that_pull_alike():
    words = [Word(2 * i, 2 * i + 1, [0]) for i in range(8)]
    phrases = group_phrases("a b c d e f g h", words, [1, 3, 4, 2, 2, 0.1, -1, -1])
    assert [(p.text, p.contribution) for p in phrases] == [
        *[("a", 1), ("b c d", 9), ("e", 2), ("f", 0.1), ("g h", -2)]
    ]


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(ConfigError, match=r"no label 'x'\. It has '7', '8', '9'"):
        MODEL.explain("a", "x")
    assert MODEL.explain("a", "8").label == 8
    with pytest.raises(DataError, match="not list"):
        MODEL.explain(["a"])
    with pytest.raises(DataError, match="at most 500,000 characters"):
        MODEL.explain(" " * 500_001)
    monkeypatch.setattr(explanation, "MAX_TOKENS", 5)
    with pytest.raises(DataError, match="5 tokens"):
        MODEL.explain("qzxvvkj")


def test_skipped_clutter_is_in_no_word_and_the_phrases_still_add_up():
    model = make_model(task="score", rules=SKIPPING)
    assert [phrase.text for phrase in model.explain("<p>late</p> a.com").phrases] == ["late"]
    for text in cluttered_texts(60)[:60]:
        found = model.explain(text)
        assert found.logit == pytest.approx(model.predict(text), abs=1e-4)
        assert all(one.end <= other.start for one, other in pairwise(found.phrases))
