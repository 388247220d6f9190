"""Data in memory is read as the same data in a file would be."""

import enum
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array

from textblend.data.options import ReadOptions
from textblend.data.reader import (
    read_labelled,
    read_texts,
    stream_records,
    stream_texts,
    unlabelled_texts,
    validation_rows,
)
from textblend.data.sources import Files, as_source, expand
from textblend.errors import DataError, TextBlendWarning
from textblend.progress import Reporter, reporting

TEXTS = ["where is my parcel", "charged me twice", "it never came"]
LABELS = ["post", "billing", "post"]


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


TABLES = {
    "dict": dict,
    "dicts": rows_of,
    "generator": lambda columns: iter(rows_of(columns)),
    "pandas": pd.DataFrame,
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow pandas": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas of arrays": lambda columns: pa.table(columns).to_pandas(),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
    "record batch": pa.record_batch,
    "dataset": datasets.Dataset.from_dict,
    "numpy dataset": lambda columns: datasets.Dataset.from_dict(columns).with_format("numpy"),
    "iterable dataset": lambda columns: datasets.Dataset.from_dict(columns).to_iterable_dataset(),
}
COLUMNS = [
    ({"text": [*TEXTS, None, "x"], "label": [*LABELS, "post", None]}, {}),
    ({"id": [1, 2, 3], "Complaint": TEXTS, "team": ["a", "a", "b"]}, {}),
    ({"text": TEXTS, "label": ["spam", "Spam", "spam"]}, {}),
    ({"text": TEXTS, "tags": [["a", "b"], [], None]}, {}),
    ({"text": TEXTS, "tags": ["a;b", "", "b"]}, {"task": "multi"}),
    ({"text": TEXTS, "rude": [1, 0, 1], "spam": [1, 0, 0]}, {}),
    ({"text": TEXTS, "a": [0.25, 1.0, 0.5], "b": [0.75, 0.0, 0.5]}, {}),
    ({"text": TEXTS, "stars": [4.5, float("nan"), 1.0]}, {"task": "score"}),
    (
        {"a": TEXTS, "b": ["x", None, "z"], "c": LABELS, "w": [1.0, 2.0, None]},
        {"text_column": ["a", "b"], "label_column": "c", "weight_column": "w"},
    ),
]


def read(data, **arguments):
    return read_labelled(as_source(data, labelled=True), ReadOptions.from_arguments(**arguments))


def targets(data, **arguments):
    return read(data, **arguments)[1].targets


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_what_its_file_does(kind, tmp_path):
    for columns, arguments in COLUMNS:
        pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
        expected_reading, expected = read(path, **arguments)
        reading, examples = read(TABLES[kind](columns), **arguments)
        assert examples == expected
        for name in "text_columns", "label_columns", "by_content", "merged", "n_skipped", "soft":
            assert getattr(reading, name) == getattr(expected_reading, name)


@pytest.mark.parametrize("kind", TABLES)
def test_integer_labels_stay_integers(kind):
    reading, examples = read(TABLES[kind]({"text": [*TEXTS, "x"], "label": [10, None, 2, 10]}))
    assert repr((examples.targets, examples.labels())) == "([10, 2, 10], [2, 10])"
    assert reading.describe_skipped() == ["1 row (position 1): no label"]
    assert targets(TABLES[kind]({"text": TEXTS, "label": ["1", "2", "1"]})) == ["1", "2", "1"]
    assert repr(targets(TABLES[kind]({"text": TEXTS, "label": [True, None, False]}))) == "[1, 0]"


@pytest.mark.parametrize("known", [["0", "1"], ["false", "true"], ["False", "True"]])
@pytest.mark.parametrize("given", [[0, 1], [False, True], ["false", "true"], ["FALSE", "TRUE"]])
def test_any_spelling_of_booleans_matches_two_known_labels(given, known):
    reading, examples = read((TEXTS[:2], given), known_labels=known[::-1])
    assert (examples.targets, reading.merged) == (known, {})


def test_a_boolean_is_not_a_number_among_other_labels():
    assert targets((TEXTS[:2], [True, False]), known_labels=["true", "false", "?"])[0] == "true"
    assert targets((TEXTS[:2], [1, 0]), known_labels=["true", "false", "?"]) == ["1", "0"]


@pytest.mark.parametrize("kind", [list, np.array, csr_array, pd.DataFrame])
def test_a_matrix_takes_the_known_labels_in_order(kind):
    data = TEXTS, kind([[0, 1], [1, 1], [1, 0]])
    assert targets(data, task="multi", known_labels="ba") == [("a",), ("b", "a"), ("b",)]
    with pytest.raises(DataError, match="2 columns, but it needs one for each of these 3 labels"):
        read(data, known_labels="abc")


