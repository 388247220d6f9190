import errno
import json
import subprocess
import sys

import pytest
import torch
import toy
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.cli.train import conclusion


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
        ("data.csv -o -", "standard output"),
        ("data.csv -o m.tblend --time-budget 10", "90s, 10m"),
        ("data.csv -o m.tblend --model rnn", "model must be 'cnn'"),
        ("data.csv -o m.tblend --set hidden_sizes=8", "cnn has no size 'hidden_sizes'"),
        ("data.csv -o m.tblend --model lstm --max-size 1MB", "for one student"),
        ("data.csv -o m.tblend --ensemble", "no teacher to make an ensemble"),
        ("data.csv -o m.tblend --vectors absent.vec", "absent.vec"),
        ("data.csv -o m.tblend --model vdcnn --vectors more.txt", "reads characters"),
        ("data.csv -o more.txt --vectors more.txt", "is the vectors file"),
        ("data.csv -o m.tblend --config absent.toml", "absent.toml"),
        ("data.csv -o m.tblend --save-teacher data.csv", "is the data file"),
        ("data.csv -o m.tblend --save-teacher ./m.tblend", "different names"),
        ("data.csv -o m.tblend --save-teacher nowhere/t.tblend", "Cannot write"),
        ("data.csv -o m.tblend --save-teacher t.tblend", "no teacher to save"),
        ("data.csv -o m.tblend --from absent.tblend", "absent.tblend"),
        ("data.csv -o m.tblend --class-weight zebra", "LABEL=NUMBER"),
        ("data.csv -o m.tblend --class-weight zebra=-1", "above 0"),
        ("data.csv -o m.tblend --class-weight balanced --balanced-sampling", "not both"),
    ],
)
def test_mistakes_are_caught_before_training(run, arguments, message):
    done = run(f"train {arguments} --teacher none")
    assert done.exit_code == 1
    assert message in done.stderr
    assert "Building" not in done.stderr


