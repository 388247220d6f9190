import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from textblend.text.folding import fold
from textblend.text.tokeniser import Tokeniser

CASED = [chr(c) for c in range(0x1C89) if chr(c).upper() != chr(c).lower()]


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("Hello WORLD", "hello world"),
        ("Straße STRASSE ẞ", "strasse strasse ss"),
        ("ΟΔΟΣ οδος", "οδοσ οδοσ"),
        ("İADE iade ıI", "iade iade ii"),
        ("ｆｕｌｌ ﬁ ²", "full fi 2"),
        ("a\tb\r\nc\0d\u00a0e\u200bf\u3000g", "a b  c d e f g"),
        ("\ufeffre\u00adfund ❤\ufe0f \u200f", "refund ❤ "),
        ("e\u0302\u0323", "e\u0323\u0302"),
        ("\ud800", "\ud800"),
    ],
)
def test_examples(text, folded):
    assert fold(text) == folded


@pytest.mark.parametrize("words", ["ma má mà mả mã mạ", "कल काल किल कुल", "ขาว ข่าว ข้าว"])
def test_marks_keep_words_apart(words):
    assert len(set(fold(words).split())) == len(words.split())


def test_case_makes_no_difference():
    for c in CASED:
        if c not in "\u019b\u0264":  # given capitals in Unicode 16
            assert fold(c) == fold(c.upper()) == fold(c.lower()) == fold(c.title()), ascii(c)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("aeiIİệộǖᾳᾴ한글가Å \u0301\u0307\u0323\u0328\u0345\u0e38\u0e48"))
def test_composition_makes_no_difference(text):
    for form in ("NFC", "NFD", "NFKC"):
        assert fold(unicodedata.normalize(form, text)) == fold(text)


def test_python_spaces_are_spaces():
    """The vocabulary builder splits with str.split before it folds."""
    assert {fold(chr(c)) for c in range(sys.maxunicode + 1) if chr(c).isspace()} == {" "}


def test_every_character_folds_as_in_the_tokenizers_library():
    library = Tokenizer.from_str(Tokeniser(["[PAD]", "[UNK]"]).to_json()).normalizer
    for start in range(0, sys.maxunicode + 1, 0x800):
        if start != 0xD800:  # the library takes no surrogates
            block = [chr(c) for c in range(start, start + 0x800)]
            text = (
                "".join(f"\u0345{c}\u0334." for c in block) if start < 0x20000 else "".join(block)
            )
            assert fold(text) == library.normalize_str(text), hex(start)
