import csv

import pytest

from benchmarks import scale
from benchmarks.common.datasets import Rows
from benchmarks.common.synthetic import write_spliced
from textblend.data.split import duplicate_key

TEXTS = [f'{label} "{n}",\nend{n} {label}' for label in "ab" for n in range(10)]
ROWS = Rows([*TEXTS, TEXTS[0].upper(), "short"], [*(text[0] for text in TEXTS), "a", "b"])


def test_spliced_rows_differ_and_keep_to_one_label(tmp_path):
    write_spliced(ROWS, 200, tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert len({duplicate_key(row["text"]) for row in rows}) == len(rows) == 200
    assert all(row["text"][0] == row["text"][-1] == row["label"] for row in rows)
    with pytest.raises(SystemExit, match="only 200"):
        write_spliced(ROWS, 201, tmp_path / "rows.csv")


def test_splicing_repeats_for_a_seed(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_spliced(ROWS, 50, tmp_path / name, seed)
    first, again, other = ((tmp_path / name).read_bytes() for name in "abc")
    assert first == again != other


def test_each_run_is_measured_once_and_tabled_with_its_ratio(tmp_path, monkeypatch, capsys):
    calls = []

    def measure(command, *arguments, folder):
        file = arguments[command != "train"]
        n_rows = len(file.read_text().splitlines()) - 1
        calls.append((command, n_rows))
        return {"seconds": n_rows, "peak_bytes": 2e6, "hardware": "Abacus"}

    monkeypatch.setattr(scale, "measure", measure)
    monkeypatch.setattr(scale, "read_rows", lambda path: ROWS)
    monkeypatch.setattr(scale, "STREAMING_ROWS", (20, 200))
    monkeypatch.setattr(scale, "TRAINING_ROWS", (15, 150))
    (tmp_path / "ag_news").mkdir()
    (tmp_path / "ag_news" / "train.csv.gz").touch()
    places = ["--data", str(tmp_path), "--work", str(tmp_path / "work")]

    scale.main([*places, "--finished"])
    assert "| `train`, wall time | – | – | – |" in capsys.readouterr().out
    scale.main([*places, "--only", "streaming"])
    assert calls[:2] == [("train", 15), ("predict", 20)]  # there was no model to stream with
    scale.main(places)
    assert len(calls) == len(set(calls)) == 6
    table = capsys.readouterr().out
    assert "| `evaluate`, wall time | 20.0 s | 200.0 s | 10.00 |" in table
    assert "| `predict`, peak memory | 2 MB | 2 MB | 1.00 |" in table
    assert "| `train`, wall time | 15 s (5%) | 150 s (50%) | 10.00 |" in table
    assert "Abacus" in table
