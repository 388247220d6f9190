import random
import re
from itertools import product
from string import ascii_lowercase

import pytest
import toy

from textblend.distil import recipe, shares, student
from textblend.distil.search import space
from textblend.distil.search import trials as search_trials
from textblend.errors import ConfigError
from textblend.settings import Settings
from textblend.teachers.network import NetworkTeacher

ROWS = toy.table(toy.examples(300))
TEACHER = {"teacher": "fasttext", "teacher_sizes": {"n_buckets": 1000}, "teacher_steps": 60}
QUICK = {**TEACHER, "n_scored": 400, "alone_steps": 40, "student_steps": 60}


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr(search_trials, "_EFFORT", 0.02)


def train(reporter=None, **settings):
    return recipe.train(ROWS, Settings.of(**QUICK | settings), reporter=reporter)


@pytest.mark.parametrize("limit", [12_000, 40_000])
def test_the_saved_file_is_within_the_size_limit(limit, tmp_path):
    notices = toy.Notices()
    train(notices, max_size=limit).save(tmp_path / "m.tblend")
    assert limit / 3 < (tmp_path / "m.tblend").stat().st_size <= limit
    assert "Trial 2" in notices.text and "Chose: " in notices.text


def test_the_teacher_labels_once_and_the_plan_replays_with_no_trials(monkeypatch, tmp_path):
    read = []
    toy.spy_on_teacher(monkeypatch, lambda texts, logits: read.extend(texts) or logits)
    first, notices = train(max_size="30kB", soft_weight="tune"), toy.Notices()
    assert QUICK["n_scored"] <= len(read) < 2 * QUICK["n_scored"]
    plan = first.info()["training"]["plan"]
    assert 0 < plan["chosen"]["soft_weight"] <= 1
    again = recipe.train(ROWS, Settings.of(**plan), reporter=notices)
    assert "Trial" not in notices.text
    assert toy.weights(again, tmp_path) == toy.weights(first, tmp_path)


def test_the_first_step_along_widths_is_to_fewer_taps(monkeypatch):
    monkeypatch.setattr(space, "_AXES", {"widths": space._AXES["widths"]} | space._AXES)
    train(notices := toy.Notices(), max_size="1MB", embedding_size=8, n_filters=4, model="cnn")
    assert re.findall(r"Trial [12]: .*widths (\[.*?\])", notices.text) == ["[1, 3]", "[1, 2]"]


def test_what_the_user_sets_is_not_varied():
    model = train(max_size="40kB", model="kim-cnn", n_filters=7, embedding_size=12)
    chosen = model.info()["training"]["plan"]["chosen"]
    assert (model.architecture, chosen["n_filters"], chosen["embedding_size"]) == ("kim-cnn", 7, 12)


def test_tuning_ignores_a_teacher_that_misleads(monkeypatch):
    monkeypatch.setattr(search_trials, "_EFFORT", 0.05)  # or no trial learns anything
    toy.spy_on_teacher(monkeypatch, lambda texts, logits: -logits)
    model = train(soft_weight="tune", augment=False, n_ngram_texts=0, temperature=1)
    assert model.info()["training"]["plan"]["chosen"] == {"soft_weight": 0.2}


@pytest.fixture
def clock_of_filters(monkeypatch):
    """A student takes a microsecond for each filter, and a deep one far longer."""

    def microseconds(model, texts):
        sizes = model.info()["sizes"]
        return 1e4 if model.architecture == "deep-cnn" else sum(sizes["n_filters"])

    for module in ("distil.search.trials", "distil.search.space", "supervised.finishing"):
        monkeypatch.setattr(f"textblend.{module}.microseconds", microseconds)
    return microseconds


def test_the_student_is_within_the_latency_limit(clock_of_filters):
    assert 16 <= clock_of_filters(train(max_latency="80us"), []) <= 80


def test_a_replay_that_is_too_slow_is_kept_with_a_notice(clock_of_filters):
    notices = toy.Notices()
    model = train(notices, max_latency="80us", chosen={"n_filters": 64})
    assert model.predict("my refund") == "zebra"
    assert "128.0 µs a text, which is over the limit" in notices.text


def test_a_replay_that_is_too_large_searches_again():
    notices = toy.Notices()
    assert train(notices, max_size="20kB", chosen={"n_filters": 64}).n_bytes <= 20_000
    assert "Searching anew" in notices.text


def test_asking_a_replay_to_tune_makes_a_new_plan(tmp_path):
    train(max_size="1MB", chosen={"n_filters": 4}).save(tmp_path / "m.tblend")
    assert toy.resolve(tmp_path / "m.tblend").fixed.chosen
    assert toy.resolve(tmp_path / "m.tblend", ["soft_weight=tune"]).fixed.chosen is None


def test_the_size_that_a_refusal_names_is_enough_for_many_labels():
    rows = [(f"w{i % 300} x{i % 7}", (f"label {i % 300}", f"kind {i % 7}")) for i in range(1500)]
    rows = toy.table(rows, task="multi")
    config = Settings.of(teacher="none", alone_steps=20, max_size=1)
    with pytest.raises(ConfigError) as refusal:
        recipe.train(rows, config)
    config = config.changed(**{"max_size": str(refusal.value).split("needs ")[1].rstrip(".")})
    model = recipe.train(rows, config)
    assert model.info()["training"]["kept"] == "student alone"
    assert model.n_bytes <= config.max_size


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"max_size": "1kB"}, r"in 1 kB.* needs \d+ kB"),
        ({"max_latency": "1ns"}, "in .* needs .* µs"),
    ],
)
def test_an_impossible_limit_is_refused_before_any_training(limit, message, monkeypatch):
    monkeypatch.setattr(student.StudentTrainer, "train", None)
    monkeypatch.setattr(NetworkTeacher, "fit", None)
    with pytest.raises(ConfigError, match=f"No student fits {message}"):
        train(**limit)


def test_a_size_limit_narrows_the_vectors_before_it_drops_words(monkeypatch):
    monkeypatch.setattr(shares, "SEARCH", 1e-9)  # so the first trial is the only one
    monkeypatch.setattr(space, "_SHRINKING", ({},))
    words = list(map("".join, product(ascii_lowercase, repeat=3)))[::5][:3000]
    documents = [" ".join(random.Random(seed).sample(words, len(words))) for seed in range(3)]
    rows = toy.table([(" ".join(words[i::100]), "ab"[i % 2]) for i in range(100)])
    config = Settings.of(**{"teacher": "none", "max_size": "300kB", "alone_steps": 2})
    model = recipe.train(rows, config, unlabelled=documents)
    assert model.info()["training"]["plan"]["chosen"]["embedding_size"] == 64
    assert model.info()["vocabulary_size"] > len(words)
