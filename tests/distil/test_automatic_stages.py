"""With many rows, the default recipe runs only the stages that are likely to pay."""

import random

import numpy as np
import pytest
import torch
import toy

import textblend
from textblend.distil import evidence, recipe, routes
from textblend.distil.teaching import TeacherLimits
from textblend.errors import ConfigError
from textblend.progress import Reporter
from textblend.runtime.building import dequantise
from textblend.settings import Plan, Settings
from textblend.supervised.finishing import score_interval
from textblend.supervised.linear.fitter import fit_ngrams
from textblend.teachers.catalogue import open_teacher
from textblend.teachers.protocol import Labeller
from textblend.training.clock import Clock

SMALL = {"n_folds": 0, "embedding_size": 8, "n_filters": 8, "precision": "float32"}
STEPS = {"alone_steps": 20, "student_steps": 20, "n_scored": 200}
ROWS = toy.table(toy.examples(200))


def rows_with_hidden_labels(n_rows, seed, has_cues):
    """The label is the parity of a long number, which no n-gram may hold."""
    rng = random.Random(seed)
    numbers = [rng.randrange(10**7, 10**8) for _ in range(n_rows)]
    labels = [sum(map(int, str(number))) % 2 for number in numbers]
    cues = [("refund", "parcel")[label] if has_cues else "help" for label in labels]
    return [(f"{c} {n}", label) for c, n, label in zip(cues, numbers, labels, strict=True)]


def knowing(texts):
    signs = [sum(map(int, text.split()[1])) % 2 * 2 - 1.0 for text in texts]
    return torch.tensor(signs)[:, None, None] + 0.3 * torch.randn(len(texts), 3, 8)


def blind(texts):
    return torch.randn(len(texts), 3, 8)


@pytest.mark.parametrize(
    ("embed", "n_rows", "has_cues", "seconds_per_token", "use"),
    [
        (knowing, 400, False, 1e-6, "fine-tuned"),
        (knowing, 200, False, 1e-6, "frozen"),  # too few rows for each label
        (knowing, 400, False, 5e-3, "frozen"),  # no time to fine-tune
        (knowing, 400, False, 1.0, "vectors"),  # no time to read the rows
        (blind, 200, False, 1e-6, "vectors"),  # it adds nothing
        (blind, 400, True, 1e-6, "unused"),  # and is far worse
    ],
)
def test_the_teachers_use_follows_the_evidence(embed, n_rows, has_cues, seconds_per_token, use):
    torch.manual_seed(0)
    splits = (rows_with_hidden_labels(n, seed, has_cues) for seed, n in enumerate((n_rows, 200)))
    dataset = toy.dataset(*splits)
    with toy.stage() as stage:
        ngrams, _ = fit_ngrams(dataset, stage, None)
    limits = TeacherLimits("float32", 64, 200, False, seconds_per_token)
    clock, shares = Clock(100, Reporter(), now=lambda: 0), evidence.Shares(0.1, 0.4, 0.5)
    untrained = Labeller(logits=blind, embed=embed)
    choice = evidence.choose_use(untrained, limits, dataset, ngrams, Plan(), clock, shares)
    assert choice.use == use
    if use == "frozen":
        assert choice.n_embedded == n_rows
        assert dataset.score(choice.frozen.logits(dataset.valid.texts)) > 0.95


@pytest.fixture
def train(encoder_folder, monkeypatch):
    monkeypatch.setattr(routes, "_TEACHERS", ("none", str(encoder_folder)))

    def train(rows=ROWS, options=None, **settings):
        settings = Settings.of(**{"teacher": str(encoder_folder)} | SMALL | settings)
        return recipe.train(rows, settings, **options or {})

    return train


@pytest.mark.parametrize("use", [None, "frozen", "vectors", "unused"])
def test_an_automatic_plan_replays(use, train, encoder_folder, tmp_path):
    first = train(teacher_use=use, time_budget=2)
    plan = first.info()["training"]["plan"] | {"teacher": str(encoder_folder)}
    assert plan["teacher_use"] == use or (plan["teacher_use"] and not use)
    again = recipe.train(ROWS, Settings.of(**plan), spent=1e3)
    assert toy.weights(again, tmp_path) == toy.weights(first, tmp_path)


@pytest.mark.parametrize(("rows", "task"), [(toy.tagged, "multi"), (toy.scored, "score")])
def test_a_frozen_teacher_serves_other_tasks(rows, task, train):
    model = train(toy.table(rows(300), task=task), teacher_use="frozen", refit=True, **STEPS)
    record = model.info()["training"]
    unseen = textblend.evaluate(model, tuple(map(list, zip(*rows(90, seed=4), strict=True))))
    assert getattr(unseen, record["metric"]) > 0.9
    assert "teacher" in [result["name"] for result in record["results"]]