def test_a_full_disk_keeps_the_old_model_and_the_same_command_resumes(run, tmp_path, monkeypatch):
    def no_room(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    line = "train data.csv -o m.tblend --config quick.json"
    (tmp_path / "m.tblend").write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr("safetensors.numpy.save_file", no_room)
        failed = run(line)
    assert failed.exit_code == 1
    assert "No space" in failed.stderr
    assert "will resume" in failed.stderr
    assert (tmp_path / "m.tblend").read_text() == "old"
    monkeypatch.setattr(torch.autograd, "backward", None)  # no step is left to take
    assert "Resuming" in run(line).stderr
    assert textblend.load("m.tblend").predict("my refund") == "zebra"
    assert not (tmp_path / "m.tblend.checkpoint").exists()


def test_a_killed_run_resumes_to_the_same_model(run, tmp_path):
    line = "train data.csv -o m.tblend --config quick.json"
    with subprocess.Popen(
        [sys.executable, "-m", "textblend", *line.split()], stderr=subprocess.PIPE, text=True
    ) as process:
        assert any(message.startswith("Training the teacher") for message in process.stderr)
        process.kill()
    assert "Resuming" in run(line).stderr
    assert run(line.replace("m.tblend", "whole.tblend")).exit_code == 0
    resumed, whole = (textblend.load(name) for name in ("m.tblend", "whole.tblend"))
    assert toy.weights(resumed, tmp_path) == toy.weights(whole, tmp_path)


def test_probabilities_need_no_teacher(run, tmp_path):
    shares = {"zebra": 0.9, "apple": 0.6, "mango": 0.1}
    rows = "".join(f"{text},{shares[label]}\n" for text, label in toy.examples(300))
    (tmp_path / "soft.csv").write_text(f"text,toxic\n{rows}")
    done = run("train soft.csv -o m.tblend --label-column toxic --soft")
    assert "no teacher is trained" in done.stderr
    model = textblend.load("m.tblend")
    assert model.labels == ["not toxic", "toxic"]
    found = model.predict_proba([f"please {cues[0]} today" for cues in toy.CUES.values()])
    assert found[:, 1] == pytest.approx(list(shares.values()), abs=0.08)


@pytest.mark.parametrize(
    ("rows", "flags", "metric"),
    [(toy.tagged, "", "roc_auc"), (toy.scored, "--task score", "spearman")],
)
def test_other_tasks_go_from_a_file_to_evaluate(run, tmp_path, rows, flags, metric):
    for name, seed in (("a.jsonl", 0), ("b.jsonl", 1)):
        lines = [json.dumps({"text": text, "label": label}) for text, label in rows(200, seed)]
        (tmp_path / name).write_text("\n".join(lines))
    done = run(f"train a.jsonl -o m.tblend --valid b.jsonl --config quick.json {flags}")
    assert done.exit_code == 0, done.stderr
    done = run("train a.jsonl b.jsonl -o m.tblend --from m.tblend")
    assert "trained further (kept)" in done.stdout, done.stderr
    assert json.loads(run("evaluate m.tblend b.jsonl --json").stdout)[metric] > 0.9


@pytest.mark.parametrize("weight", ["", "--set teacher_weight=tune"])
def test_the_paper_recipe_gives_its_ensemble(run, weight):
    steps = " ".join(f"--set {stage}_steps=40" for stage in ("alone", "teacher", "student"))
    line = f"train data.csv --recipe paper {steps} --set n_filters=8"
    done = run(f"{line} -o both.tblend --ensemble --save-teacher teacher.tblend {weight}")
    assert "ensemble (kept)" in done.stdout, done.stderr
    assert run(f"{line} -o student.tblend").exit_code == 0
    both, teacher, student = (textblend.load(f"{n}.tblend") for n in ("both", "teacher", "student"))
    assert (teacher.architecture, student.architecture) == ("lstm", "kim-cnn")
    record = both.info()["training"]
    assert record["plan"]["n_scored"] == record["n_train"]
    gamma, texts = record["results"][-1]["teacher_weight"], ["my refund", "reset the parcel"]
    assert (gamma == 0.4) == (not weight)
    expected = gamma * teacher.predict_proba(texts) + (1 - gamma) * student.predict_proba(texts)
    expected **= 1 / both.info()["calibration"]["temperature"]
    assert both.predict_proba(texts) == pytest.approx(expected / expected.sum(1)[:, None], abs=1e-4)


def test_a_saved_model_keeps_its_shape_and_as_a_teacher_its_split(run):
    assert run("train data.csv -o m.tblend --config quick.json --teacher none").exit_code == 0
    assert (
        "keeps its n_filters" in run("train data.csv -o n --from m.tblend --set n_filters=3").stderr
    )
    taught = "train data.csv -o n.tblend --config quick.json --teacher m.tblend"
    assert "flatters" not in run(f"{taught} --seed 4").stderr
    record = textblend.load("n.tblend").info()["training"]
    assert (record["plan"]["seed"], record["split_seed"]) == (4, 3)


def test_training_further_keeps_a_threshold_and_ignores_no_setting_in_silence(run):
    assert run("train data.csv -o m.tblend --config quick.json --teacher none").exit_code == 0
    textblend.load("m.tblend").abstaining(threshold=0.75).save("m.tblend")
    further = "train data.csv -o n.tblend --from m.tblend --set alone_steps=2"
    assert "with no teacher" in run(f"{further} --set teacher=bilstm").stderr
    done = run(f"{further} --set temperature=2 --set teacher_weight=0.5 --set lm_rate=0.1")
    assert [line.split(",")[0] for line in done.stderr.splitlines() if "Ignoring" in line] == [
        f"Ignoring {key}" for key in ("temperature", "teacher_weight", "lm_rate")
    ]
    assert textblend.load("n.tblend").abstention == textblend.Abstention(0.75)


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setattr("textblend.extras.find_spec", lambda name: None)
    assert 'pip install ".[train]"' in run("train data.csv -o m.tblend").stderr


@pytest.mark.parametrize(
    ("blended", "words"), [(0.925, "2.50 points"), (0.9, "no accuracy"), (0.8, "bought nothing")]
)
def test_the_conclusion(blended, words):
    results = [
        {"name": "student alone", "accuracy": 0.9},
        {"name": "blended student", "accuracy": blended},
    ]
    assert words in conclusion(
        {
            "results": results,
            "metric": "accuracy",
            "kept": "student alone",
            "plan": {"n_valid": 400},
        }
    )


def test_a_new_budget_or_teacher_drops_a_models_plan_but_not_its_settings(run, tmp_path):
    line = "train data.csv -o m.tblend --config quick.json --teacher none --set n_frozen_layers=2"
    assert run(line).exit_code == 0
    path = tmp_path / "m.tblend"
    same = toy.resolve(path, None, teacher="none", seed=1)
    assert same.fixed.alone_steps == toy.QUICK["alone_steps"]
    for flags in ({"time_budget": 3600}, {"teacher": "bilstm"}):
        settings = toy.resolve(path, None, **flags)
        assert settings.fixed.alone_steps is None
        assert settings.sizes["n_filters"] == toy.QUICK["n_filters"]
        assert settings.fixed.n_frozen_layers == 2
