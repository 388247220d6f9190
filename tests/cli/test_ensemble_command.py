import json
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from tiny_models import KINDS, LABELS, TASKS, TEXTS, WORDS, by_label, model_of, table
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.runtime.building import with_thresholds, with_training
from textblend.runtime.overlap import TextSketch

_RNG = random.Random(0)
VALID = sorted({" ".join(_RNG.choices(WORDS, k=3)) for _ in range(150)})
JOIN = ("ensemble", "a", "b", "-o", "out")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pair("single")


def save_pair(task):
    first, second = table(task), table(task, None if task == "score" else LABELS[::-1], seed=1)
    first.save("a")
    second.save("b")
    return first, second


def save_valid(targets, texts=VALID, **columns):
    save_columns(text=texts, label=targets, **columns)


def save_columns(**columns):
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    Path("valid.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def run(*arguments, code=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return " ".join(result.output.split())


def saved_weights():
    return [member["weight"] for member in textblend.load("out").info()["sizes"]["members"]]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("flags", "share"), [((), 0.5), (("--weights", "1, 3"), 0.25)])
def test_the_weights_are_equal_or_as_given(task, flags, share):
    first, second = (by_label(model, TEXTS, LABELS) for model in save_pair(task))
    assert f"a cnn {share:.3f}" in run(*JOIN, *flags)
    found = by_label(textblend.load("out"), TEXTS, LABELS)
    np.testing.assert_allclose(found, share * first + (1 - share) * second, atol=1e-6)


@pytest.mark.parametrize("task", TASKS)
def test_tuning_finds_the_mixture_that_made_the_labels(task):
    first, second = (by_label(model, VALID, LABELS) for model in save_pair(task))
    rows = (0.3 * first + 0.7 * second).tolist()
    names = ["rating"] if task == "score" else LABELS
    save_columns(text=VALID, **dict(zip(names, zip(*rows, strict=True), strict=True)))
    flags = [] if task == "score" else ["--soft"]
    assert "Validation" in run(*JOIN, "--valid", "valid.jsonl", *flags)
    assert saved_weights() == pytest.approx([0.3, 0.7], abs=1e-3)


def test_tuning_chooses_thresholds():
    model, _ = save_pair("multi")
    model.save("b")
    cuts = np.quantile(model.predict_proba(VALID), 0.6, axis=0)
    wanted = with_thresholds(model, cuts).predict(VALID)
    save_valid(wanted)
    run(*JOIN, "--valid", "valid.jsonl")
    assert textblend.load("out").predict(VALID) == wanted


def test_tuning_heeds_row_weights():
    first, second = (model.predict(VALID) for model in save_pair("score"))
    n_rows = len(VALID)
    save_valid(first + second, VALID * 2, trust=[1] * n_rows + [4] * n_rows)
    run(*JOIN, "--valid", "valid.jsonl", "--weight-column", "trust")
    assert saved_weights() == pytest.approx([0.2, 0.8], abs=1e-3)


def test_unknown_labels_count_as_wrong_and_training_texts_are_pointed_out():
    model = with_training(table(), {"sketches": [TextSketch(VALID[:100]).stored()]})
    model.save("a")
    save_valid([*model.predict(VALID[:75]), *["pear"] * 25], VALID[:100])
    output = run(*JOIN, "--valid", "valid.jsonl")
    assert "never saw the label 'pear'" in output
    assert "a was trained on about 100% of the validation texts" in output
    assert "b was trained on" not in output
    assert "74.7% b cnn" in output  # 74 of 99: one text is there twice


def test_validation_needs_a_known_label():
    save_valid(["pear", "plum"], VALID[:2])
    assert "No validation row" in run(*JOIN, "--valid", "valid.jsonl", code=1)


def test_a_model_of_weight_0_is_reported():
    assert "Left out b" in run(*JOIN, "--weights", "1,0")
    assert saved_weights() == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a"], "two or more"),
        (["a", "missing"], "Cannot load missing"),
        (["a", "b", "--weights", "1"], "each of the 2 models"),
        (["a", "b", "--weights", "half,half"], "such as 0.4,0.6"),
        (["a", "b", "--weights", "2,-1"], "from 0 up"),
        (["a", "b", "--weights", "nan,1"], "from 0 up"),
        (["a", "b", "--weights", "1,1", "--valid", "valid.jsonl"], "not both"),
        (["a", "b", "--valid", "missing.csv"], "missing.csv"),
    ],
)
def test_wrong_arguments(arguments, message):
    assert message in run("ensemble", *arguments, "-o", "out", code=1)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("task", "labels", "message"),
    [
        ("multi", LABELS, "b has the task multi, not single"),
        ("single", LABELS[:2], "b lacks the label 'mango'"),
        ("single", (*LABELS, "pear"), "b has the label 'pear'"),
    ],
)
def test_models_must_match(task, labels, message):
    table(task, labels).save("b")
    assert message in run(*JOIN, code=1)
    assert not Path("out").exists()


@pytest.mark.parametrize("output", ["b", "valid.jsonl"])
def test_the_output_cannot_be_an_input(output):
    save_valid(table().predict(VALID))
    before = Path(output).read_bytes()
    arguments = ("a", "b", "--valid", "valid.jsonl", "-o", str(Path(output).resolve()))
    assert "The output is the" in run("ensemble", *arguments, code=1)
    assert Path(output).read_bytes() == before


def test_only_tuning_needs_the_train_extra(monkeypatch):
    save_valid(table().predict(VALID))
    monkeypatch.setitem(sys.modules, "torch", None)
    run(*JOIN)
    assert ".[train]" in run(*JOIN, "--valid", "valid.jsonl", code=1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_commands_take_every_kind_of_model(kind):
    model = model_of(kind)
    model.save("[b]")
    save_valid(model.predict(VALID))
    assert f"[b] {model.architecture}" in run("ensemble", "a", "[b]", "-o", "out")
    assert model.architecture in run("info", "[b]")
    assert "Member 1 cnn, weight 0.5" in run("info", "out")
    assert json.loads(run("info", "[b]", "--json")) == model.info()
    assert model.predict("my card") in run("predict", "[b]", "--text", "my card")
    assert '"accuracy": 1.0' in run("evaluate", "[b]", "valid.jsonl", "--json")
