import copy
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adapter_kit import cue_model
from doc_pages import run_example

from textblend.errors import ConfigError

pytest.importorskip("datatrove")

from datatrove.data import Document
from datatrove.pipeline.writers import ParquetWriter

from textblend.datatrove import TextBlendFilter

TEXTS = ["card", "parcel", "card\nparcel", "hello"]


def kept(model, **arguments):
    documents = [Document(text, str(number)) for number, text in enumerate(TEXTS)]
    return list(copy.deepcopy(TextBlendFilter(model, **arguments))(iter(documents)))


def test_the_pipeline_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cue_model().save("tickets.tblend")
    Path("documents").mkdir()
    for shard in "ab":
        rows = [{"id": f"{shard}{n}", "text": f"{TEXTS[n % 2]}\n{n}"} for n in range(300)]
        pq.write_table(pa.Table.from_pylist(rows), f"documents/{shard}.parquet")
    run_example("filtering.md", "In a datatrove pipeline")
    for folder, first, label in ("kept", 0, "billing"), ("dropped", 1, "delivery"):
        rows = pq.read_table(folder).to_pylist()
        assert [(row["id"], row["text"]) for row in rows] == [
            (f"{shard}{n}", f"{TEXTS[first]}\n{n}") for shard in "ab" for n in range(first, 300, 2)
        ]
        assert {row["metadata"]["textblend_label"] for row in rows} == {label}
    assert {row["metadata"]["filter_reason"] for row in rows} == {"keep_labels"}


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize(
    ("task", "arguments", "ids"),
    [
        ("single", {}, "0123"),
        ("single", {"keep_labels": "billing"}, "02"),
        ("single", {"keep_labels": ("delivery", "other")}, "13"),
        ("single", {"keep_labels": ("billing", 0.9)}, "0"),
        ("single", {"keep_labels": [("delivery", 0.2), "other"]}, "123"),
        ("single", {"remove_labels": ("delivery", 0.2)}, "03"),
        ("multi", {"keep_labels": "delivery"}, "12"),
        ("multi", {"keep_labels": "billing", "remove_labels": ["delivery"]}, "0"),
        ("score", {"min_score": 0}, "012"),
        ("score", {"min_score": -1.5, "max_score": 1}, "13"),
    ],
)
def test_what_each_rule_keeps(task, arguments, ids, batch_size):
    documents = kept(cue_model(task), batch_size=batch_size, **arguments)
    assert "".join(document.id for document in documents) == ids


def test_integer_labels_and_abstention():
    model = cue_model(labels=[5, 0, 1])
    assert [d.text for d in kept(model, keep_labels=(0, 1))] == TEXTS[:3]
    assert [d.text for d in kept(model, keep_labels=(0, 0.9))] == ["card"]
    assert [d.text for d in kept(model, keep_labels=0)] == ["card", "card\nparcel"]
    unsure = model.abstaining(threshold=0.9)
    assert [d.text for d in kept(unsure, remove_labels=0)] == TEXTS[1:]


@pytest.mark.parametrize("task", ["single", "multi", "score"])
def test_the_metadata_survives_parquet_when_the_first_document_has_no_label(task, tmp_path):
    model = cue_model(task)
    rows = model.outputs(TEXTS).tolist()
    if task == "single":
        model = model.abstaining(threshold=0.9)
        given = zip(["billing", "delivery", "billing", "other"], rows, strict=True)
        expected = [
            {"x_label": label, "x_confidence": max(row), "x_abstains": max(row) < 0.9}
            for label, row in given
        ]
    elif task == "multi":
        expected = [{"x_probabilities": {"billing": a, "delivery": b}} for a, b in rows]
    else:
        expected = [{"x_score": score} for [score] in rows]
    list(ParquetWriter(str(tmp_path))(reversed(kept(model, metadata_prefix="x_"))))
    assert pq.read_table(tmp_path)["metadata"].to_pylist() == expected[::-1]
    assert [d.metadata for d in kept(model, metadata_prefix=None)] == [{}] * 4


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("single", {"keep_labels": "biling"}, "no label 'biling'. It has 'other', 'billing'"),
        ("single", {"keep_labels": ("billing", 90)}, "pairs of a label and a probability"),
        ("single", {"keep_labels": {"billing": 0.9}}, "pairs of a label and a probability"),
        ("single", {"remove_labels": 0.5}, "pairs of a label and a probability"),
        ("single", {"keep_labels": []}, "keep_labels is empty"),
        ("single", {"batch_size": 0}, "batch_size must be"),
        ("multi", {"min_score": 0}, "gives labels"),
        ("score", {"keep_labels": "rating"}, "gives a score"),
        ("score", {"min_score": "3"}, "min_score must be a number"),
        ("score", {"min_score": 3, "max_score": 2}, "above max_score"),
    ],
)
def test_mistakes_are_named(task, arguments, message):
    with pytest.raises(ConfigError, match=message):
        kept(cue_model(task), **arguments)


@pytest.mark.parametrize(
    ("task", "labels", "rule", "nulls"),
    [
        ("single", None, {"keep_labels": "other"}, {"label": "", "confidence": None}),
        ("single", [5, 0, 1], {"keep_labels": 5}, {"label": -1, "confidence": None}),
        ("score", None, {"max_score": 0}, {"score": None}),
    ],
)
def test_a_document_with_no_text_gets_no_answer(task, labels, rule, nulls, tmp_path):
    def through(**rules):
        step = TextBlendFilter(cue_model(task, labels), metadata_prefix="", **rules)
        return step, list(step(iter([Document(" \n", "0"), Document("hello", "1")])))

    assert [document.id for document in through(**rule)[1]] == ["1"]
    step, documents = through()
    list(ParquetWriter(str(tmp_path))(iter(documents)))
    empty, answered = pq.read_table(tmp_path)["metadata"].to_pylist()
    assert {name: value if value == value else None for name, value in empty.items()} == nulls
    assert answered == documents[1].metadata
    assert step.stats["no_text"].total == 1
