"""JSON Lines are read many at a time where that can change nothing."""

import json
import random
from types import SimpleNamespace

import pytest

from textblend.data.formats import files, table
from textblend.data.formats.files import InputFile
from textblend.data.options import ReadOptions
from textblend.data.reader import each_row, stream_batches, stream_texts
from textblend.data.writers.predictions import Batcher
from textblend.errors import DataError

ODD_LINES = [
    *["", "  ", "null", '"text"', '["text"]', "{", "{}", '{"text": "cut', '"}', "[" * 5000],
    *['{"Text": "other case"}', '{"text": null}', '{"text": 1.25}', '{"text": true}'],
    *['{"text": ["a"]}', '{"text": NaN}', '{"text": "a", "text": "b"}', '{"text": "\\ud800\t"}'],
    *['\ufeff{"text": "joined"}', ' {"text": "spaces"} ', '{"text": "comma"},', '{"text": "a"}]'],
    '{"text": "a"}, {"text": "b"}',
    '{"text": "\u2028\x0b\x85"}',
    # As many values as lines, but not one on each.
    '{"text": "a"}, "x", {"text": "b"}\n{"text": "c", "list": [1\n2]}',
    '{"text": "one\nof two"}',
    *['{"text": "a", "n": NaN}', '{"text": "a", "n": 01}', '{"text": "a", "n": "\\x"}'],
    *['{"text": "a", "n": 1e999}', '{"text": "a", "n": ' + "9" * 4000 + "}", '{"text": "a",}'],
    *['{"te\\u0078t": "escaped"}', '{"text": "\\ud83d\\ude00"}', '{"text": "\\udc00"}'],
    *['{"text": "a", "n": ' + "[" * 5000 + "]" * 5000 + "}", '{"text": "a", "te\\u0078t": "b"}'],
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 100)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_batches_give_what_single_rows_do(write, end):
    rng = random.Random(0)
    lines = [json.dumps({"n": n, "text": "é " * rng.randrange(9)}) for n in range(3000)]
    lines[1100 : 1100 + 20 * 2 * len(ODD_LINES) : 20] = rng.sample(
        ODD_LINES * 2, 2 * len(ODD_LINES)
    )
    path = write(end.join(lines), "a.jsonl")
    reading, rows = stream_batches([path], ReadOptions())
    found = list(rows)
    plain_reading, plain = stream_texts([path], ReadOptions(), keep_columns=True)  # has no batches
    assert sum(isinstance(row, table.TextBatch) for row in found) > 100
    assert [text for text, _ in each_row(found)] == [text for text, _ in plain]
    assert reading.skipped == plain_reading.skipped


@pytest.mark.parametrize("key", ["té xt", 'a"b', "a\\b", "a\tb", "class"])
def test_any_key_can_hold_the_text(write, key):
    path = write("".join(json.dumps({key: str(n)}) + "\n" for n in range(1200)), "a.jsonl")
    rows = stream_texts([path], ReadOptions(text_columns=(key,)))[1]
    assert [text for text, _ in rows] == [str(n) for n in range(1200)]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_hold_the_same_lines(write, seed):
    parts = ["\n", "\r", "\r\n", "é", "\u2028", "a" * 98, "b"]
    path = str(write("".join(random.Random(seed).choices(parts, k=400)), "a.txt"))
    with InputFile(path, "utf-8") as one, InputFile(path, "utf-8") as other:
        found = [line for block in one.blocks() for line in block]
        assert found == [line.rstrip("\r\n") for line in other.lines()]


def test_a_late_long_line_is_named(texts, monkeypatch):
    monkeypatch.setattr(files, "MAX_TEXT_CHARACTERS", 500)
    with pytest.raises(DataError, match="line 1,201: the row is longer"):
        texts('{"text": "a"}\n' * 1200 + json.dumps({"text": "a" * 500}) + "\n", "a.jsonl")


def test_long_text_batches_do_not_make_output_batches_longer():
    texts = [str(n) for n in range(5200)]
    rows = [
        (None, None),
        table.TextBatch(texts[:4095]),
        (None, None),
        table.TextBatch(texts[4095:]),
    ]
    echo = SimpleNamespace(predict=lambda texts: [list(texts)], count_accepted=len)
    batches = []
    Batcher(echo).run(rows, SimpleNamespace(kept=None), batches.append)
    assert [len(batch.predictions[0]) for batch in batches] == [1024] * 5 + [82]
    found = [text for batch in batches for text in batch.predictions[0]]
    assert found == [None, *texts[:4095], None, *texts[4095:]]
