"""Dotted paths name the fields inside a row."""

import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textblend.data.field_paths import value_at
from textblend.data.formats.batches import TextBatch
from textblend.data.options import ReadOptions
from textblend.data.reader import each_row, read_labelled, stream_batches, stream_records
from textblend.data.sources import as_source
from textblend.errors import DataError

LONG, SHORT = "my parcel has still not come to me", "a late parcel"

RECORD = {
    "a.b": 1,
    "a": {"b": 2, "c": {"d.e": 3}, "0": 4},
    "tags": [{"name": "x", "ids": [1, 2]}, {"name": "y", "ids": [3]}, {}],
    "none": [],
}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *[("a.b", 1), ("a.c.d.e", 3), ("a.0", 4), ("tags.1.name", "y"), ("tags.0.ids.1", 2)],
        *[("tags.name", ["x", "y"]), ("tags.ids", [1, 2, 3]), ("none.name", [])],
        *[(path, None) for path in ("", ".", "b", "a.x", "a.b.c", "tags.3", "tags.x")],
    ],
)
def test_the_value_at_a_path(path, value):
    assert value_at(RECORD, path) == value


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "memory"])
def test_a_path_serves_wherever_a_column_is_named(write, tmp_path, kind):
    rows = [{"in": {"head": "hi", "main": "x"}, "m": {"team": "a", "w": 2, "age": "old"}}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    data = {"jsonl": write(lines(*rows), "a.jsonl"), "parquet": tmp_path / "a.parquet"}
    options = ReadOptions(
        text_columns=("in.head", "IN.Main"), label_columns=("m.team",), weight_column="m.w"
    )
    source = as_source(data.get(kind, rows), labelled=True)
    (record,) = stream_records(source, options, ["m.age"])[1]
    assert (record.example, record.extras) == (("hi x", "a", 2.0), ["old"])


@pytest.mark.parametrize(
    "row",
    [
        {"title": SHORT, "page": {"text": LONG}},
        {"title": SHORT, "page": {"content": LONG, "url": "x"}},
        {"data": {"text": LONG}},
        {"message": {"body": LONG}},
        {"id": 1, "data": {"ticket": LONG}},
        {"text": LONG, "quoted": {"text": LONG * 2}},
        {"body": LONG, "user": {"description": SHORT}},
    ],
)
def test_the_text_is_found_among_nested_fields(texts, row):
    assert texts(lines(row), "a.jsonl") == texts(json.dumps([row]), "a.json") == [LONG]


@pytest.mark.parametrize(
    ("row", "path"),
    [
        ({"description": SHORT, "page": {"text": LONG}}, "page.text"),
        ({"title": SHORT, "page": {"words": LONG}}, "page.words"),
        ({"title": SHORT, "messages": [{"content": LONG}]}, "messages.0.content"),
        ({"text": {"raw": LONG, "n": 1}, "summary": {"words": LONG}}, "text.raw"),
        ({"full_text": SHORT, "user": {"description": LONG}}, "user.description"),
    ],
)
def test_a_doubtful_text_is_refused_with_a_path_that_works(texts, row, path):
    with pytest.raises(DataError, match=f"'{re.escape(path)}'.*--text-column"):
        texts(lines(row), "a.jsonl")
    assert texts(lines(row), "a.jsonl", text_columns=(path,)) == [LONG]


def test_a_label_that_is_an_object_is_refused_with_a_path_that_works(read):
    content = lines({"text": "x", "tags": {"tags": [{"name": "a"}, {"name": "b"}]}})
    with pytest.raises(DataError, match=r"--label-column: 'tags\.tags\.name'"):
        read(content, "a.jsonl")
    assert read(content, "a.jsonl", label_columns=("tags.tags.name",))[1] == [("x", ("a", "b"))]


def test_nested_labels_and_scores_have_the_usual_names(read):
    content = lines(*[{"lang": "en", "data": {"text": LONG, "label": "a", "score": 2.5}}] * 3)
    reading, rows = read(content, "a.jsonl")
    assert (rows[0], reading.is_label_guessed) == ((LONG, "a"), False)
    for known in (), ("data.score",):
        assert read(content, "a.jsonl", task="score", known_labels=known)[1][0] == (LONG, 2.5)


def test_nested_and_flat_files_are_one_dataset(write):
    paths = [write(lines({"data": {"text": "x", "label": "a"}}), "a.jsonl")] * 2
    examples = read_labelled([*paths, write("text,label\ny,b\n")], ReadOptions())[1]
    assert (examples.texts, examples.targets) == (["x", "x", "y"], ["a", "a", "b"])


def test_nested_texts_are_batched_and_none_is_lost(write):
    rng = random.Random(0)
    expected = [f"page {n} " * 20 for n in range(3000)]
    rows = [{"n": 1, "page": {"text": text}} for text in expected]
    for at, odd in zip(rng.sample(range(2900, 3000), 3), [None, "x", {}], strict=True):
        rows[at]["page"], expected[at] = odd, None
    found = list(stream_batches([write(lines(*rows), "a.jsonl")], ReadOptions())[1])
    assert any(isinstance(row, TextBatch) for row in found)
    assert [text for text, _ in each_row(found)] == expected
