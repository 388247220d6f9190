"""Usual rows are read many at a time, which must change no text and no message."""

import csv
import gzip
import io
import json
import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textblend.data.formats import batches, delimited, files, parquet, quotes, table
from textblend.data.formats.batches import TextBatch
from textblend.data.options import ReadOptions
from textblend.data.reader import each_row, stream_batches, stream_texts
from textblend.errors import DataError

ODD_JSON = [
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
ODD_JSON += ['{"a": {"b": "nested"}, "a.b": "flat"}', '{"a": {"b": "x"}, "a": {}}', '{"a": "b"}']
ODD_CSV = [
    *["", ",", ",,", "1", "1,a", "1,a,b,c", "1,a,b,", "Total,12,3", "total,,", '1,"a" ,b'],
    *['1, "a",b', '1,\t"a",b', '1,\xa0"a",b', '1,a"b,c', "1,'=a,b", "1,'a,b", "1,a\rb,c"],
    *['1,"stray,b\n2,caught,b\n3,caught,a\n4,end",b', '1,"a,b\nc,d,e\nf,g",h', '1,"a\r\n\nb",c'],
    *['1,"a, b\nc, d, e\nf",b', '1,"a\x0b2,c,b\x0b3,d,b\ne",b', '1,"open,b\n2,a,b\n3,"c",b'],
]
ODD_LINES = ["", " ", "\u3000\u2003", "\x1c", "a\rb", "a\r", "\0", "\ufeffa", "\x85"]
WORDS = [
    "card",
    "é",
    "日本",
    "😀",
    "да",
    " ",
    "\t",
    "\u3000",
    '"',
    "'",
    ",",
    ", ",
    "\\",
    "\n",
    "\n",
]


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(table, "SAMPLE_ROWS", 20)
    monkeypatch.setattr(quotes, "_N_ROWS_TO_LEARN", 80)
    monkeypatch.setattr(batches, "_MAX_ROWS", 9)
    monkeypatch.setattr(batches, "_UNSCANNED_BYTES", 60)


def outcome(path, options):
    """All that a user could notice, and how many rows came in batches."""
    reading, rows = stream_batches([path], options, before_wait=lambda: None)
    found, error = [], None
    try:
        found.extend(rows)
    except DataError as failure:
        error = str(failure)
    n_batched = sum(len(row.texts) for row in found if isinstance(row, TextBatch))
    return (list(each_row(found)), reading.skipped, reading.notes, error), n_batched


def n_batched_alike(path, options, monkeypatch):
    quick, n_batched = outcome(path, options)
    with monkeypatch.context() as patch:
        patch.setattr(batches, "_HAS_CORE", False)
        assert (quick, 0) == outcome(path, options)
    return n_batched


def row_of(kind, rng, number, text):
    if kind == "txt":
        return text.replace("\n", " ")
    if kind in ("jsonl", "nested.jsonl"):
        row = {"n": [number, -0.5e-9, None], "text": text, "a": {"b": text, "c": True}}
        return json.dumps(row, ensure_ascii=rng.random() < 0.5)
    cells = [text] if kind == "one.csv" else [number, text, rng.choice("ab")]
    writer = csv.writer(line := io.StringIO(), delimiter="\t" if kind == "tsv" else ",")
    writer.writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def messy_file(kind, rng):
    header = {"csv": ["id,text,tag"], "tsv": ["id\ttext\ttag"], "one.csv": ["text"]}.get(kind, [])
    odd = ODD_LINES if kind == "txt" else ODD_JSON if "json" in kind else ODD_CSV
    # Python reads the first 8 kB at once, and no scan sees them.
    lines = header + [row_of(kind, rng, n, "word " * 25) for n in range(70)]
    for number in range(200):
        if rng.random() < 0.1:
            lines.append(rng.choice(odd).replace(",", "\t" if kind == "tsv" else ","))
            if kind == "one.csv" or "open" in lines[-1]:  # these can end the reading
                del lines[len(lines) - (number < 180) :]
        else:
            text = "".join(rng.choices(WORDS, k=rng.randrange(12)))
            lines.append(row_of(kind, rng, number, text))
    lines += rng.choice([[], [""], ["Total,12,3", ""], ["Total,12,3", ",,", ""]])
    content = bytearray(rng.choice(["\n", "\n", "\r\n"]).join(lines).encode())
    if rng.random() < 0.3:
        content[-rng.randrange(1, 1000)] = rng.choice(b'\xff\x80\xe2"\r\n')
    return bytes(content)


@pytest.mark.parametrize("kind", ["jsonl", "nested.jsonl", "csv", "tsv", "one.csv", "txt"])
def test_batches_give_what_single_rows_do(write, kind, monkeypatch):
    rng, n_batched, n_files = random.Random(0), 0, 15
    columns = {"txt": (), "nested.jsonl": ("a.b",)}.get(kind, ("text",))
    for _ in range(n_files):
        monkeypatch.setattr(batches, "_BLOCK_BYTES", rng.choice([150, 1000, 1 << 20]))
        content, name = messy_file(kind, rng), f"a.{kind}"
        if rng.random() < 0.2:
            content, name = gzip.compress(content)[: rng.choice([None, -30])], f"{name}.gz"
        n_batched += n_batched_alike(
            write(content, name), ReadOptions(text_columns=columns), monkeypatch
        )
    assert n_batched > 10 * n_files


@pytest.mark.parametrize("type", [pa.string(), pa.large_string()])
def test_batches_of_parquet_give_what_single_rows_do(tmp_path, type, monkeypatch):
    monkeypatch.setattr(parquet, "_TEXT_BATCH_ROWS", 10)
    cells = [f"é {n}".encode() for n in range(200)]
    cells[100:160:12] = [None, b"", "\u3000".encode(), b"\xff", cells[149]]
    texts = pa.array(cells, pa.binary()).view(pa.string()).cast(type)
    pq.write_table(pa.table({"id": range(200), "text": texts}), path := tmp_path / "a.parquet")
    assert n_batched_alike(path, ReadOptions(), monkeypatch) >= 150


def test_another_encoding_is_not_taken_for_utf_8(texts):
    assert texts("Ã©\n".encode("cp1252") * 9000, "a.txt", encoding="cp1252") == ["Ã©"] * 9000


def test_a_batch_can_wait_on_disk(write):
    rows = list(stream_batches([write("some text\n" * 2000, "a.txt")], ReadOptions())[1])
    assert isinstance(rows[-1], TextBatch)
    assert list(each_row(pickle.loads(pickle.dumps(rows)))) == [("some text", None)] * 2000


@pytest.mark.parametrize("key", ["té xt", 'a"b', "a\\b", "a\tb", "class", "a\0b"])
def test_any_key_can_hold_the_text(write, key):
    path = write("".join(json.dumps({key: str(n)}) + "\n" for n in range(1200)), "a.jsonl")
    rows = stream_texts([path], ReadOptions(text_columns=(key,)))[1]
    assert [text for text, _ in rows] == [str(n) for n in range(1200)]


@pytest.mark.parametrize(
    ("name", "row", "last"),
    [
        ("a.jsonl", '{"text": "a"}\n', "a" * 501),
        ("a.txt", "some words\n", "a\r" * 300),
        ("a.csv", "text,label\n", '"' + "a\n" * 300),
    ],
)
def test_a_late_long_row_is_named(texts, monkeypatch, name, row, last):
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 400)
    for module in files, delimited:
        monkeypatch.setattr(module, "MAX_TEXT_CHARACTERS", 500)
    with pytest.raises(DataError, match="line 1,201: the row is longer"):
        texts(row * 1200 + last + "\n", name, text_columns=("text",) * (name == "a.csv"))
