import gzip
import random

import numpy as np
import pytest
import torch

from benchmarks.common import language_models
from benchmarks.papers import logic, perplexity, toxic


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()))


def test_perplexity_is_printed_beside_the_published_figure(tmp_path, capsys, monkeypatch):
    def tiny(folder, texts, valid, settings):
        sizes = {"embedding_size": 8, "hidden_sizes": [8], "steps": 2}
        return language_models.pretrain_into(folder, texts, valid, settings | sizes)

    monkeypatch.setattr(perplexity, "pretrain_into", tiny)
    for split in ("train", "valid", "test"):
        write(tmp_path / "ptb" / f"{split}.txt.gz", " a <unk> b \n" * 40)
    perplexity.main(["--data", str(tmp_path), "--work", str(tmp_path), "--models", "awd-lstm"])
    ours, published = capsys.readouterr().out.splitlines()[2:4]
    assert float(ours.split("|")[6]) == pytest.approx(4, abs=0.1)  # four equally common tokens
    assert "57.3" in published


def test_wikitext_becomes_prose():
    assert language_models.as_prose("a 3 @.@ 5 @-@ inch <unk> .") == "a 3.5-inch unk ."


def test_balancing_keeps_every_toxic_row_and_recall_goes_by_words():
    is_toxic = np.arange(50) % 5 == 0
    rows = toxic.balanced(is_toxic)
    assert (len(set(rows)), is_toxic[rows].sum()) == (20, 10)
    texts = ["a " * n for n in (5, 5, 5, 6, 400)]
    found = toxic.recall_by_length(
        texts, np.array([1, 1, 0, 1, 1], bool), np.array([1, 0, 1, 0, 1], bool)
    )
    np.testing.assert_equal(found, [0.5, 0, *[np.nan] * 4, 1])
    scores = toxic.scores(np.array([1, 1, 1, 0], bool), np.array([0.9, 0.4, 0.1, 0.2]))
    assert scores == ["50.0", "100.0", "33.3", "50.0", "0.667"]


def test_a_pair_scores_the_same_in_any_batch_and_the_table_goes_by_operators(tmp_path, capsys):
    rng, lines = random.Random(0), ["premise,hypothesis,relation,n_ops"]
    for letter in rng.choices("abcdef", k=40):
        lines += [f"( not {letter} ),{letter},^,1", f"{letter},( a ( or {letter} ) ),<,7"]
    for name in ("train.csv.gz", "test.csv.gz"):
        write(tmp_path / "logic" / name, "\n".join(lines))
    pairs = logic.read_pairs(tmp_path / "logic" / "test.csv.gz")
    network = logic.PairNetwork("on-lstm", logic.RECIPES["small"]).eval()
    torch.testing.assert_close(network(pairs, np.arange(80))[5:7], network(pairs, np.array([5, 6])))
    logic.main(["--data", str(tmp_path), "--work", str(tmp_path), "--epochs", "5"])
    assert "| lstm | 100.0 | – | – | – | – | – | 0.0 | – |" in capsys.readouterr().out
