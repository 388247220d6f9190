"""The C core's folded text: its symbols, its windows and its buffer, against Python."""

import random
import string
import sys
from itertools import product

import numpy as np
import pytest
from students import SKIPPING, VOCABULARY, make_model
from test_arrow_interface import Producer, integers

from textblend.runtime.kernels import available_kernels, encode_texts
from textblend.text.folding import folding_tables
from textblend.text.tokeniser import TextRules, Tokeniser

C_KERNELS = available_kernels()[1:]
pytestmark = pytest.mark.skipif(not C_KERNELS, reason="the C core is not built")

MARKS = "\u0301\u0307\u0323\u0334\u0345\u0e38\u0e48\u0651\u064e\u0f71\u0f72"
LETTERS = "жιกب\u1112\u1161\u11ab\U0001d400\U00010428"
# Forms that end in marks, start with marks, are empty or are too long to be simple.
COMPOSED = "éệİżᾴ\u0344\u0f73\u00ad\u200b\u00a8한하ﬃ…\ufdfa\U00010400"


def joining(characters):
    return [start + c for c in characters for start in ("", "##")]


def vocabulary(rng, n_before):
    """`n_before` other joiners take the shortest symbols."""
    others = map(chr, range(0x20000, 0x20000 + n_before))
    common = f"ai{LETTERS}{MARKS}"
    pieces = {"".join(rng.choices(common[:4], k=rng.randint(2, 14))) for _ in range(300)}
    pieces |= {c * n for c in "aж" for n in (31, 32, 33)}
    known = joining([*others, *dict.fromkeys(common + string.ascii_lowercase + string.digits)])
    return ["[PAD]", "[UNK]", *known, *joining(sorted(pieces)), "語", ".", "語語", "a."]


@pytest.mark.parametrize(("n_before", "folding"), [(0, 1), (90, 2), (3070, 1), (98_300, 2)])
def test_symbols_of_every_size(n_before, folding):
    rng = random.Random(0)
    tokeniser = Tokeniser(vocabulary(rng, n_before), TextRules(folding))
    texts = [c * n for c in "aж語🦆\u0301\u00ad한" for n in (32, 33, 64, 65, 1100)]
    texts += ["a" * n + end for n in range(58, 66) for end in ("é\u0323", "i\u00ad\u0307", "语")]
    for _ in range(60):
        some = rng.sample(f"aaiiжжιι  I.語谢🦆\ud800{LETTERS}{MARKS}{COMPOSED}", rng.randint(2, 9))
        texts.append("".join(rng.choices(some, k=rng.choice([20, 100, 1000]))))
    expected = [token for text in texts for token in tokeniser.encode(text)]
    for kernel in C_KERNELS:
        assert encode_texts(tokeniser, texts, kernel=kernel)[0].tolist() == expected, kernel


@pytest.mark.parametrize("folding", [1, 2])
def test_the_form_of_every_character_that_folds(folding):
    """Each has a text to itself, since one form that is not simple slows its whole window."""
    mapping, classes, _ = folding_tables(folding)
    known = sorted({*"".join(mapping.values()), *classes} - {" "})
    joiners = {c for c in known if (c.isalnum() if c.isascii() else ord(c) % 3)}
    pieces = ["[PAD]", "[UNK]", *known, *(f"##{c}" for c in sorted(joiners))]
    tokeniser = Tokeniser(pieces, TextRules(folding))
    characters = [*(chr(c) for c in mapping if not 0xAD00 <= c < 0xD700), *classes]
    texts = [text for c in characters for text in (f"i{c}", f"é{c}", f"{c}\u0323")]
    ids, _ = encode_texts(tokeniser, texts, kernel=C_KERNELS[-1])
    assert ids.tolist() == tokeniser.encode(" ".join(texts))


def test_bytes_that_are_not_utf8_are_read_as_python_replaces_them():
    rng = random.Random(0)
    parts = [
        bytes([byte]) for byte in b"a \x80\x8f\x90\xa0\xbf\xc0\xc2\xe0\xe1\xf0\xf1\xf4\xf5\xff"
    ]
    texts = [b"".join(rng.choices(parts, k=rng.choice([3, 8, 150]))) for _ in range(600)]
    texts += [b"a" * n + end for n in range(60, 66) for end in (b"\xd0", b"\xe8\xaa", b"\xd0a")]
    texts += [b"\xff" * 2000, b"\x80" * 2000]
    endings = (b"\x80", b"\xe0\x80", b"\xe8\xaa", "語".encode())  # of a signature, if short enough
    texts += [b"late\n--\n" + end * n for end in endings for n in (248, 249, 497, 498, 3000)]
    offsets = integers("i", 0, *np.cumsum([*map(len, texts)]))
    column = Producer("u", {"length": len(texts), "buffers": [None, offsets, b"".join(texts)]})
    model = make_model(vocabulary=[*VOCABULARY[:-1], "\ufffd"], rules=SKIPPING)
    expected = model.predict_proba([text.decode(errors="replace") for text in texts])
    np.testing.assert_array_equal(model.predict_proba(column), expected)


def colliding_words():
    """A key is hashed as the sum of its first eight bytes and its last four, which these share."""
    return [
        f"{start}word{''.join(chr(ord('a') + ord('z') - ord(c)) for c in start)}"
        for start in map("".join, product("abcdefg", repeat=4))
    ]


def test_pieces_whose_hashes_collide_are_found():
    words = colliding_words()
    pieces = ["[PAD]", "[UNK]", *joining([*string.ascii_lowercase, *words[1:], "a" * 20])]
    tokeniser = Tokeniser(pieces)
    texts = [*words, *map(str.__add__, words, reversed(words)), "a" * 21]
    expected = tokeniser.encode(" ".join(texts))
    for kernel in C_KERNELS:
        assert encode_texts(tokeniser, texts, kernel=kernel)[0].tolist() == expected, kernel


@pytest.mark.parametrize("repeated", [0, 40, 1000, -1])
def test_a_repeat_among_colliding_pieces_is_refused(repeated):
    from textblend.runtime import _core

    words = colliding_words()[::-1]
    pieces = ["[PAD]", "[UNK]", *joining(string.ascii_lowercase), *words, words[repeated], ""]
    with pytest.raises(ValueError, match="invalid"):
        _core.Tokeniser("\n".join(pieces).encode(), 1, 0)


def test_predicting_leaves_no_copy_on_a_string():
    text = "".join(["возврат "] * 100)
    size = sys.getsizeof(text)
    make_model().predict(text)
    assert sys.getsizeof(text) == size