@pytest.mark.parametrize("stopped", ["Fitting n-grams with word vectors", "Blending the student"])
def test_a_run_with_a_frozen_teacher_resumes(stopped, train, tmp_path):
    class Stop(toy.Notices):
        def progress(self, stage, done, total):
            if stage == stopped:
                raise KeyboardInterrupt

    options, plan = {"checkpoints": tmp_path / "state"}, {"teacher_use": "frozen", "refit": True}
    with pytest.raises(KeyboardInterrupt):
        train(ROWS, options | {"reporter": Stop()}, **plan | STEPS)
    resumed = train(ROWS, options, **plan | STEPS)
    assert toy.weights(resumed, tmp_path) == toy.weights(train(**plan | STEPS), tmp_path)


def test_only_rows_that_the_run_held_out_are_learnt_at_the_end(train):
    def table(**arguments):
        return dequantise(train(teacher="none", alone_steps=2, **arguments))[0].token_table

    assert not np.array_equal(table(refit=True), table(refit=False))
    options = {"valid": toy.table(toy.unseen(30, ROWS))}
    assert np.array_equal(table(refit=True, options=options), table(refit=False, options=options))


def test_near_copies_among_held_out_rows_count_once_for_the_privacy_floor():
    copy = "my password is swordfish and I cannot log in to the account any more today"
    dataset = toy.dataset(toy.examples(30), [(copy, label) for label in toy.CUES])
    groups = dataset.with_valid_in_train(dataset.valid).train.groups
    assert len(set(groups[30:])) == 1 and groups[30] not in groups[:30]


def test_a_solved_task_gets_no_teacher(train, monkeypatch):
    monkeypatch.setattr(evidence, "_SOLVED_ROWS", 5)
    record = train(time_budget=10).info()["training"]
    assert record["plan"]["teacher_use"] == "unused"
    assert [result["name"] for result in record["results"]] == ["linear baseline", "student alone"]
    assert record["results"][-1]["accuracy"] == 1 and not record["cut_short"]


def test_a_rare_label_that_is_never_found_does_not_count_as_solved():
    rows = [("my parcel", "usual")] * 2000 + [("my refund", "rare")] * 5
    assert not evidence.is_solved(2000 / 2005, toy.dataset(rows[-9:], rows))


@pytest.mark.parametrize("role", ["start", "teacher"])
def test_rows_that_a_model_has_learnt_promise_no_precision(role, train):
    rows = toy.table(toy.examples(400))
    old = train(rows, teacher="none", alone_steps=5, refit=True)
    options, settings = {role: old}, {"teacher": "none"} if role == "start" else {}
    with pytest.raises(ConfigError, match="already learnt"):
        train(rows, options, min_precision=0.8, **STEPS | settings)
    assert train(rows, options, **STEPS | settings).info()["calibration"]["cuts"] == []
    valid = {"valid": toy.table(toy.unseen(60, rows))}
    assert train(rows, options | valid, **STEPS | settings).info()["calibration"]["cuts"]


def test_a_perfect_score_on_few_rows_has_a_wide_interval():
    dataset = toy.dataset(toy.examples(9), toy.examples(4))
    assert score_interval(dataset.valid.dense_targets, dataset) == pytest.approx(
        [0.51, 1], abs=0.01
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"ensemble": True}, "an ensemble"), ({"teacher": "bilstm"}, "encoder")],
)
def test_a_use_that_cannot_be_had_is_refused(settings, message, train):
    with pytest.raises(ConfigError, match=message):
        train(teacher_use="frozen", **STEPS | settings)


def test_an_encoder_reads_the_middle_of_a_long_text(encoder_folder, dataset):
    clock, cpu = Clock(100, Reporter()), torch.device("cpu")
    teacher = open_teacher(str(encoder_folder), Settings(), clock, cpu)
    embed = teacher.prepare(dataset, "float32").embed
    found = embed([f"{'my ' * 99}{word}{' my' * 99}" for word in ("refund", "parcel", "refund")])
    assert torch.allclose(found[0], found[2], atol=1e-5)
    assert not torch.allclose(found[0], found[1], atol=1e-3)


def test_a_slow_import_takes_little_of_the_budget():
    now = [0.0]
    clock = Clock(20, Reporter(), now=lambda: now[0])
    with clock.starting_up():
        now[0] += 15
        with clock.paused():
            now[0] += 60
    assert clock.remaining() == pytest.approx(19)
