import bz2
import gzip
import importlib
import io
import lzma
import os
import random
import struct
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from textblend.data.formats.compression import ZSTD_MODULE
from textblend.data.word_vectors import MAX_LINE_BYTES, MAX_VECTOR_SIZE, VectorFile
from textblend.errors import DataError
from textblend.text.folding import fold

GLOVE = b"the 0.5 -1 2e-1\ncat 1 2 3\nsat 4 5 6\n"
VEC = b"3 3\n" + GLOVE.replace(b"\n", b" \n")
ODD_TOKENS = [
    *(t.encode() for t in [". . .", "at name@domain.com", "cat 66", "1 1/2", "cat\xa0flap"]),
    *(t.encode() for t in ["\xa0", "\x85", "cat\u2028sat", " ", ""]),
    b"cat\xc3",
]


def zipped(*contents, names=("a.txt", "b.txt")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in zip(names, contents, strict=False):
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {
    ".txt": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: importlib.import_module(ZSTD_MODULE).compress(content),
    ".zip": zipped,
}


@pytest.fixture
def opened(tmp_path):
    def write_and_open(content, suffix=".txt"):
        path = tmp_path / f"vectors{suffix}"
        path.write_bytes(content)
        return VectorFile(path)

    return write_and_open


def many_rows(n, size=3):
    return b"".join(b"w%d%s\n" % (i, b" %d.5" % i * size) for i in range(n))


def assert_is_the_sample(file):
    assert file.size == 3
    assert file.first_words(9) == ["the", "cat", "sat"]
    vectors = file.read(["sat", "dog", "the", "cat", "sat"])
    assert vectors.dtype == np.float32
    expected = [[4, 5, 6], [0, 0, 0], [0.5, -1, 0.2], [1, 2, 3], [4, 5, 6]]
    np.testing.assert_array_equal(vectors, np.float32(expected))


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("content", [GLOVE, VEC], ids=["glove", "vec"])
def test_each_format_under_each_compression(opened, content, suffix):
    assert_is_the_sample(opened(PACKERS[suffix](content), suffix))


def test_folders_in_a_zip_are_not_members(opened):
    content = zipped(b"", GLOVE, b"\0", names=["v/", "v/a.txt", "__MACOSX/v/._a.txt"])
    assert_is_the_sample(opened(content, ".ZIP"))


@pytest.mark.parametrize("header", [b"", b"4 3\n"])
@pytest.mark.parametrize("token", ODD_TOKENS)
def test_an_odd_token_shifts_nothing_and_matches_nothing(opened, header, token):
    row = token + b" 7 8 9\n"
    for content in row + GLOVE, GLOVE + row:
        file = opened(header + content)
        assert_is_the_sample(file)
        assert not file.read(["at", ".", "1", "7", "\ufffd", "cat\ufffd"]).any()


def test_numbers_are_words_even_on_the_first_line(opened):
    file = opened(b"2 3 4\nnan 5 6\n1.5 7 8\n")
    assert file.read(["2", "nan", "1.5"]).tolist() == [[3, 4], [5, 6], [7, 8]]


@pytest.mark.parametrize(
    ("tokens", "winner"),
    [
        ("Cat CAT cat cat", 2),
        ("cat Cat", 0),
        ("CAT Cat ｃａｔ", 0),
        ("Café café", 1),
        ("Λόγος λόγος", 1),
        ("Straße straße", 1),
        ("Maße maße masse", 2),
    ],
)
def test_the_exact_spelling_wins_or_else_the_first(opened, tokens, winner):
    file = opened("".join(f"{t} {i} 1\n" for i, t in enumerate(tokens.split())).encode())
    assert file.first_words(9) == [fold(tokens.split()[0])]
    assert file.read(file.first_words(1)).tolist() == [[winner, 1]]


def test_edge_sizes(opened):
    assert opened(GLOVE).read([]).shape == (0, 3)
    assert opened(GLOVE).first_words(0) == []
    assert opened(b"1 1\nthe 2\n<unk> 3\n").read(["<unk>"]).tolist() == [[3]]
    assert opened(b"the" + b" -1.234567890123456789e-01" * MAX_VECTOR_SIZE).size == MAX_VECTOR_SIZE


def test_only_what_is_needed_is_read(opened):
    file = opened(many_rows(30) + b"bad 1 x 3\nshort 1\nlast 1 2 3\n")
    assert file.read(["last"]).tolist() == [[1, 2, 3]]
    file = opened(many_rows(30) + b"x" * 2 * MAX_LINE_BYTES)
    assert len(file.first_words(30)) == 30


def test_memory_does_not_grow_with_the_file(opened):
    file = opened(gzip.compress(many_rows(5_000, 300), 1), ".gz")  # 10 MB
    file.first_words(1)  # loads the folding tables
    tracemalloc.start()
    try:
        assert file.read(["w4999"])[0, 0] == 4999.5
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


REFUSED = {
    "empty": (b"", "holds no word vectors"),
    "blank": (b"\xef\xbb\xbf\r\n \n", "holds no word vectors"),
    "only a header": (b"5 3\n", "holds no word vectors"),
    "word2vec binary": (b"1 3\nthe " + struct.pack("<3f", 0.1, -0.2, 0.3), "line 2: .*text form"),
    "fasttext binary": (struct.pack("<4i", 793712314, 12, 300, 5), "line 1: .*text form"),
    "long binary": (bytes(2 * MAX_LINE_BYTES), "line 1: .*text form"),
    "utf-16": (GLOVE.decode().encode("utf-16"), "line 1: .*not UTF-8"),
    "csv": (b"text,label\ngood film,1\n", "line 1: 'text,label' does not start a word vector"),
    "csv of vectors": (GLOVE.replace(b" ", b", "), "line 1: .*separated by spaces"),
    "labelled text": (b"good\t1\nvery bad film\t0\n", "line 1: .*word vector"),
    "word counts": (b"the 900\ncat 12\n", "line 1: .*word vector"),
    "word list": (b"the\ncat\n", "line 1: .*word vector"),
    "matrix": (b"0.1 0.2 0.3\n-0.4 0.5 0.6\n", "line 1: .*word vector"),
    "header too large": (b"3 4\n" + GLOVE, "line 2: .*have 3 numbers, but the header says 4"),
    "header too small": (b"3 2\n" + GLOVE, "line 2: .*have 3 numbers, but the header says 2"),
    "size zero": (b"1 0\nthe\n", "line 2: .*word vector"),
    "size over the limit": (many_rows(2, MAX_VECTOR_SIZE + 1), "line 1: .*limit of 4,096"),
    "long line": (GLOVE + b"1 " * MAX_LINE_BYTES, "line 4: .*longer than the limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_not_a_vector_file_is_refused_at_once(opened, case):
    content, message = REFUSED[case]
    with pytest.raises(DataError, match=rf"vectors\.txt.*{message}"):
        opened(content)


def test_a_zip_must_hold_one_file(opened):
    with pytest.raises(DataError, match=r"2 files: a\.txt, b\.txt\. Unzip the one"):
        opened(zipped(GLOVE, GLOVE), ".zip")
    with pytest.raises(DataError, match="holds no word vectors"):
        opened(zipped(), ".zip")


def test_a_path_must_name_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "absent.txt", "-":
        with pytest.raises(DataError, match=f"Cannot read {name}: "):
            VectorFile(Path(name))
    with pytest.raises(DataError, match="is a folder"):
        VectorFile(tmp_path)
    if hasattr(os, "mkfifo"):
        os.mkfifo("pipe")
        with pytest.raises(DataError, match="only once"):
            VectorFile(Path("pipe"))


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ("1 2", "the row has 2 of its 3 numbers"),
        ("", "the row has 0 of its 3 numbers"),
        *((f"1 {x} 3", f"'{x}' is not a finite") for x in ["x", "0,5", "nan", "-inf", "1e39"]),
    ],
)
def test_a_bad_row_that_is_wanted_is_named(opened, numbers, message):
    file = opened(f"\ndog {numbers}\n".encode() + GLOVE)
    with pytest.raises(DataError, match=rf"vectors\.txt, line 2: {message}"):
        file.read(["dog"])


def test_a_file_cut_short_is_refused_whichever_words_are_wanted(opened):
    with pytest.raises(DataError, match=r"line 4: .*after 3 of the 9 words"):
        opened(b"9 3\n" + GLOVE).read(["the"])
    with pytest.raises(DataError, match=r"line 4: .*cut short"):
        opened(GLOVE + b"dog 1 2").read(["the"])


@pytest.mark.parametrize("suffix", list(PACKERS)[1:])
def test_a_damaged_archive_is_refused(opened, suffix):
    packed = PACKERS[suffix](many_rows(3_000))
    for content in packed[: len(packed) // 2], packed[:-1], GLOVE:
        with pytest.raises(DataError, match=r"line [\d,]+: the file is damaged or cut short"):
            opened(content, suffix).read(["w0"])


@pytest.mark.parametrize("seed", range(40))
def test_layout_makes_no_difference(opened, seed):
    rng = random.Random(seed)
    size = rng.randint(2, 9)
    words = ["".join(rng.choices("aAbBя猫1.#", k=rng.randint(1, 2))) for _ in range(40)]
    vectors = np.random.default_rng(seed).normal(size=(len(words), size)).astype(np.float32)
    rows = [
        [w.encode(), *(str(x).encode() for x in v)] for w, v in zip(words, vectors, strict=True)
    ]
    for token in rng.sample(ODD_TOKENS, 4):
        rows.insert(rng.choice([0, rng.randrange(len(rows))]), [token, *[b"9"] * size])
    if rng.random() < 0.5:
        rows.insert(0, [b"%d" % len(rows), b"%d" % size])
    gap, end = rng.choice([b" ", b"\t", b"  "]), rng.choice([b"\n", b" \n", b"\r\n", b"\n \r\n"])
    content = rng.choice([b"", b"\xef\xbb\xbf"]) + end.join(map(gap.join, rows))
    file = opened(content + rng.choice([b"", end]))

    folded = [fold(word) for word in words]
    distinct = list(dict.fromkeys(folded))
    assert file.first_words(7) == distinct[:7]
    assert file.first_words(99) == distinct
    winners = [(words if word in words else folded).index(word) for word in distinct]
    np.testing.assert_array_equal(file.read(distinct), vectors[winners])


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_mutated_file_gives_finite_vectors_or_our_own_error(opened, suffix):
    rng = random.Random(0)
    for _ in range(200):
        content = bytearray(PACKERS[suffix](rng.choice([GLOVE, VEC])))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 1)] = rng.randbytes(rng.randint(0, 1))
        with suppress(DataError):
            file = opened(content, suffix)
            assert np.isfinite(file.read(file.first_words(9))).all()
