import gzip

import pytest

import textblend
from benchmarks.common.cache import peer_run
from benchmarks.papers import blending
from textblend.compare.cache import ModelFolder, write_json


def finish(work, set_name, budget, seed, name, score):
    saved = ModelFolder(blending.run_folder(work, set_name, budget, seed) / name)
    saved.folder.mkdir(parents=True)
    write_json(saved.result, {"test": score})
    return saved.model


def test_finished_runs_print_beside_the_papers_without_data(tmp_path, capsys):
    finish(tmp_path, "trec6", 60, 0, "kim-cnn", 0.9)
    finish(tmp_path, "trec6", 60, 2, "kim-cnn", 0.92)
    finish(tmp_path, "imdb", 300, 0, "blended-lstm", 0.88)
    peer_run(tmp_path, "trec6", "fasttext").read_or_compute(lambda folder: {"accuracy": 0.894})
    folders = ["--work", str(tmp_path), "--data", str(tmp_path / "absent")]
    blending.main([*folders, "--finished", "--sets", "trec6", "imdb"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "| Model | trec6, 1m, small | Paper | imdb, 5m, small | Paper |"
    assert "| fastText (the library) | 89.4 | 88.2 | – | 85.22 |" in lines
    assert "| kim-cnn (a-CNN) | 91.0 (90.0, 92.0) | 92.0 | – | 88.22 |" in lines
    assert "| Blended, lstm | – | 91.08 | 88.0 | 87.23 |" in lines
    finish(tmp_path / "published", "trec6", 120, 0, "kim-cnn", 0.93)
    blending.main([*folders, "--finished", "--sets", "trec6", "--preset", "published"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "| Model | trec6, 2m, published | Paper |"
    assert "| kim-cnn (a-CNN) | 93.0 | 92.0 |" in lines
    with pytest.raises(SystemExit, match="does not exist"):
        blending.main(folders)


def test_a_finished_model_is_the_one_that_trained_longest(tmp_path):
    finish(tmp_path, "trec6", 90, 0, "lstm", 0.8)
    longest = finish(tmp_path, "trec6", 300, 0, "lstm", 0.9)
    finish(tmp_path, "trec6", 600, 0, "bilstm", 0.95)
    assert blending.finished_model(tmp_path, "trec6", 0, "lstm") == (longest, 0.9)
    assert blending.finished_model(tmp_path, "trec6", 1, "lstm") is None


def test_training_and_timing_run_apart(tmp_path, capsys, monkeypatch):
    (tmp_path / "v.txt").write_text("good 1 0 0 1\nbad 0 1 1 0\n")
    quick = {"vectors": str(tmp_path / "v.txt"), "alone_steps": 10}
    monkeypatch.setattr(blending, "SETTINGS", blending.SETTINGS | quick)
    (tmp_path / "imdb").mkdir()
    rows = "".join(f"good film {i},pos\nbad film {i},neg\n" for i in range(30))
    for file in ("train.csv.gz", "test.csv.gz"):
        (tmp_path / "imdb" / file).write_bytes(gzip.compress(f"text,label\n{rows}".encode()))
    arguments = ["--data", str(tmp_path), "--work", str(tmp_path), "--sets", "imdb"]

    blending.main([*arguments, "--models", "kim-cnn", "--time-budget", "1m", "--only", "training"])
    printed = capsys.readouterr()
    assert "imdb, seed 0, kim-cnn: validation" in printed.err and "µs" not in printed.out
    assert textblend.load(blending.finished_model(tmp_path, "imdb", 0, "kim-cnn")[0]).labels

    blending.main([*arguments, "--only", "timing"])
    times = capsys.readouterr().out
    assert "| kim-cnn (a-CNN) | 1.00 | 1.0 |" in times and "| kim-cnn (tables) |" in times
    blending.main([*arguments, "--finished"])
    assert capsys.readouterr().out.endswith(times)
