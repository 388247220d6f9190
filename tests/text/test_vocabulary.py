import pytest

from textblend.errors import ConfigError, DataError
from textblend.text.tokeniser import Tokeniser
from textblend.text.vocabulary import build_vocabulary

SMALLEST = 106  # [PAD], [UNK] and printable ASCII


def pieces_of(text, vocabulary):
    return [vocabulary[index] for index in Tokeniser(vocabulary).encode(text)]


def test_repeated_words_are_whole_and_commonest_first():
    vocabulary = build_vocabulary(["Refund refund REFUND", "parcel parcel once"], max_size=1000)
    assert vocabulary[:4] == ["[PAD]", "[UNK]", "refund", "parcel"]
    assert pieces_of("once", vocabulary) == ["o", "##n", "##c", "##e"]


def test_letters_join_while_han_punctuation_and_emoji_stand_alone():
    vocabulary = build_vocabulary(["退款，привет😀😀 \ud800"] * 2, max_size=1000)
    expected = ["款", "退", ",", "привет", "😀", "[UNK]", "п", "##р"]
    assert pieces_of("款退，Привет😀🦆пр", vocabulary) == expected


def test_teacher_pieces_are_folded_and_filtered():
    pieces = ["[CLS]", "Play", "##ING", "привет", "a-b", "##", "", "x" * 33]
    vocabulary = build_vocabulary(["ok"], pieces=pieces, max_size=1000)
    assert set(vocabulary) - set(build_vocabulary([], max_size=1000)) == {"play", "##ing"}


def test_pieces_that_the_corpus_needs_come_before_other_pieces():
    pieces = ["unused", "spare", "play", "##ing"]
    vocabulary = build_vocabulary(["playing"], pieces=pieces, max_size=SMALLEST + 2)
    assert pieces_of("playing", vocabulary) == ["play", "##ing"]


def test_a_full_vocabulary_keeps_room_for_useful_pieces():
    texts = [f"w{number}ing" for number in range(200)] * 2
    vocabulary = build_vocabulary(texts, pieces=["##ing"], max_size=SMALLEST + 20)
    assert len(vocabulary) == SMALLEST + 20
    assert "##ing" in vocabulary


def test_the_commonest_characters_win_when_room_is_short():
    vocabulary = build_vocabulary(["一 二二 三三三"], max_size=SMALLEST + 2)
    assert pieces_of("一二三", vocabulary) == ["[UNK]", "二", "三"]


def test_the_order_of_texts_makes_no_difference():
    texts = ["pear apple é", "fig apple ü", "fig pear plum"]
    assert build_vocabulary(texts, max_size=110) == build_vocabulary(texts[::-1], max_size=110)


def test_too_small_a_size_is_refused():
    with pytest.raises(ConfigError, match=f"at least {SMALLEST}"):
        build_vocabulary(["ok"], max_size=SMALLEST - 1)


def test_special_tokens_in_a_text_are_ordinary_text():
    assert pieces_of("[PAD]", build_vocabulary(["pad pad"], max_size=200)) == ["[", "pad", "]"]


def test_a_long_run_is_cut_into_words():
    vocabulary = build_vocabulary([], max_size=200)
    assert pieces_of("a" * 34, vocabulary) == ["a", *["##a"] * 31, "a", "##a"]


@pytest.mark.parametrize("pieces", [["a", "a"], [""], ["a b"], ["\ud800"], ["#", "###"]])
def test_an_unusable_vocabulary_is_refused(pieces):
    with pytest.raises(DataError):
        Tokeniser(["[PAD]", "[UNK]", *pieces])