def test_rows_are_named_by_position_whatever_the_index():
    frame = pd.DataFrame({"text": [f"t {n}" for n in range(3000)], "label": ["a", "b"] * 1500})
    frame = frame.sample(frac=1, random_state=0)
    frame.iloc[2500, 1] = pd.NaT
    reading, records = stream_records(as_source(frame, labelled=True), ReadOptions())
    found = {record.place.position: record.example[0] for record in records}
    assert found == {n: text for n, text in enumerate(frame.text) if n != 2500}
    assert reading.describe_skipped() == ["1 row (position 2500): no label"]


def test_the_oddities_of_pandas():
    frame = pd.DataFrame({"text": TEXTS, "label": pd.Categorical(["a", None, "b"])})
    assert targets(frame) == targets(frame.set_index("label")) == ["a", "b"]
    unnamed = pd.DataFrame(zip(LABELS, TEXTS, strict=True))
    assert targets(unnamed) == targets(unnamed, text_column=1, label_column=0) == LABELS
    with pytest.raises(DataError, match="several columns named 'text'"):
        read(pd.concat([frame, frame.text], axis=1))


def test_class_labels_give_their_names():
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["bad", "good"])
    )
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "label": [1, -1, 0]}, features)
    for data in dataset, dataset.to_iterable_dataset(), dataset.data.table:
        assert targets(data) == ["good", "bad"]
        assert targets(data, known_labels=[0, 1]) == ["1", "0"]
    assert targets((dataset["text"], dataset["label"])) == [1, -1, 0]
    assert targets(dataset.select([2, 0])) == ["bad", "good"]
    with pytest.raises(DataError, match=r"'train', 'test'. Choose one, such as data\['train'\]"):
        read(datasets.DatasetDict(train=dataset, test=dataset))


@pytest.mark.parametrize(
    "kind", [list, tuple, iter, np.array, pd.Series, pd.DataFrame, pl.Series, pa.array]
)
def test_texts_and_labels_of_any_kind(kind):
    for pair in tuple, list:
        examples = read(pair([kind(TEXTS), kind(LABELS)]))[1]
        assert (examples.texts, examples.targets) == (TEXTS, LABELS)
        assert {*map(type, examples.texts), *map(type, examples.targets)} == {str}
    assert read_texts(as_source(kind(TEXTS), labelled=False), ReadOptions())[1] == TEXTS


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_list_of_pairs(n):
    pairs = list(zip(TEXTS, LABELS, strict=True))[:n]
    for data in pairs, iter(pairs), np.array(pairs), list(map(list, pairs)):
        assert targets(data) == LABELS[:n]


class Team(enum.Enum):
    POST = "post"


