"""The Python tokeniser and each kernel's, against the `tokenizers` library."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from students import CORPUS, FRAGMENTS, VOCABULARY, bucket
from tokenizers import Tokenizer

from textblend.errors import DataError
from textblend.runtime.kernels import available_kernels, encode_texts
from textblend.runtime.ngrams import ngram_buckets
from textblend.text.folding import fold
from textblend.text.tokeniser import TextRules, Tokeniser

TOKENISER = Tokeniser(VOCABULARY)
LIBRARY = Tokenizer.from_str(TOKENISER.to_json())

needs_c = pytest.mark.skipif(available_kernels() == ("numpy",), reason="the C core is not built")

fragments = st.sampled_from(FRAGMENTS)
ascii_texts = st.text(st.characters(max_codepoint=127), max_size=200)
texts = st.lists(fragments | fragments | st.text(max_size=5) | ascii_texts).map("".join)


def assert_all_agree(tokeniser, library, text):
    expected = library.encode(text).ids
    for kernel in available_kernels():
        assert encode_texts(tokeniser, [text], kernel=kernel)[0].tolist() == expected, kernel


@settings(derandomize=True, deadline=None, max_examples=400)
@given(texts)
def test_any_text(text):
    assert_all_agree(TOKENISER, LIBRARY, text)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    joiners=st.sets(st.sampled_from("ab1-]^\\&ж")),
    pieces=st.sets(st.text("ab1-ж#", min_size=1, max_size=4)),
    text=st.text("abAB1-]^\\&жЖ# ", min_size=20, max_size=100),
)
def test_any_vocabulary(joiners, pieces, text):
    entries = joiners | {f"##{piece}" for piece in joiners | pieces} | pieces
    tokeniser = Tokeniser(["[PAD]", "[UNK]", *sorted(entries - {"###"})])
    assert_all_agree(tokeniser, Tokenizer.from_str(tokeniser.to_json()), text)


def test_the_packed_folding_tables_are_current():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/pack_folding.py")
    assert script["PATH"].read_text() == script["source"]()


@needs_c
@pytest.mark.parametrize(
    "pieces",
    [
        *(b"", b"[PAD]\n", b"[UNK]\n[PAD]\n", b"[PAD]\n[UNK]", b"[PAD]\n[UNK]a\n"),
        *(
            b"[PAD]\n[UNK]\n" + b"".join(piece + b"\n" for piece in pieces.split(b","))
            for pieces in [
                *(b"", b"a,,b", b"a b", b"\0", b"\r", b"\x7f", b"[PAD]", b"[UNK]", b"##[PAD]"),
                *(b"a,a", b"##a,##a", b"a,##a", b"##", b"##,##", b"#,##", b"#,###", b"###,####"),
                *(b"a" * n + b"," + b"a" * m for n in (12, 13, 200) for m in (12, 13, 200)),
                *(b"\x80", b"\xc0\xa1", b"\xc3", b"\xe0\x80\xa1", b"\xed\xa0\x80", b"\xef\xbf"),
                *(b"\xef\xbf\xbd", b"\xf0\x9f\xa6", b"\xf4\x8f\xbf\xbf", b"\xf4\x90\x80\x80"),
            ]
        ),
    ],
    ids=lambda pieces: repr(pieces[-16:]),
)
def test_c_accepts_the_vocabularies_that_python_does(pieces):
    from textblend.runtime import _core

    try:
        Tokeniser(pieces.decode().split("\n")[:-1])
    except (UnicodeDecodeError, DataError):
        with pytest.raises(ValueError):
            _core.Tokeniser(pieces, 1, 0)
    else:
        _core.Tokeniser(pieces, 1, 0)


@needs_c
@pytest.mark.parametrize("version", [1, 2])
def test_c_folds_every_character_as_python_does(version):
    marked = "".join(f"\u0345{chr(c)}\u0334." for c in range(0x20000) if not 0xD800 <= c < 0xE000)
    text = marked + "".join(map(chr, range(0x20000, sys.maxunicode + 1)))
    folded = fold(text, version).replace(" ", "")
    known = sorted({c for c in folded if c < "\U00030000"})
    ids = {c: index for index, c in enumerate(known, start=2)}
    tokeniser = Tokeniser(["[PAD]", "[UNK]", *known], TextRules(version))
    found, _ = encode_texts(tokeniser, [text], kernel="baseline")
    np.testing.assert_array_equal(found, [ids.get(c, 1) for c in folded])


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("n_copies", [0, 1, 500])
def test_offsets_delimit_texts(kernel, n_copies):
    texts = ["", *CORPUS, ""] * n_copies
    ids, offsets = encode_texts(TOKENISER, iter(texts), kernel=kernel)
    assert (ids.dtype, offsets.dtype) == (np.int32, np.int64)
    expected = [encoding.ids for encoding in map(LIBRARY.encode, texts[:11])] * n_copies
    assert [part.tolist() for part in np.split(ids, offsets)[1:-1]] == expected


@pytest.mark.parametrize("orders", [(1, 2, 3), (2, 3), (3,), ()])
def test_ngrams_stay_within_their_text(orders):
    texts = [[], [5], [7, 29999], [], [3, 1, 4, 1, 5], []]
    offsets = np.cumsum([0, *map(len, texts)])
    buckets = ngram_buckets(np.concatenate(texts).astype(np.int32), offsets, orders, 20)
    expected = [[bucket(ids, t, k, 20) for k in orders] for ids in texts for t in range(len(ids))]
    assert buckets.tolist() == expected
