import gzip
import math
import random
from itertools import product

import numpy as np
import pytest
import torch

import textblend
from benchmarks.common import language_models
from benchmarks.papers import blending, logic, perplexity, toxic
from textblend.progress import ConsoleReporter
from textblend.settings import Settings
from textblend.training import clock


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()))


def test_perplexity_is_printed_beside_the_published_figure(tmp_path, capsys, monkeypatch):
    def tiny(folder, texts, valid, settings):
        sizes = {"embedding_size": 8, "hidden_sizes": [8], "steps": 2, "precision": "float32"}
        return language_models.pretrain_into(folder, texts, valid, settings | sizes)

    monkeypatch.setattr(perplexity, "pretrain_into", tiny)
    for split in ("train", "valid", "test"):
        write(tmp_path / "ptb" / f"{split}.txt.gz", " a <unk> b \n" * 40)
    perplexity.main(["--data", str(tmp_path), "--work", str(tmp_path), "--models", "awd-lstm"])
    ours, published = capsys.readouterr().out.splitlines()[2:4]
    assert float(ours.split("|")[7]) == pytest.approx(4, abs=0.1)  # four equally common tokens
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
    folders = ["--data", str(tmp_path), "--work", str(tmp_path)]
    logic.main([*folders, "--preset", "small", "--epochs", "5"])
    table = capsys.readouterr().out
    assert "| lstm | 100.0 | – | – | – | – | – | 0.0 | – |" in table and "Time ran out" not in table
    logic.main([*folders, "--preset", "small", "--epochs", "100000", "--time-budget", "0.1s"])
    assert "Time ran out" in capsys.readouterr().out


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Tiny data, a tiny language model and word vectors. Returns the options that point there."""
    sizes = {"embedding_size": 16, "hidden_sizes": [16]}
    monkeypatch.setattr(toxic, "WIKITEXT_SIZES", sizes)
    quick = {"steps": 2, "precision": "float32"}
    monkeypatch.setattr(language_models, "WIKITEXT_SIZES", sizes | quick)
    steps = {f"{name}_steps": 6 for name in ("alone", "lm", "teacher", "student")}
    of = Settings.of.__func__
    fixed = steps | {"precision": "float32", "n_scored": 60}
    monkeypatch.setattr(Settings, "of", classmethod(lambda cls, **given: of(cls, **fixed | given)))
    (tmp_path / "v.txt").write_text("good 1 0 0 1\nbad 0 1 1 0\n")
    monkeypatch.setattr(toxic, "VECTORS", str(tmp_path / "v.txt"))
    monkeypatch.setitem(blending.SETTINGS, "vectors", str(tmp_path / "v.txt"))
    rows = "".join(f"good film {i}1,fine\nbad film {i}2,toxic\n" for i in range(30))
    for name, split in product(("wiki_toxic", "imdb"), ("train", "test")):
        write(tmp_path / name / f"{split}.csv.gz", f"text,label\n{rows}")
    unlabelled = "".join(f"{word} sequel\n" for word in ("a dull", "one more", "their worst", "no"))
    write(tmp_path / "imdb" / "unsupervised.csv.gz", f"text\n{unlabelled}")
    for split in ("train", "valid"):
        write(tmp_path / "wikitext2" / f"{split}.txt.gz", "a good or a bad film\n" * 40)
    return ["--data", str(tmp_path), "--work", str(tmp_path)]


def test_a_killed_row_of_the_toxic_table_goes_on_from_its_step(folders, monkeypatch, capsys):
    monkeypatch.setattr(clock, "_MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(clock, "_CHECKPOINT_SHARE", math.inf)
    steps = []

    def note_step(self, stage, done, total):
        if stage == "Training the student alone" and total == 5:
            steps.append(done)
            if steps == [0, 1, 2, 3]:
                raise KeyboardInterrupt

    monkeypatch.setattr(ConsoleReporter, "progress", note_step)
    arguments = [*folders, "--models", "lstm", "ulmfit-awd-lstm", "--steps", "5"]
    with pytest.raises(KeyboardInterrupt):
        toxic.main(arguments)
    toxic.main(arguments)
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    table = capsys.readouterr().out
    assert "| LSTM |" in table and "| ULMFiT, AWD-LSTM |" in table
    assert "took 5 steps, which is 3.0 passes over 54 comments" in table


def test_ulmfit_holds_out_the_same_rows_and_alone_reads_the_unlabelled_reviews(folders, tmp_path):
    rows = ["--sets", "imdb", "--models", "ulmfit", "--seeds", "1"]  # pretraining has seed 0
    blending.main([*folders, *rows, "--only", "training"])
    for name in ("ulmfit", "kim-cnn", "blended-ulmfit"):
        path = blending.finished_model(tmp_path, "imdb", 1, name)[0]
        assert textblend.load(path).info()["training"]["split_seed"] == 1
        assert (b"sequel" in path.read_bytes()) == (name == "ulmfit")