@pytest.mark.parametrize(
    ("labels", "arguments", "task", "expected"),
    [
        (["a, b", "['a']", "a"], {}, "single", ["a, b", "['a']", "a"]),
        (["a;b", "[1, 1]", "a"], {"task": "multi"}, "multi", [("a;b",), ("[1, 1]",), ("a",)]),
        ([np.int64(7), np.float32(2), 7], {}, "single", [7, 2, 7]),
        (np.array([[3], [4], [3]]), {}, "single", [3, 4, 3]),
        ([Team.POST, b"tax", np.str_("post")], {}, "single", ["post", "tax", "post"]),
        ([["b", "a"], {"b", "a"}, ()], {}, "multi", [("b", "a"), ("a", "b"), ()]),
        ([[0, 1], [2], [1, 0]], {}, "multi", [(0, 1), (2,), (1, 0)]),
        ([{0, 1}, {0, 1}, {1, 0}], {}, "multi", [(0, 1)] * 3),
        ([[0, 1], [1, 1], [0, 0]], {}, "multi", [(1,), (0, 1), ()]),
        (csr_array([[0, 1], [1, 1], [0, 0]]), {}, "multi", [(1,), (0, 1), ()]),
        (np.eye(3, dtype=bool), {}, "single", [0, 1, 2]),
        (
            pd.DataFrame({"text": [1, 1, 0], "art": [0, 1, 0]}),
            {},
            "multi",
            [("text",), ("text", "art"), ()],
        ),
        ({"a": [1, 1, 0], "b": [0, 1, 0]}, {}, "multi", [("a",), ("a", "b"), ()]),
        (pd.DataFrame([[0, 1], [1, 1], [0, 0]]), {}, "multi", [(1,), (0, 1), ()]),
        ([{"a": 0.25, "b": 0.75}, None, {"b": 1}], {}, "single", [{"a": 0.25, "b": 0.75}, "b"]),
        ([{"a": 0.5, "b": 0.75}, {}, {"b": 1}], {}, "multi", [{"a": 0.5, "b": 0.75}, (), ("b",)]),
        ([0.5, 3, -1.25], {"task": "score"}, "score", [0.5, 3.0, -1.25]),
    ],
)
def test_the_forms_of_labels(labels, arguments, task, expected):
    reading, examples = read((TEXTS, labels), **arguments)
    assert (examples.task, repr(examples.targets)) == (task, repr(expected))
    assert not reading.notes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((TEXTS, LABELS[:2]), "3 texts but 2 labels"),
        ((TEXTS, "label"), "must be a list, not str"),
        ((TEXTS, None), "must be a list, not NoneType"),
        ((set(TEXTS), LABELS), "no order"),
        ((TEXTS, [0.1, 0.2, 0.3]), "--task score"),
        ((csr_array(np.eye(3)), LABELS), "sparse matrix"),
        ((np.eye(3), LABELS), "Give the texts themselves"),
        ((pd.DataFrame({"a": TEXTS, "b": TEXTS}), LABELS), "2 columns"),
        (TEXTS, r"no file named 'where is my parcel'.*\(texts, labels\)"),
        (["a\0" * 999], "no file named"),
        (pd.Series(TEXTS), "texts but no labels"),
        ([("a", "b"), ("c",), ("d", "e")], r"position 1 .* not a \(text, label\) pair"),
        ({"text": TEXTS, "label": LABELS[:1]}, "'text' has 3, 'label' has 1"),
        ({"text": "a", "label": "b"}, "each value must be a column"),
        ({"train": pd.DataFrame({"text": TEXTS})}, "Choose one"),
        ({"text": TEXTS}, "only one column"),
        ([], "data is empty"),
        (([], []), "data is empty"),
        (pd.DataFrame(), "data is empty"),
        ((TEXTS, pd.DataFrame(np.eye(3), columns=list("aab"))), "distinct names"),
        (type("OtherFrame", (list,), {"columns": ["text"]})([1]), "of the type OtherFrame"),
        (None, "cannot be of the type NoneType"),
    ],
)
def test_what_cannot_be_read_is_explained(data, message):
    with pytest.raises(DataError, match=message):
        read(data)


def test_which_strings_are_paths(write):
    path = write("text,label\na,b\n")
    for data in path, str(path), [path], [str(path)], Files([path]), Files(str(path)):
        assert as_source(data, labelled=True) == Files([path])
    assert expand(as_source([path], labelled=False)) == [str(path)]
    assert as_source([str(path), str(path)], labelled=False) == Files([path, path])
    with pytest.raises(DataError, match="Cannot read typo"):
        expand(as_source([str(path), "typo.csv"], labelled=False))
    assert expand(as_source(["see a.csv", "a\0" * 999], labelled=False)) == []
    texts = as_source([str(path), "-"], labelled=False)
    assert (expand(texts), read_texts(texts, ReadOptions())[1]) == ([], [str(path), "-"])


def test_a_stream_of_texts_lines_up_with_its_source():
    source = as_source((text for text in ["a", None, float("nan"), " ", "b"]), labelled=False)
    for _ in range(2):
        rows = stream_texts(source, ReadOptions())[1]
        assert [text for text, _ in rows] == ["a", None, None, None, "b"]


def test_validation_labels_match_integer_training_labels(write):
    examples = read((TEXTS, [0, 1, 0]))[1]
    for data in [write("text,label\na,1\nb,0\n")], as_source((["a", "b"], [1, 0]), labelled=True):
        assert validation_rows(data, ReadOptions(), examples, Reporter()).targets == [1, 0]


@pytest.mark.filterwarnings("error")
def test_only_data_that_needs_attention_gives_a_warning():
    with reporting(False) as reporter:
        read({"text": TEXTS, "label": LABELS})[0].report(reporter)
        unlabelled_texts(as_source({"mail": TEXTS}, labelled=False), ReadOptions(), reporter)
        with pytest.warns(TextBlendWarning, match=r"data: skipped 1 row \(position 2\): no label"):
            read((TEXTS, ["a", "b", None]))[0].report(reporter)
        with pytest.warns(TextBlendWarning, match="judged by content"):
            read({"text": TEXTS, "team": LABELS})[0].report(reporter)


def test_lists_need_no_other_library():
    script = (
        "import sys; from textblend.data import options, reader, sources\n"
        "source = sources.as_source((['a', 'b'], [0, 1]), labelled=True)\n"
        "assert reader.read_labelled(source, options.ReadOptions())[1].targets == [0, 1]\n"
        "assert not {'pandas', 'polars', 'datasets', 'pyarrow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
