"""Few rows are cross-validated, and the final model learns from all of them."""

import random

import numpy as np
import pytest
import torch
import toy
from scipy import sparse
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.distil import recipe, routes
from textblend.distil.cross_validation import folds
from textblend.errors import ConfigError
from textblend.networks.inputs import tokenise
from textblend.progress import Reporter
from textblend.settings import Settings
from textblend.supervised.linear.features import TokenFeatures
from textblend.supervised.linear.fitter import NgramFitter
from textblend.teachers.frozen import KernelTeacher
from textblend.training.clock import Clock

SMALL = {"n_folds": 3, "student_steps": 100, "n_scored": 300, "embedding_size": 8, "n_filters": 8}
ROWS = toy.table(toy.examples(90))


def train(rows, teacher, options=None, **settings):
    settings = Settings.of(teacher=str(teacher), precision="float32", **SMALL | settings)
    return recipe.train(rows, settings, **options or {})


@pytest.mark.parametrize(
    ("rows", "task"), [(toy.examples, "single"), (toy.tagged, "multi"), (toy.scored, "score")]
)
def test_every_task_is_learnt_from_every_row(rows, task, encoder_folder):
    model = train(toy.table(rows(150), task=task), encoder_folder)
    record = model.info()["training"]
    names = [result["name"] for result in record["results"]]
    assert names == ["linear baseline", "teacher", "blended student"]
    assert record["n_train"] == 150
    assert model.info()["calibration"]["n"] == record["plan"]["n_valid"] > 100
    low, high = record["results"][-1]["interval"]
    assert low <= record["results"][-1][record["metric"]] <= high
    unseen = textblend.evaluate(model, tuple(map(list, zip(*rows(90, seed=4), strict=True))))
    assert getattr(unseen, record["metric"]) > 0.9
    assert "linear baseline" in model._repr_html_()


def test_labels_that_can_only_be_memorised_score_at_chance(encoder_folder):
    """A row, or a text augmented from it, in its own fold's training set would score far higher."""
    rng = random.Random(0)
    texts = [" ".join(rng.choices([*toy.FILLER, *"abcdefghijklmnop"], k=8)) for _ in range(200)]
    rows = toy.table([(text, rng.choice("xy")) for text in texts])
    model = train(rows, encoder_folder, n_scored=2000, student_steps=300)
    limit = 0.5 + 3.5 * 0.5 / 200**0.5  # three and a half standard errors
    assert all(result["accuracy"] < limit for result in model.info()["training"]["results"])
    assert model.info()["training"]["results"][-1]["interval"][0] < 0.55


@pytest.mark.parametrize(("fixed", "n_read"), [({}, 5 * 512), ({"n_scored": 3500}, 3500)])
def test_a_slow_teacher_reads_every_real_text_but_fewer_augmented_ones(fixed, n_read):
    unlabelled, calls = [f"text {number}" for number in range(3 * 512)], []
    dataset = toy.dataset(toy.examples(90), toy.examples(1), unlabelled)

    def embed(texts):
        calls.append(texts)
        return torch.zeros(len(texts), 1, 2)

    fold_of, settings = folds.assign_folds(dataset, 3), Settings.of(**fixed)
    with Clock(600, Reporter(), now=lambda: 6 * len(calls)).stage("Reading") as stage:
        embedded = folds.embed_texts(embed, dataset, fold_of, None, settings, stage)
    assert len(embedded.texts) == n_read and set(unlabelled) < set(embedded.texts)


def test_near_copies_share_a_fold_and_labels_are_spread():
    rows = toy.examples(60)
    dataset = toy.dataset([*rows, *rows[:20]], rows[:1])
    fold_of = folds.assign_folds(dataset, 4)
    assert len(set(zip(dataset.train.texts, fold_of, strict=True))) == len({*dataset.train.texts})
    assert len(set(zip(dataset.train.dense_targets.argmax(axis=1), fold_of, strict=True))) == 12


def test_gathered_logits_are_in_the_order_of_the_rows():
    fold_of = np.random.default_rng(0).integers(3, size=50)
    fits = [{"row": np.flatnonzero(fold_of == fold)} for fold in range(3)]
    rows = np.arange(0, 50, 3)
    assert folds.gather_logits(fits, fold_of, rows)["row"].tolist() == rows.tolist()


def test_a_plan_that_the_clock_cut_replays(encoder_folder, tmp_path):
    first = train(ROWS, encoder_folder, n_scored=None, student_steps=None, time_budget=2)
    plan = first.info()["training"]["plan"] | {"teacher": str(encoder_folder)}
    again = recipe.train(ROWS, Settings.of(**plan), spent=1e3)
    assert toy.weights(again, tmp_path) == toy.weights(first, tmp_path)


def test_a_run_resumes_between_folds(encoder_folder, tmp_path):
    class Stop(toy.Notices):
        def progress(self, stage, done, total):
            if stage.startswith("Fold 2") and done > 3:
                raise KeyboardInterrupt

    options, notices = {"checkpoints": tmp_path / "state"}, toy.Notices()
    with pytest.raises(KeyboardInterrupt):
        train(ROWS, encoder_folder, options | {"reporter": Stop()})
    resumed = train(ROWS, encoder_folder, options | {"reporter": notices})
    assert "Resuming" in notices.text
    assert toy.weights(resumed, tmp_path) == toy.weights(train(ROWS, encoder_folder), tmp_path)


