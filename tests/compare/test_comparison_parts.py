import itertools
import time

import numpy as np
import pytest
import torch
from matplotlib.text import Text
from sklearn.metrics import roc_auc_score

from textblend.compare import comparison, scoring, timing
from textblend.compare.cache import ModelFolder, settings_key
from textblend.compare.lineup import line_up
from textblend.compare.plot import draw
from textblend.compare.results import result_rows
from textblend.data.examples import Examples
from textblend.progress import Reporter
from textblend.settings import Settings


def names(*choices):
    return [entry.name for entry in line_up(Settings.of(), *choices).entries]


def test_the_lineup_always_has_a_cnn_and_its_teachers():
    assert len(names()) == 13
    assert len(names(None, ["none"])) == 9
    assert names(["lstm", "lstm"]) == ["lstm", "kim-cnn"]
    assert names(["cnn"], ["lstm"]) == ["cnn", "lstm", "ensemble-lstm", "blended-lstm"]


def test_sizes_and_vectors_go_only_to_the_models_they_suit():
    config = Settings.of(model="vdcnn", n_layers=17, vectors="glove.txt")
    lineup = line_up(config, ["vdcnn", "fasttext", "deep-cnn"])
    found = [(c.sizes.get("n_layers"), c.vectors) for c in map(lineup.settings, lineup.entries)]
    assert found == [(17, None), (None, None), (None, "glove.txt"), (None, "glove.txt")]


def test_a_changed_vectors_file_changes_the_key(tmp_path):
    config, keys = Settings.of(vectors=str(tmp_path / "v.txt")), set()
    for content in ("a 1", "a 1.5"):
        (tmp_path / "v.txt").write_text(content)
        keys.add(settings_key(config))
    assert len(keys) == 2


def test_the_preset_that_a_gpu_brings_changes_the_key(monkeypatch, tmp_path):
    def stop(folder, path, key, make):
        raise InterruptedError(key)

    def key(preset, device):
        monkeypatch.setattr(comparison, "best_device", lambda _: torch.device(device))
        lineup = line_up(Settings.of(preset=preset), ["cnn"], ["none"])
        with pytest.raises(InterruptedError) as stopped:
            comparison.Comparison(lineup, rows, rows, tmp_path).run(lineup.entries[0], Reporter())
        return str(stopped.value)

    monkeypatch.setattr(ModelFolder, "keep", stop)
    rows = Examples(texts=[f"text {i}" for i in range(60)], targets=["a", "b"] * 30)
    assert key(None, "cpu") == key("small", "cuda") != key(None, "cuda") == key("published", "cpu")


def test_a_file_is_made_again_only_when_stale_or_damaged(tmp_path):
    folder, made = ModelFolder(tmp_path / "folder"), []

    def keep(key):
        folder.keep(folder.model, key, lambda path: made.append(path.write_text("whole")))
        return len(made)

    assert [keep("a"), keep("a"), keep("b")] == [1, 1, 2]
    folder.model.write_text("whale")
    assert keep("b") == 3
    (folder.folder / "keys.json").write_bytes(b"\xff[")
    assert [keep("b"), keep("b")] == [4, 4]


def rows(targets, task="single"):
    return Examples(texts=[""] * len(targets), targets=targets, task=task)


def test_accuracy_counts_an_unseen_label_as_wrong():
    arguments = np.tile(np.float32([0.9, 0.1]), (10, 1)), [7, 8], rows(["7"] * 8 + ["8", "new"])
    assert scoring.score(*arguments) == 0.8
    assert scoring.interval(*arguments) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_an_unseen_label_among_several_scores_as_chance():
    rng = np.random.default_rng(0)
    truths = rng.random((80, 2)) < 0.4
    outputs = (truths[:, :1] + rng.normal(size=(80, 1))).astype(np.float32)
    test = rows([tuple(itertools.compress(["old", "new"], row)) for row in truths], "multi")
    expected = (roc_auc_score(truths[:, 0], outputs[:, 0]) + 0.5) / 2
    assert scoring.score(outputs, ["old"], test) == pytest.approx(expected)
    low, high = scoring.interval(outputs, ["old"], test)
    assert expected - 0.1 < low < expected < high < expected + 0.1


@pytest.mark.parametrize("n_rows", [1, 2, 30])
def test_a_score_has_an_interval_on_any_number_of_rows(n_rows):
    outputs = np.random.default_rng(0).random((n_rows, 1), np.float32)
    arguments = outputs, ["stars"], rows(list(map(float, range(n_rows))), "score")
    low, high = scoring.interval(*arguments)
    assert low <= scoring.score(*arguments) <= high


def test_every_model_is_timed_on_one_small_sample_on_one_thread(monkeypatch):
    monkeypatch.setattr(timing, "_MAX_SECONDS", 0.02)
    seen, before = {}, torch.get_num_threads()

    def sleeper(name, seconds):
        def run(texts):
            seen[name] = texts, torch.get_num_threads()
            time.sleep(seconds * len(texts))

        return run

    functions = {"slow": sleeper("slow", 0.002), "quick": sleeper("quick", 0)}
    torch.set_num_threads(2)
    try:
        texts = list(map(str, range(5000)))
        times, n_texts = timing.time_functions(functions, texts, seed=0, reporter=Reporter())
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert seen["slow"] == seen["quick"] and seen["slow"][1] == 1
    assert n_texts == len(seen["slow"][0]) <= 8
    assert min(times["slow"]) >= 2000


def ranked(points):
    results = {
        name: {"title": name, "test": score, "interval": [score - 0.02, score + 0.02]}
        for name, (score, _) in points.items()
    }
    times = {(name, "torch"): microseconds for name, (_, microseconds) in points.items()}
    return result_rows(results, times, next(iter(points)))


def test_the_front_is_what_nothing_beats():
    table = ranked({"a": (0.8, 10), "b": (0.8, 20), "c": (0.9, 50), "d": (0.9, 50), "e": (0.7, 5)})
    assert [row["title"] for row in table if row["pareto"]] == list("acde")
    assert [row["relative_time"] for row in table] == [1, 2, 5, 5, 0.5]


@pytest.mark.parametrize("n_crowded", [0, 14])
def test_names_in_the_plot_stay_text_and_never_overlap(n_crowded):
    points = {"$x^$ [b]": (0.6, 2)}
    points |= {f"Blended, model {i}": (0.99 + i % 3 / 1000, 50 + i % 4) for i in range(n_crowded)}
    figure = draw({"metric": "accuracy", "n_test": 500, "models": ranked(points)})
    figure.canvas.draw()
    [axes] = figure.axes
    assert {text.get_text() for text in axes.texts} == set(points)
    boxes = [Text.get_window_extent(text) for text in axes.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max) for box in boxes)


def test_no_model_trains_on_the_rows_that_the_others_validate_on():
    lineup = line_up(Settings.of(), ["cnn"], ["lstm"])
    assert {lineup.settings(entry).fixed.n_folds for entry in lineup.entries} == {0}
