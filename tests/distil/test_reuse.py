"""Taking up earlier work: a checkpoint, a saved teacher, a saved model."""

import errno
from collections import Counter

import numpy as np
import pytest
import toy

import textblend
from textblend.distil import recipe, teaching, transfer
from textblend.errors import DataError, TeacherError
from textblend.settings import Settings
from textblend.training import clock
from textblend.training.checkpoints import Checkpoints

ROWS = toy.table(toy.examples(300))
NEW_TEXTS, NEW_LABELS = map(list, zip(*toy.examples(60, seed=5), strict=True))
ALONE = Settings.of(teacher="none", **toy.QUICK)
SHORT = {**toy.QUICK, "alone_steps": 12, "teacher_steps": 12, "student_steps": 30, "n_scored": 600}


class Interrupter(toy.Notices):
    """Presses Ctrl-C once in each of `stages`, after three units of work."""

    def __init__(self, *stages):
        super().__init__()
        self.stages, self.done = set(stages), Counter()

    def progress(self, stage, done, total):
        self.done[stage] += 0 < done < total
        if stage in self.stages and self.done[stage] > 3:
            self.stages.remove(stage)
            raise KeyboardInterrupt


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(clock, "_MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(clock, "_CHECKPOINT_SHARE", 1e9)
    monkeypatch.setattr(transfer, "_MAX_CHUNK_CHARACTERS", 3000)


def test_a_run_stopped_in_every_stage_ends_as_one_that_was_not(teacher, eager, tmp_path):
    config = Settings.of(teacher=teacher, precision="float32", n_ngram_texts=0, **SHORT)
    config, whole = config.changed(alone_steps=5, student_steps=45), Interrupter()
    expected = recipe.train(ROWS, config, reporter=whole)
    assert expected.info()["training"]["kept"] == "blended student"
    stages = [stage for stage, n_units in whole.done.items() if n_units > 3]
    assert len(stages) == 4
    reporter = Interrupter(*stages)
    for _ in stages:
        with pytest.raises(KeyboardInterrupt):
            recipe.train(ROWS, config, checkpoints=tmp_path / "c", reporter=reporter)
    model = recipe.train(ROWS, config, checkpoints=tmp_path / "c", reporter=reporter)
    assert toy.weights(model, tmp_path) == toy.weights(expected, tmp_path)
    assert all(reporter.done[stage] <= whole.done[stage] + 1 for stage in stages)


@pytest.mark.parametrize("change", ["text", "label", "seed", "damage"])
def test_only_an_intact_checkpoint_of_the_same_run_is_used(change, tmp_path):
    config, folder = ALONE.changed(alone_steps=10), tmp_path / "c"
    recipe.train(ROWS, config, checkpoints=folder)
    rows, reporter = ROWS.take(range(len(ROWS))), Interrupter()
    if change == "text":
        rows.texts[7] += "!"
    elif change == "label":
        rows.targets[0] = "mango"
    elif change == "seed":
        config = config.changed(seed=1)
    else:
        path = next(folder.glob("*grams*"))
        path.write_bytes(path.read_bytes()[:100])
    recipe.train(rows, config, checkpoints=folder, reporter=reporter)
    assert reporter.done["Training the student alone"] == 9
    assert ("afresh" in reporter.text) == (change != "damage")


def test_training_goes_on_without_room_for_checkpoints(monkeypatch, tmp_path):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Checkpoints, "save", no_room)
    notices = toy.Notices()
    model = recipe.train(ROWS, ALONE, checkpoints=tmp_path / "c", reporter=notices)
    assert "No space left" in notices.text
    assert model.predict("my refund") == "zebra"


def test_but_for_its_temperature_a_saved_teacher_teaches_as_it_did(teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "calibrate", lambda model, outputs, _: (model, outputs))
    path, config = tmp_path / "t.tblend", Settings.of(teacher=teacher, n_ngram_texts=0, **SHORT)
    config = config.changed(baseline=False, precision="float32")
    first = recipe.train(ROWS, config, teacher_output=path)
    reporter, config = Interrupter(), config.changed(teacher=str(path))
    second = recipe.train(ROWS, config, reporter=reporter)
    assert "Training the teacher" not in reporter.done
    assert "teacher was trained on" not in reporter.text
    assert toy.weights(second, tmp_path) == toy.weights(first, tmp_path)
    saved = textblend.load(path)
    assert saved.architecture == ("bilstm" if teacher == "bilstm" else "transformer")
    assert saved.labels == first.labels