def test_given_validation_rows_take_the_place_of_the_folds(encoder_folder):
    valid = toy.table(toy.unseen(30, ROWS))
    model = train(ROWS, encoder_folder, {"valid": valid})
    assert model.info()["calibration"]["n"] == 30
    assert model.info()["training"]["results"][-1]["accuracy"] == pytest.approx(
        np.mean(np.array(model.predict(valid.texts)) == valid.targets), abs=0.04
    )


def test_a_large_validation_file_is_limited(encoder_folder):
    model = train(ROWS, encoder_folder, {"valid": toy.table(toy.unseen(60, ROWS))}, n_valid=20)
    assert model.info()["calibration"]["n"] == 20


def test_huge_documents_are_not_cross_validated():
    rows = toy.table([("word " * 30_000, row % 2) for row in range(100)])
    assert routes.choose_n_folds(rows, Settings(), wants_teacher=False) == 0


def test_the_model_can_be_trained_further():
    start = train(ROWS, "none")
    rows = toy.table(toy.examples(60, cues={"pear": ["退款"]}))
    model = recipe.train(rows, Settings.of(teacher="none"), start=start, unlabelled=ROWS.texts)
    assert model.predict(["please 退款", "my refund today"]) == ["pear", "zebra"]


@pytest.mark.parametrize(
    ("n_rows", "settings", "n_folds"),
    [
        (100, {}, 5),
        (100, {"teacher": "none"}, 5),
        (10, {}, 0),
        (2001, {}, 0),
        (100, {"n_folds": 0}, 0),
        (100, {"teacher": "bilstm"}, 0),
        (100, {"teacher_steps": 9}, 0),
        (100, {"max_size": "1MB"}, 0),
        (100, {"recipe": "paper"}, 0),
    ],
)
def test_when_rows_are_cross_validated(n_rows, settings, n_folds):
    rows = toy.table(toy.examples(n_rows))
    assert routes.choose_n_folds(rows, Settings.of(**settings), wants_teacher=False) == n_folds


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"teacher": "bilstm"}, "needs an encoder"), ({"model": "kim-cnn"}, "any model but cnn")],
)
def test_folds_that_cannot_be_had_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        train(ROWS, **{"teacher": "none"} | settings)


def test_the_command_gives_an_interval_beside_the_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "".join(f"{text},{label}\n" for text, label in toy.examples(60))
    (tmp_path / "rows.csv").write_text("text,label\n" + lines)
    done = CliRunner().invoke(app, "train rows.csv -o m.tblend --teacher none --set n_filters=4")
    assert done.exit_code == 0
    assert "95% interval" in done.stdout and "Fold 5 of 5" in done.stderr
    assert "too short" not in done.stderr
    assert "linear baseline" in CliRunner().invoke(app, "info m.tblend").stdout


def test_the_teachers_leave_one_out_outputs_match_its_accuracy_on_new_rows():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1200)
    embeddings = (rng.normal(size=(1200, 3, 16)) + 0.4 * labels[:, None, None]).astype(np.float32)
    targets, none = 2 * np.eye(2, dtype=np.float32)[labels] - 1, sparse.csr_matrix((600, 1))
    teacher = KernelTeacher.fit(embeddings[:600], none, targets[:600], np.ones(600, np.float32))
    left_out = np.mean(teacher.left_out.argmax(axis=1) == labels[:600])
    new = np.mean(teacher.outputs(embeddings[600:], none).argmax(axis=1) == labels[600:])
    assert new > 0.8
    assert left_out == pytest.approx(new, abs=0.07)  # three standard errors of the difference


def test_spelling_carries_over_to_a_word_that_no_row_has():
    cues = {"money": ["refunded", "refunding"], "post": ["delivered", "delivering"]}
    rows = toy.examples(80, cues=cues)
    dataset = toy.dataset(rows, rows[:1], [f"refunds deliveries {w} {w}s" for w in toy.FILLER])
    assert {"refunds", "deliveries"} <= set(dataset.tokeniser.vocabulary)
    features = TokenFeatures.of(dataset.tokeniser.vocabulary)
    model = NgramFitter(dataset, features, None, with_noise=False).fit()
    logits = model.logits(tokenise(dataset.tokeniser, ["refunds", "deliveries"]))
    assert (logits[0, 0] - logits[0, 1]) > 1 < (logits[1, 1] - logits[1, 0])


@pytest.mark.parametrize("seed", range(6))
def test_odd_small_data_gives_finite_probabilities(seed, encoder_folder):
    """Labels with one row, texts with no known word, uneven weights and soft labels."""
    rng = random.Random(seed)
    rows = [*toy.examples(rng.randint(20, 40), seed), ("\u200b", "lone"), ("退 🙂", "other")]
    if seed % 2:
        rows = [(text, {label: 0.8, "soft": 0.2}) for text, label in rows]
    examples = toy.table(rows, weights=[rng.choice([0, 0.01, 1, 1, 50]) for _ in rows])
    options = rng.choice([{}, {"class_weight": "balanced"}, {"balanced_sampling": True}])
    teacher = rng.choice(["none", encoder_folder])
    model = train(examples, teacher, n_scored=rng.choice([0, 2, 50]), student_steps=5, **options)
    assert model.predict_proba(["", "my refund"]).sum(axis=1) == pytest.approx(1)
