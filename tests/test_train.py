"""`textblend.train`, as a Python caller meets it."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import toy
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.errors import ConfigError, DataError, TextBlendWarning, TrainingError
from textblend.runtime.building import rescaled

TEXTS, LABELS = map(list, zip(*toy.examples(150), strict=True))
COLUMNS = {"text": TEXTS, "label": LABELS}
ALONE = {"teacher": "none", "embedding_size": 8, "n_filters": 8, "alone_steps": 100}
TAUGHT = {**toy.QUICK, "n_scored": 300, "student_steps": 100, "baseline": False}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(COLUMNS).to_csv("rows.csv", index=False)


@pytest.fixture(scope="module")
def expected():
    return textblend.train((TEXTS, LABELS), **ALONE)


def hugging_face_dataset():
    from datasets import Dataset

    return Dataset.from_dict(COLUMNS)


@pytest.mark.parametrize(
    "data",
    [
        lambda: "rows.csv",
        lambda: "r*.csv",
        lambda: pd.DataFrame(COLUMNS, index=range(900, 750, -1)),
        lambda: pl.DataFrame(COLUMNS),
        lambda: pa.table(COLUMNS),
        lambda: (np.array(TEXTS), pd.Series(LABELS, dtype="category")),
        lambda: [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)],
        hugging_face_dataset,
    ],
    ids=["path", "pattern", "pandas", "polars", "arrow", "arrays", "dicts", "datasets"],
)
def test_every_form_of_data_gives_the_same_model_and_no_warning(data, expected, tmp_path, capsys):
    data = data()
    with warnings.catch_warnings(action="error", category=TextBlendWarning):
        model = textblend.train(data, **ALONE)
    assert toy.weights(model, tmp_path) == toy.weights(expected, tmp_path)
    assert capsys.readouterr() == ("", "")


def test_the_command_trains_the_same_model(expected, tmp_path):
    flags = [f"--set={key}={value}" for key, value in ALONE.items()]
    assert CliRunner().invoke(app, ["train", "rows.csv", "-o", "m.tblend", *flags]).exit_code == 0
    assert toy.weights(textblend.load("m.tblend"), tmp_path) == toy.weights(expected, tmp_path)


def test_a_plan_replays_and_its_teacher_outranks_the_default(expected, tmp_path):
    expected.save("first.tblend")
    again = textblend.train("rows.csv", config=tmp_path / "first.tblend")
    assert toy.weights(again, tmp_path) == toy.weights(expected, tmp_path)


def test_notices_are_warnings_at_the_callers_line_in_pythons_spelling():
    labels = ["Zebra", *LABELS[1:]]
    with pytest.warns(TextBlendWarning) as caught:
        textblend.train(([*TEXTS, None], [*labels, "apple"]), teacher_weight=0.3, **ALONE)
    text = " ".join(str(warning.message) for warning in caught)
    assert "keep_label_spellings=True" in text and "ensemble=True" in text and "skipped" in text
    assert "--" not in text
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time_buget": "1m"}, "Did you mean time_budget"),
        ({"min_precision": 0.9, "threshold": 0.5}, "either min_precision or threshold"),
        ({"save_teacher": "t.tblend"}, "Name one with teacher"),
        ({"labels": LABELS}, r"pass \(texts, labels\)"),
        ({"start_from": 3}, "start_from must be"),
        ({"labels": 5}, "labels must list"),
        ({"labels": set(LABELS)}, "in order"),
        ({"config": 5}, "config must be a path"),
        ({"config": "absent.toml"}, "Cannot read absent.toml"),
        ({"config": "absent.tblend"}, "Cannot read absent.tblend"),
        ({"config": {"sed": 1}}, "Did you mean seed"),
        ({"checkpoints": True}, "checkpoints must be a path"),
    ],
)
def test_a_mistake_is_named_in_pythons_spelling(arguments, message):
    with pytest.raises(ConfigError, match=message):
        textblend.train("rows.csv", **ALONE | arguments)


def test_a_saved_teacher_never_replaces_the_data(tmp_path):
    before = (tmp_path / "rows.csv").read_bytes()
    with pytest.raises(ConfigError, match="is the data file"):
        textblend.train("rows.csv", teacher="cnn", save_teacher=tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_bytes() == before


def test_labels_set_the_order_of_the_probabilities():
    model = textblend.train("rows.csv", labels=["zebra", "apple", "mango"], **ALONE)
    assert model.labels == ["zebra", "apple", "mango"]
    assert model.predict_proba("my refund please").argmax() == 0
    with pytest.raises(DataError, match="'mango', which labels does not list"):
        textblend.train("rows.csv", labels=["zebra", "apple"], **ALONE)


def test_integer_labels_and_numpy_settings():
    numbers = np.array([["zebra", "apple", "mango"].index(label) for label in LABELS])
    settings = ALONE | {"seed": np.int64(1), "class_weight": {0: np.float32(2)}, "teacher": None}
    valid = TEXTS[120:], numbers[120:]
    model = textblend.train((TEXTS[:120], numbers[:120]), valid, **settings)
    assert model.labels == [0, 1, 2]
    assert np.mean(model.predict(TEXTS) == numbers) > 0.9


def test_a_failed_run_raises_with_its_work():
    with pytest.raises(TrainingError, match="no better than") as failure:
        textblend.train("rows.csv", **ALONE | {"alone_steps": 1, "n_ngram_texts": 0, "seed": 1})
    assert failure.value.model.labels == ["apple", "mango", "zebra"]


def test_a_model_is_trained_further_with_no_teacher(expected):
    model = textblend.train("rows.csv", start_from=expected, alone_steps=100)
    assert model.info()["training"]["kept"] == "trained further"


def test_a_model_teaches_as_its_file_does_and_its_plan_replays(expected, tmp_path):
    expected.save("teacher.tblend")
    given = textblend.train("rows.csv", unlabelled=["refund now"], teacher=expected, **TAUGHT)
    given.save("student.tblend")
    with pytest.raises(ConfigError, match="Pass the same teacher again"):
        textblend.train("rows.csv", config="student.tblend")
    again = textblend.train(
        "rows.csv", None, ["refund now"], teacher="teacher.tblend", config="student.tblend"
    )
    assert toy.weights(again, tmp_path) == toy.weights(given, tmp_path)


def test_the_same_call_resumes_from_its_checkpoints(expected, tmp_path, monkeypatch):
    textblend.train("rows.csv", checkpoints="runs/a/state", **ALONE)
    monkeypatch.setattr("torch.autograd.backward", None)  # no step is left to take
    with warnings.catch_warnings(action="ignore"):
        resumed = textblend.train("rows.csv", checkpoints="runs/a/state", **ALONE)
    assert toy.weights(resumed, tmp_path) == toy.weights(expected, tmp_path)


@pytest.mark.filterwarnings("error::textblend.errors.TextBlendWarning")
def test_an_empty_folder_for_checkpoints_needs_no_warning(tmp_path):
    (folder := tmp_path / "state").mkdir()
    textblend.train("rows.csv", checkpoints=folder, **ALONE)
    assert any(folder.iterdir())


def test_a_config_in_memory_works_whatever_the_callers_mode_of_torch(expected, tmp_path):
    for config, mode in (expected, torch.no_grad), (ALONE, torch.inference_mode):
        with mode():
            model = textblend.train("rows.csv", config=config)
            assert not torch.is_grad_enabled()
        assert toy.weights(model, tmp_path) == toy.weights(expected, tmp_path)


def test_several_columns_are_asked_for_as_a_list():
    with pytest.raises(DataError, match="Pass a list to take several"):
        textblend.train({"a": TEXTS, "b": TEXTS, "label": LABELS}, **ALONE)


def test_steps_of_a_student_that_was_not_trained_are_not_blamed():
    model = textblend.train("rows.csv", student_steps=30, **ALONE)
    assert not model.info()["training"]["cut_short"]


@pytest.mark.parametrize("teacher", ["cnn", "kim-cnn"])
def test_a_table_teacher_is_calibrated_saved_and_joins_an_ensemble(teacher):
    model = textblend.train(
        "rows.csv", teacher=teacher, save_teacher="t.tblend", ensemble=True, **TAUGHT
    )
    saved = textblend.load("t.tblend")
    assert (model.architecture, saved.architecture) == ("ensemble", teacher)
    assert saved.info()["calibration"] and np.mean(np.equal(saved.predict(TEXTS), LABELS)) > 0.9


def test_rescaling_a_table_model_scales_its_logits(expected):
    powers = expected.predict_proba(TEXTS).astype(np.float64) ** 0.5
    found = rescaled(expected, 0.5, 1.0).predict_proba(TEXTS)
    np.testing.assert_allclose(found, powers / powers.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.filterwarnings("ignore::textblend.errors.TextBlendWarning")
def test_a_matrix_has_the_named_labels_or_the_models():
    names = ["zebra", "apple", "mango"]
    texts, tags = map(list, zip(*toy.tagged(150), strict=True))
    matrix = np.array([[int(name in row) for name in names] for row in tags])
    model = textblend.train((texts, matrix), labels=names, **ALONE)
    assert (model.labels, model.predict("help with my refund please")) == (names, ["zebra"])
    figures = textblend.evaluate(model, (texts, tags)).to_dict()
    assert textblend.evaluate(model, (texts, matrix)).to_dict() == figures
    assert textblend.train((texts, matrix), start_from=model, alone_steps=100).labels == names


@pytest.mark.filterwarnings("ignore::textblend.errors.TextBlendWarning")
def test_booleans_train_as_integers_and_match_their_other_spellings():
    flags = [label == "zebra" for label in LABELS]
    pd.DataFrame({"text": TEXTS, "label": flags}).to_csv("flags.csv", index=False)
    numbered = textblend.train((TEXTS, flags), class_weight={True: 2}, **ALONE)
    assert repr(numbered.predict(["my refund please", "my parcel please"])) == "[1, 0]"
    assert numbered.explain("my parcel", True).label == 1
    assert textblend.train("flags.csv", labels=[True, False], **ALONE).labels == [1, 0]
    spelt = textblend.train("flags.csv", teacher=numbered, ensemble=True, **TAUGHT)
    assert spelt.labels == ["False", "True"]
    for model, other in (numbered, spelt), (spelt, numbered):
        accuracy = np.mean((model.predict_proba(TEXTS)[:, 1] > 0.5) == flags)
        for data in "flags.csv", (TEXTS, flags), (TEXTS, np.array(flags, int)):
            found = textblend.evaluate(model, data, against=other).accuracy
            assert found == pytest.approx(accuracy) and found > 0.9
