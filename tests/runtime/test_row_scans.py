"""A scan of any bytes takes only rows that Python's own parsers read in the same way."""

import csv
import io
import json
import random
import sys
from functools import partial

import pytest

from textblend.data.formats.quotes import StrayQuotes
from textblend.runtime import _core

TEXT = "é\x7f a 日本 😀 \ud7ff\U0010ffff да"
ODD_BYTES = b'"\\\n\r\t\0 ,:{}[]ud0e-.\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xf0\xf4\xf5'
ROW = {"n": [0, -1.5e-30, {"text": 1}, [], True, None], "text": TEXT + '"\\/\n', "z": {}}
SCANS = {
    "plain": (
        _core.scan_plain,
        [TEXT, "a"],
        lambda text: [line.removesuffix("\r") for line in text.split("\n")[:-1]],
    ),
    "json": (
        partial(_core.scan_json, b"text\0"),
        [json.dumps(ROW), json.dumps(ROW, ensure_ascii=False, separators=",:")],
        lambda text: [json.loads(line)["text"] for line in text.split("\n")[:-1]],
    ),
    "csv": (
        partial(_core.scan_delimited, b",", 1, 2, True),
        [f"1,{TEXT}", f'"", "a, ""b""\r\n{TEXT}"'],
        lambda text: [
            cell
            for _, cell in csv.reader(io.StringIO(text, ""), skipinitialspace=True, strict=True)
        ],
    ),
}


@pytest.mark.parametrize("name", SCANS)
def test_damaged_rows_are_read_rightly_or_left(name):
    scan, rows, parse = SCANS[name]
    rng, n_taken = random.Random(0), 0
    for _ in range(3000):
        block = bytearray("".join(f"{row}\n" for row in rng.choices(rows, k=3)).encode())
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(block))
            block[at : at + rng.randrange(3)] = rng.choices(ODD_BYTES, k=rng.randrange(1, 3))
        texts, end, n_lines = scan(bytes(block), 0, 10)
        assert list(texts) == parse(block[:end].decode())
        assert n_lines == block[:end].count(b"\n")
        n_taken += len(texts)
    assert n_taken > 2000


def test_lines_that_might_be_rows_are_left():
    rng, n_taken = random.Random(0), 0
    parts, weights = ["a", "\n", ",", ", ", " ", "\u2028", '"'], [8, 5, 4, 1, 1, 1, 0.2]
    for _ in range(3000):
        width = rng.randint(2, 3)
        cells = ["".join(rng.choices(parts, weights, k=rng.randrange(15))) for _ in range(width)]
        csv.writer(rows := io.StringIO(), quoting=csv.QUOTE_ALL).writerows([cells, ["a"] * width])
        if _core.scan_delimited(b",", 0, width, True, rows.getvalue().encode(), 0, 2)[0]:
            assert StrayQuotes(",", width, []).are_rows(cells) is None
            n_taken += 1
    assert n_taken > 500


def test_no_white_space_counts_as_text():
    spaces = [chr(code) for code in range(sys.maxunicode // 17) if chr(code).isspace()]
    assert not any(_core.are_filled(["a", space * 2]) for space in ["", *spaces])
    assert _core.are_filled([" a", "\u3000の", "ế", "€"])
