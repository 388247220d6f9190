import gzip

import numpy as np
import pytest

from benchmarks import tasks
from benchmarks.common.cache import peer_run, textblend_run
from benchmarks.common.metrics import mean_roc_auc
from benchmarks.peers.linear import best_threshold


def test_a_label_that_no_row_has_is_left_out_of_the_mean_auc():
    actual = np.array([[1, 0], [0, 0], [1, 0]], bool)
    assert mean_roc_auc(actual, np.array([[0.9, 0.1], [0.5, 0.9], [0.4, 0.2]])) == 0.5


def test_the_peers_threshold_lies_in_the_gap_with_the_best_f1():
    actual = np.array([0, 0, 1, 1], bool)
    assert best_threshold(actual, np.array([0.0, 0.1, 0.3, 0.9])) == pytest.approx(0.2)


def write_sets(data):
    rng = np.random.default_rng(0)
    names = np.array(tasks.SETS["wiki_toxic"].label_columns)
    for split in ("train", "test"):
        multi, score = [f"text,label,{','.join(names)}"], ["text,label,rating"]
        for row, flags in enumerate(rng.random((150, len(names))) < 0.4):
            text = f"{' '.join(names[flags])} row{row}"
            multi.append(f"{text},x,{','.join(map(str, flags.astype(int)))}")
            score.append(f"{text},x,{flags.sum()}")
        for name, lines in (("wiki_toxic", multi), ("imdb", score)):
            path = tasks.SETS[name].path(data, f"{split}.csv.gz")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(gzip.compress("\n".join(lines).encode()))


def test_the_peers_learn_toy_sets_and_are_tabled_beside_textblend(tmp_path, capsys):
    pytest.importorskip("sklearn")
    write_sets(tmp_path)
    work = tmp_path / "work"
    ours = {"spearman": 0.5, "top_overlap": 0.25, "budget_seconds": 60, "seed": 0, "hardware": "H"}
    textblend_run(work, "imdb-score", 60, 0).read_or_compute(lambda folder: ours)
    tasks.main(["--data", str(tmp_path), "--work", str(work), "--only", "peers"])
    assert peer_run(work, "wiki_toxic-multi", "tfidf").read()["roc_auc"] > 0.95
    assert peer_run(work, "imdb-score", "tfidf").read()["spearman"] > 0.8
    table = capsys.readouterr().out
    assert "| textblend, 10m budget | – | – |" in table
    assert "| textblend, 1m budget | 0.500 | 0.250 |" in table
    assert "| TF-IDF + ridge regression | 0." in table
