import json

import pytest
import toy
from typer.testing import CliRunner

import textblend
from textblend.cli import train as command
from textblend.cli.app import app
from textblend.cli.results import verdict


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("data.csv", 0), ("valid.csv", 1)):
        rows = "".join(f"{text},{label}\n" for text, label in toy.examples(90, seed))
        (tmp_path / name).write_text(f"text,label\n{rows},zebra\n")
    (tmp_path / "more.txt").write_text("refund now\n\nparcel again\n")
    (tmp_path / "quick.json").write_text(json.dumps({**toy.QUICK, "teacher": "bilstm", "seed": 3}))
    return lambda line: CliRunner().invoke(app, line.split())


def test_train_shows_what_blending_bought_and_its_plan_replays(run):
    data = "data.csv --valid valid.csv --unlabelled more.txt"
    done = run(f"train {data} -o m.tblend --config quick.json --seed 7")
    assert done.exit_code == 0, done.stderr
    for words in ("teacher", "student alone", "blended student", "(kept)", "µs", "Blending bought"):
        assert words in done.stdout
    assert "skipped 1" in done.stderr
    assert "Training the teacher" in done.stderr
    model = textblend.load("m.tblend")
    record = model.info()["training"]
    assert (record["plan"]["seed"], record["n_train"], record["n_unlabelled"]) == (7, 90, 2)
    assert "blended student" in run("info m.tblend").stdout

    assert run(f"train {data} -o again.tblend --config m.tblend").exit_code == 0
    texts = ["my refund", "reset the parcel"]
    assert (textblend.load("again.tblend").predict_proba(texts) == model.predict_proba(texts)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data.csv -o data.csv", "is the data file"),
        ("data.csv -o valid.csv --valid valid.csv", "is the validation file"),
        ("data.csv -o quick.json --config quick.json", "is the config file"),
        ("data.csv -o nowhere/m.tblend", "Cannot write"),
        ("data.csv -o .", "is a folder"),
        ("absent.csv -o m.tblend", "absent.csv"),
        ("data.csv -o m.tblend --time-budget 10", "90s, 10m"),
        ("data.csv -o m.tblend --model rnn", "model must be 'cnn'"),
        ("data.csv -o m.tblend --config absent.toml", "absent.toml"),
    ],
)
def test_mistakes_are_caught_before_training(run, arguments, message):
    done = run(f"train {arguments} --teacher none")
    assert done.exit_code == 1
    assert message in done.stderr
    assert "Building" not in done.stderr


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert 'pip install ".[train]"' in run("train data.csv -o m.tblend").stderr


@pytest.mark.parametrize(
    ("blended", "words"), [(0.925, "2.50 points"), (0.9, "no accuracy"), (0.8, "bought nothing")]
)
def test_the_verdict(blended, words):
    results = [
        {"name": "student alone", "accuracy": 0.9},
        {"name": "blended student", "accuracy": blended},
    ]
    assert words in verdict({"results": results, "kept": "student alone", "plan": {"n_valid": 400}})


def test_a_new_budget_or_teacher_drops_a_models_plan_but_not_its_settings(run, tmp_path):
    assert run("train data.csv -o m.tblend --config quick.json --teacher none").exit_code == 0
    path = tmp_path / "m.tblend"
    assert command._settings(path, teacher="none", seed=1).alone_steps == toy.QUICK["alone_steps"]
    for flags in ({"time_budget": 3600}, {"teacher": "bilstm"}):
        settings = command._settings(path, **flags)
        assert (settings.alone_steps, settings.n_filters) == (None, toy.QUICK["n_filters"])
