import json
import random
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.compare import comparison, results, timing
from textblend.compare.timing import as_network
from textblend.distil import recipe
from textblend.training.clock import Clock
from textblend.training.schedule import Schedule

CUES = {"$a^$": "refund", "[bold]": "parcel", "c": "login"}
FILLER = ["my", "the", "please", "today", "help", "is", "again", "with", "about", "now"]
QUICK = {"alone_steps": 30, "student_steps": 30, "n_scored": 200, "embedding_size": 16}
OUT = Path("out [red]$")
COMMAND = ["compare", "train.jsonl", "--test", "test.jsonl", "-o", str(OUT), "--config", "c.json"]
PAPER = ["--recipe", "paper", "--models", "kim-cnn", "--teachers", "fasttext"]


def write_rows(path, n_rows, seed, target=lambda label: label):
    rng, lines = random.Random(seed), []
    for label in rng.choices(list(CUES), k=n_rows):
        text = " ".join(rng.sample([*rng.choices(FILLER, k=6), CUES[label]], 7))
        lines.append(json.dumps({"text": text, "label": target(label)}) + "\n")
    Path(path).write_text("".join(lines))


def run(*arguments):
    return CliRunner().invoke(app, [*COMMAND, *arguments], catch_exceptions=False)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    with chdir(folder):
        write_rows("train.jsonl", 150, 0)
        write_rows("test.jsonl", 40, 1)
        Path("c.json").write_text(json.dumps(QUICK))
        return folder, run(*PAPER)


@pytest.fixture(autouse=True)
def trained(first_run, tmp_path, monkeypatch):
    """Moves to a copy of the first run, and lists what is trained from then on."""
    shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "_N_ROUNDS", 1)
    monkeypatch.setattr(results, "save_plot", lambda *_: None)
    names, train = [], recipe.train

    def recording(examples, config, **options):
        names.append(options["checkpoints"].parent.name)
        return train(examples, config, **options)

    monkeypatch.setattr(recipe, "train", recording)
    return names


def test_the_tables_agree_with_the_saved_models(first_run):
    result = first_run[1]
    assert result.exit_code == 0, result.stderr
    for words in ("Ensemble, fasttext (γ 0.4)", "Blended, fasttext (tables)", "95% interval"):
        assert words in result.stdout
    assert str(OUT) in result.stderr
    assert (OUT / "plot.png").read_bytes().startswith(b"\x89PNG")
    test = [json.loads(line) for line in Path("test.jsonl").read_text().splitlines()]
    texts, labels = [row["text"] for row in test], np.array([row["label"] for row in test])
    rows = json.loads((OUT / "results.json").read_text())["models"]
    assert len(rows) == 6 and rows[0]["relative_time"] == 1
    for row in rows:
        model = textblend.load(OUT / row["name"] / "model.tblend")
        assert row["test"] == np.mean(model.predict(texts) == labels)
        assert row["bytes"] == model.n_bytes
        kept = np.load(OUT / row["name"] / "outputs.npz")["test"]
        np.testing.assert_allclose(kept, model.predict_proba(texts), atol=1e-5)
    assert not list(OUT.glob("*/checkpoint"))


def test_a_table_student_is_the_same_model_under_pytorch():
    model, texts = textblend.load(OUT / "kim-cnn" / "model.tblend"), ["my refund", "", "login now"]
    found = as_network(model, "kim-cnn")(texts)
    np.testing.assert_allclose(found, model.predict_proba(texts), atol=0.03)


def test_finished_models_are_neither_trained_nor_tested_again(trained, monkeypatch):
    monkeypatch.setattr(comparison.Comparison, "_predict", lambda *_: pytest.fail("tested again"))
    printed = json.loads(run(*PAPER, "--json").stdout)
    assert printed == json.loads((OUT / "results.json").read_text())
    assert trained == []


def test_new_test_rows_are_scored_without_training(trained):
    write_rows("test.jsonl", 20, 2, lambda label: "new")
    result = run(*PAPER, "--json")
    assert {row["test"] for row in json.loads(result.stdout)["models"]} == {0}
    assert "'new'" in result.stderr and trained == []