def test_a_saved_teacher_on_other_data(tmp_path):
    path = tmp_path / "t.tblend"
    plan = {
        **toy.QUICK,
        "alone_steps": 1,
        "n_ngram_texts": 0,
        "soft_weight": 1.0,
        "teacher_steps": 80,
    }
    recipe.train(ROWS, Settings.of(teacher="bilstm", **plan), teacher_output=path)
    config, notices = Settings.of(teacher=str(path), seed=1, **plan), toy.Notices()
    two = [(f"{text} hmm" * (i % 2) or text, x) for i, (text, x) in enumerate(toy.examples(300))]
    model = recipe.train(toy.table([r for r in two if r[1] != "apple"]), config, reporter=notices)
    assert model.predict(["my refund please", "help with login"]) == ["zebra", "mango"]
    assert "teacher was trained on" not in notices.text
    recipe.train(toy.table(toy.examples(60, seed=9)), config, valid=ROWS, reporter=notices)
    assert "teacher was trained on" in notices.text

    with pytest.raises(TeacherError, match="not trained on the label 'pear'"):
        recipe.train(toy.table([*two, ("so sweet", "pear")]), config)
    with pytest.raises(TeacherError, match="the data's is score"):
        recipe.train(toy.table(toy.scored(30), task="score"), config)


def test_a_model_learns_a_new_label_and_script_and_keeps_the_old():
    start = recipe.train(ROWS, ALONE)
    rows = toy.table(toy.examples(80, cues={"pear": ["退款", "upgrade"]}))
    model = recipe.train(rows, Settings.of(teacher="none"), start=start, unlabelled=ROWS.texts)
    assert model.labels == [*start.labels, "pear"]
    assert model.predict(["please 退款", "help with upgrade"]) == ["pear", "pear"]
    assert np.mean(np.array(model.predict(NEW_TEXTS)) == NEW_LABELS) >= 0.9
    assert [r["accuracy"] for r in model.info()["training"]["results"]] == [0, 1]


def test_labels_without_a_column_in_the_new_rows_are_left_as_they_were():
    start = recipe.train(toy.table(toy.tagged(300), task="multi"), ALONE)
    rows = [(text, tuple({"apple"} & set(labels))) for text, labels in toy.tagged(200, seed=1)]
    more = toy.table(rows, task="multi", label_names=("apple",))
    model = recipe.train(more, Settings.of(teacher="none"), start=start)
    assert set(model.predict("please refund my parcel today")) == {"zebra", "apple"}
    assert model.thresholds[1:] == start.thresholds[1:]


def test_corrections_may_all_have_one_score():
    older = toy.table(toy.scored(300), task="score")
    start = recipe.train(older, ALONE)
    rows = [(text, 1100.3) for text, _ in toy.examples(40, cues={"": ["refund"]})]
    others = [text for text in older.texts if "refund" not in text]
    config = Settings.of(teacher="none")
    model = recipe.train(toy.table(rows, task="score"), config, start=start, unlabelled=others)
    unseen = [text for text, _ in toy.examples(30, seed=3, cues={"": ["refund"]})]
    assert sum(model.predict(unseen)) / len(unseen) == pytest.approx(1100, abs=5)


@pytest.mark.parametrize(("task", "rows"), [("single", toy.examples), ("score", toy.scored)])
def test_training_further_starts_where_the_model_was(task, rows):
    start = recipe.train(toy.table(rows(300), task=task), ALONE.changed(alone_steps=9))
    assert start.info()["sizes"]["ngram_dim"]
    config, more = Settings.of(teacher="none", alone_steps=1), toy.table(rows(40, 1), task=task)
    model = recipe.train(more, config, start=start)
    if task == "score":
        assert model.predict(NEW_TEXTS) == pytest.approx(start.predict(NEW_TEXTS), abs=2)
    else:
        found = model.predict_proba(NEW_TEXTS) ** model.info()["calibration"]["temperature"]
        found /= found.sum(axis=1, keepdims=True)
        assert found == pytest.approx(start.predict_proba(NEW_TEXTS), abs=0.02)
    with pytest.raises(DataError, match="task"):
        recipe.train(toy.table(toy.tagged(30), task="multi"), config, start=start)
