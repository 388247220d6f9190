"""The labels, the task and the split that commands take from files."""

import json
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from running import run, save_model

from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled


def write_labels(counts, name="a.csv", column="label"):
    rows = (f"text {label} {n},{label}\n" for label, count in counts.items() for n in range(count))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"text,{column}\n" + "".join(rows))
    return name


def figures(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def labels_of(*names, **options):
    """What training reads, which `inspect` must show too."""
    counts = Counter(read_labelled(names, ReadOptions(**options))[1].targets)
    assert options or figures("inspect", *names)["labels"] == counts
    return counts


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ({"Polish": 40, "polish": 40}, None),
        ({"Polish": 1200, "polish": 30}, None),
        ({"IT": 4, "it": 5}, None),
        ({"Polish": 40, "POLISH": 2, "polish": 30, "polish.": 20}, {"Polish": 40, "polish": 52}),
        ({"Spam": 3, "spam": 40}, {"spam": 43}),
        ({"Spam": 11, "spam": 1200}, {"spam": 1211}),
        ({"True": 40, "TRUE": 30}, {"True": 70}),
    ],
)
def test_only_a_stray_spelling_is_merged(written, read):
    assert labels_of(write_labels(written)) == (read or written)
    is_said = "apart, as none is a stray" in run("inspect", "a.csv").stderr
    assert is_said == (len(read or written) > 1)


def test_a_new_label_is_not_merged_into_a_models_own():
    name = write_labels({"Polish": 40, "polish": 40})
    assert labels_of(name, known_labels=("Polish",)) == {"Polish": 40, "polish": 40}
    save_model(labels=["a", "b", "Polish"])
    assert figures("evaluate", "m.tblend", name)["unseen_rows"] == 40
    assert not figures("evaluate", "m.tblend", write_labels({"polish": 40})).get("unseen_rows")


def test_whole_numbers_are_one_label_with_or_without_a_point():
    assert labels_of(write_labels({"0.0": 30, "1.0": 30, "0": 20, "1": 20})) == {"0": 50, "1": 50}
    files = write_labels({"0": 20, "-1": 20}), write_labels({"0.0": 30, "-1.0": 30}, "b.csv")
    assert labels_of(*files) == {"0": 50, "-1": 50}


@pytest.mark.parametrize("known", [(), ("7",), ("007",)])
def test_leading_zeros_make_another_label(known):
    name = write_labels({"007": 1, "7": 20, "7.0": 20})
    assert labels_of(name, known_labels=known) == {"007": 1, "7": 40}


def write_dataset(labels, feature=lambda item: item, names=("other", "billing", "delivery")):
    features = {"label": feature({"names": names, "_type": "ClassLabel"})}
    table = pa.table({"text": ["card", "parcel", "hello"], "label": labels})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), "a.parquet")
    return "a.parquet"


def test_hugging_face_classes_have_their_names_and_minus_one_is_no_label():
    name = write_dataset([1, 2, -1])
    assert labels_of(name) == {"billing": 1, "delivery": 1}
    assert figures("inspect", name)["skip_reasons"]["no label"]["first"] == ["row 3"]
    assert figures("evaluate", "m.tblend", name)["accuracy"] == 1


@pytest.mark.parametrize("feature", [lambda x: [x], lambda x: {"feature": x, "_type": "List"}])
def test_lists_of_hugging_face_classes_have_their_names(feature):
    name = write_dataset([[1, 2], [], [-1]], feature)
    assert read_labelled([name], ReadOptions())[1].targets == [("billing", "delivery"), ()]


def test_hugging_face_classes_stay_numbers_for_a_score_or_a_model_of_numbers():
    name = write_dataset([1, 2, -1])
    assert labels_of(name, task="score") == {1.0: 1, 2.0: 1}
    save_model(labels=["0", "1", "2"])
    found = figures("evaluate", "m.tblend", name)
    assert (found["accuracy"], found["n"]) == (1, 2)


def test_the_task_is_named_and_grades_are_not_silently_classes():
    write_labels(dict.fromkeys(range(5), 4), column="score")
    notices = run("train", "a.csv", "--valid", write_labels({}, "b.csv"), "-o", "new.tblend").stderr
    assert "a.csv: the task is single" in notices
    assert "'score' for 5 classes" in notices and "--task score" in notices
    assert "task" not in run("explain", "m.tblend", "in.csv").stderr


@pytest.mark.parametrize(
    "command",
    [
        "train {} -o new.tblend --teacher none --time-budget 1s",
        "train in.csv --valid {} -o new.tblend --teacher none --time-budget 1s",
        "train in.csv --unlabelled {} -o new.tblend --teacher none --time-budget 1s",
        "compare {} --test in.csv -o runs --models cnn --teachers none --time-budget 1s",
        "ensemble m.tblend m.tblend --valid {} -o new.tblend",
        "evaluate m.tblend {}",
        "lm train {} -o new.tblend --time-budget 1s",
    ],
)
def test_training_and_held_out_files_are_never_used_as_one(command):
    for name in "data/train.csv", "data/test.csv":
        write_labels({"billing": 20, "delivery": 20}, name)
    expanded = ["data/test.csv data/train.csv"] * ("valid" not in command and "unl" not in command)
    for given in "data", "data/*.csv", *expanded:
        result = run(*command.format(given).split())
        assert result.exit_code == 1
        assert f"a training split, {Path('data/train.csv')}, and a held-out" in result.stderr
    assert not Path("new.tblend").exists()


@pytest.mark.parametrize(
    ("names", "given", "are_splits"),
    [
        ("Corona_NLP_train.csv Corona_NLP_test.csv", "d", True),
        ("twitter_training.csv twitter_validation.csv notes.csv", "d", True),
        ("TrainData.csv TestData.csv", "d", True),
        ("train.csv test_in_scope.csv", "d", True),
        ("train-00000-of-00001-9564e8b0.csv dev-00000-of-00001-701d9158.csv", "d", True),
        ("train/a.csv test/b.csv", "d/*/*.csv", True),
        ("cooking.train cooking.valid", "d", True),
        ("train_delays.csv blood_test.csv", "d", False),
        ("ab_test_train.csv train.csv", "d", False),
        ("test.csv valid.csv", "d", False),
        ("contest.csv trainers.csv", "d", False),
    ],
)
def test_splits_are_told_by_their_names(names, given, are_splits):
    for name in names.split():
        write_labels({"billing": 1}, f"d/{name}")
    result = run("evaluate", "m.tblend", given)
    assert (result.exit_code, "training split" in result.stderr) == (are_splits, are_splits)


def test_labels_may_be_called_training_and_testing():
    for label in "training", "testing", "payroll":
        Path("topics", label).mkdir(parents=True)
        Path("topics", label, "1.txt").write_text(f"a question about {label}")
        if label == "testing":
            assert "training split" in run("evaluate", "m.tblend", "topics").stderr
    assert labels_of("topics") == {"training": 1, "testing": 1, "payroll": 1}


def test_splits_can_still_be_inspected_and_predicted_together():
    write_labels({"billing": 2}, "data/train.csv"), write_labels({"billing": 1}, "data/test.csv")
    assert figures("inspect", "data")["duplicates"] == 1
    assert "held-out" in run("inspect", "data").stderr
    assert len(run("predict", "m.tblend", "data").stdout.splitlines()) == 3