def test_only_what_is_damaged_is_made_again(trained):
    for path in ("kim-cnn/model.tblend", "fasttext/outputs.npz", "blended-fasttext/result.json"):
        (OUT / path).write_bytes((OUT / path).read_bytes()[:100])
    assert run(*PAPER).exit_code == 0
    assert trained == ["kim-cnn"]


def test_other_settings_or_data_are_trained_afresh(trained):
    alone = ["--recipe", "paper", "--models", "kim-cnn", "--seed", "1"]
    run(*alone)
    write_rows("train.jsonl", 150, 3)
    run(*alone)
    assert trained == ["kim-cnn"] * 2


def test_a_setting_retrains_only_the_models_that_use_it(trained):
    assert "γ 0.7" in run(*PAPER, "--set", "teacher_weight=0.7", "--set", "ensemble=true").stdout
    assert trained == []
    run(*PAPER, "--set", "temperature=2", "--set", "teacher_sizes.pooling=last")
    assert trained == ["blended-fasttext"]


def test_a_teacher_is_not_said_to_have_learnt_the_rows_that_it_held_out():
    rng = random.Random(0)
    rows = [(label, rng.sample(range(500), 5)) for label in rng.choices(list(CUES), k=1500)]
    lines = [{"text": f"{CUES[label]} {numbers}", "label": label} for label, numbers in rows]
    Path("train.jsonl").write_text("\n".join(map(json.dumps, lines)))
    result = run(*PAPER)
    assert result.exit_code == 0 and "flatters" not in result.stderr


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_model_that_has_learnt_nothing_is_pointed_out(is_slow, monkeypatch):
    monkeypatch.setattr(Schedule, "factor", lambda *_: None)
    monkeypatch.setattr(Clock, "elapsed", lambda _: 110.0 * is_slow)
    said = " ".join(run("--models", "kim-cnn", "--set", "alone_steps=200").stderr.split())
    assert "The model is no better than" in said
    assert ("may only need a longer --time-budget" in said) == is_slow


def test_a_stopped_model_goes_on_from_its_checkpoint(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(textblend.Model, "save", stop)
        assert "will resume" in run("--models", "cnn").stderr
    assert "Resuming" in run("--models", "cnn").stderr


@pytest.mark.parametrize(
    ("target", "metric"),
    [(lambda label: [label, "d"][: len(label)], "roc_auc"), (lambda x: len(x) + 0.5, "spearman")],
)
def test_other_tasks_get_their_own_metric_and_a_tuned_ensemble(target, metric):
    write_rows("train.jsonl", 150, 0, target)
    write_rows("test.jsonl", 40, 1, target)
    Path("c.json").write_text(json.dumps(QUICK | {"teacher_weight": "tune"}))
    task = "multi" if metric == "roc_auc" else "score"
    result = run("--models", "cnn", "--teachers", "fasttext", "--task", task, "--json")
    found = json.loads(result.stdout)
    assert found["metric"] == metric
    assert 0 <= found["models"][2]["teacher_weight"] <= 1
    assert found["models"][2]["validation"] > 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--models", "lstm,[b]rnn"], "'[b]rnn'. Choose from"),
        (["--teachers", "none,lstm"], "or just none"),
        (["--teachers", "kim-cnn"], "is the student"),
        (["--recipe", "soup"], "soup"),
        (["--time-budget", "5"], "duration"),
        (["--test", "absent.csv"], "absent.csv"),
        (["--vectors", "./absent.txt"], "absent.txt"),
        (["-o", "train.jsonl"], "is a file"),
        (["--recipe", "paper", "--models", "cnn"], "are for kim-cnn"),
    ],
)
def test_a_mistake_is_reported_before_any_training(arguments, message, trained):
    result = run(*arguments)
    assert (result.exit_code, result.stdout, trained) == (1, "", [])
    assert message in result.stderr
