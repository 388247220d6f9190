from types import SimpleNamespace

import pytest

from benchmarks import cluster

SECONDS = {("tiny", "local"): 1, ("full", "local"): 2, ("tiny", "ray"): 10, ("full", "ray"): 14}


def test_the_cost_leaves_out_start_up_and_counts_every_core(tmp_path, monkeypatch, capsys):
    def seconds(model, shards, engine, format):
        return SECONDS[shards.name, engine]

    (tmp_path / "imdb").mkdir()
    (tmp_path / "imdb" / cluster.TEST_FILE).touch()
    monkeypatch.setattr(
        cluster, "read_rows", lambda path: SimpleNamespace(texts=["good", "so bad"])
    )
    monkeypatch.setattr(cluster, "_seconds", seconds)
    monkeypatch.setattr(cluster, "_check_equal", lambda folder, format: None)
    monkeypatch.setattr(cluster.os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)
    sizes = "--sets imdb --formats jsonl --shards 2 --rows 501 --price 0.09 --model m.tblend"
    cluster.main([*sizes.split(), "--data", str(tmp_path), "--work", str(tmp_path / "work")])
    printed = "".join(capsys.readouterr().out.split())
    assert "|local|1|1.0|1,000|277.8|$25.00|" in printed
    assert "|ray|2|10.0|250|2222.2|$200.00|" in printed


def test_a_run_that_start_up_swamps_gives_no_figure():
    with pytest.raises(SystemExit, match="Raise --rows"):
        cluster.rate(1000, seconds=10.5, start_up=10)
