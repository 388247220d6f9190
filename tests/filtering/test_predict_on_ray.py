"""All of `predict --engine ray` but Ray itself, whose workers run in this process instead."""

import os
import random
import socket
from pathlib import Path

import pytest
from runtime.students import make_model, random_weights
from shard_files import Killed, RayStandIn, command, local_rows, results, rows_in, write_shard

from textblend.files import replacing
from textblend.filtering.predict import PredictJob
from textblend.filtering.runner.cluster import RayEngine

NAMES = ["a.parquet", "b.jsonl", "c.jsonl.gz"]
USUAL = ("m.tblend", "shards", "--keep-columns")


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_model().save("m.tblend")
    for name in NAMES:
        write_shard(name)
    monkeypatch.setattr(RayEngine, "run", engine := RayStandIn())
    return engine


def on_ray(*arguments, output="out", exit_code=0):
    outcome = command("predict", *arguments, "--engine", "ray", "-o", output)
    assert outcome.exit_code == exit_code, outcome.output
    return outcome.stderr


def redone(engine, *arguments):
    """The shards that a run works on. Its rows must be those of the local engine."""
    engine.done = []
    on_ray(*arguments)
    assert rows_in(*results("out")) == local_rows(*arguments)
    assert Path("out/_SUCCESS").exists()
    return sorted(engine.done)


@pytest.mark.parametrize("suffix", [".jsonl.gz", ".parquet"])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ({}, ["--top-k", "2", "--threshold", "0.6"]),
        ({"labels": [10, 2, 1]}, ["--keep-columns"]),
        ({"task": "multi", "thresholds": [0.5] * 3}, []),
        ({"task": "score"}, ["--keep-top", "25%", "--keep-columns"]),
    ],
)
def test_the_rows_are_the_local_ones(model, options, suffix):
    make_model(**model).save("m.tblend")
    write_shard("0 empty.jsonl", 0), write_shard("d.jsonl", 0)
    with write_shard("e.jsonl").open("a") as shard:
        shard.write("{broken\n")
    notices = on_ray("m.tblend", "shards", *options, output=f"out{suffix}")
    files = results(f"out{suffix}")
    assert len(files) == 6 and all(path.name.endswith(suffix) for path in files)
    assert rows_in(*files) == local_rows("m.tblend", "shards", *options, suffix=suffix)
    assert "e.jsonl line 21" in notices and "81 results in 6 files" in notices


def test_later_shards_are_read_like_the_first(engine):
    write_shard("d.jsonl", column="TEXT"), write_shard("e.jsonl", column="sentence")
    assert len(redone(engine, *USUAL)) == 5


def test_a_shard_given_twice_is_there_twice(engine):
    assert redone(engine, "m.tblend", "shards/b.jsonl", "shards/b.jsonl") == ["b.jsonl"] * 2


def test_a_rerun_does_only_what_has_changed(engine):
    assert redone(engine, *USUAL) == NAMES
    assert redone(engine, *USUAL) == []
    assert "Skipped 3 shards" in on_ray(*USUAL)

    write_shard("aa.jsonl")
    assert redone(engine, *USUAL) == ["aa.jsonl"]
    Path("shards/aa.jsonl").unlink()
    assert redone(engine, *USUAL) == []

    shard = Path("shards/b.jsonl")
    before = shard.stat()
    shard.write_text("".join(reversed(shard.read_text().splitlines(keepends=True))))
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone(engine, *USUAL) == ["b.jsonl"]

    results("out")[0].unlink()
    os.truncate(edited := results("out")[-1], 100)
    assert "changed afterwards" in on_ray(*USUAL, exit_code=1) and edited.stat().st_size == 100
    edited.unlink()
    assert redone(engine, *USUAL) == ["a.parquet", "c.jsonl.gz"]

    make_model(random_weights(dim=8)).save("m.tblend")
    assert redone(engine, *USUAL) == NAMES


@pytest.mark.parametrize(
    "options", [["--keep-columns"], ["--top-k", "2"], ["--threshold", "0.6"], ["--text-column=id"]]
)
def test_other_options_keep_no_result(engine, options):
    on_ray("m.tblend", "shards")
    assert redone(engine, "m.tblend", "shards", *options) == NAMES


def test_keep_top_cuts_over_all_the_shards_and_scores_each_once(engine):
    make_model(task="score").save("m.tblend")
    assert redone(engine, *USUAL, "--keep-top", "10%") == sorted(NAMES * 2)
    assert sum(row["keep"] for row in rows_in(*results("out"))) == 6
    assert redone(engine, *USUAL, "--keep-top", "10%") == []
    assert redone(engine, *USUAL, "--keep-top", "50%") == NAMES


def test_a_stopped_run_mixes_nothing_and_loses_nothing(engine):
    on_ray(*USUAL)
    engine.dies_after = 1
    with pytest.raises(Killed):
        on_ray(*USUAL, "--top-k", "2")
    assert [len(row["labels"]) for row in rows_in(*results("out"))] == [2] * 20
    assert not Path("out/_SUCCESS").exists()
    engine.dies_after = None
    assert redone(engine, *USUAL) == []


def test_no_row_is_lost_or_doubled_whatever_happens_between_runs(engine):
    rng, n_stopped = random.Random(0), 0
    for turn in range(25):
        name = f"{rng.choice('defg')}.jsonl"
        write_shard(name, rng.randrange(5), turn)
        Path(f"shards/{rng.choice('defg')}.jsonl").unlink(missing_ok=True)
        arguments = [*USUAL, *rng.choice([[], ["--top-k", "1"]])]
        engine.dies_after = rng.choice([None, 0, 1])
        try:
            redone(engine, *arguments)
        except Killed:
            n_stopped += 1
            shown, wanted = rows_in(*results("out")), local_rows(*arguments)
            assert shown == [row for row in wanted if row in shown]
    assert 5 < n_stopped < 20


def test_older_results_are_known_by_their_names_alone(engine):
    on_ray(*USUAL)
    Path("out/.textblend/manifest").unlink()
    assert redone(engine, *USUAL, "--top-k", "2") == NAMES


def test_a_bad_shard_spares_the_others(engine):
    Path("shards/bb.parquet").write_text("not Parquet")
    error = on_ray(*USUAL, exit_code=1)
    assert "bb.parquet as Parquet" in error and "1 of 4 shards failed" in error
    assert len(results("out")) == 3 and not Path("out/_SUCCESS").exists()
    write_shard("bb.parquet")
    assert redone(engine, *USUAL) == ["bb.parquet"]


def test_a_shard_that_kills_every_worker_is_given_up(engine, monkeypatch):
    def die(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(PredictJob, "write", die)
        assert "Workers died 5 times" in on_ray(*USUAL, exit_code=1)
    assert redone(engine, *USUAL) == NAMES


def test_results_that_never_arrive_are_no_success(monkeypatch):
    monkeypatch.setattr(RayEngine, "run", lambda *given: ((shard, "") for shard in given[2]))
    assert "Every worker must see that same folder" in on_ray(*USUAL, exit_code=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shards --engine spark -o out", "Choose from local, ray"),
        ("shards --ray-address 127.0.0.1:1", "goes with --engine ray"),
        ("shards --engine ray", "-o with a folder"),
        ("--text hello --engine ray -o out", "needs files"),
        ("- --engine ray -o out", "must be a file"),
        ("mine --engine ray -o out", "must be a file"),
        ("shards --engine ray -o m.tblend", "cannot be written as .tblend"),
        ("shards --engine ray -o mine/a.txt", "is a file"),
        ("shards --engine ray -o mine", "holds other files"),
        ("shards --engine ray -o shards/out", "overlaps"),
        ("shards/* --engine ray -o shards", "overlaps"),
        ("shards --engine ray -o out --ray-address local", "HOST:PORT"),
        ("shards --engine ray -o out --ray-address ray://127.0.0.1:1", "HOST:PORT"),
        ("shards --engine ray -o out --ray-address 127.0.0.1:70000", "HOST:PORT"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, message):
    Path("mine").mkdir()
    Path("mine/a.txt").write_text("mine")
    before = sorted(Path().rglob("*"))
    outcome = command("predict", "m.tblend", *arguments.split())
    assert outcome.exit_code == 1 and message in outcome.stderr
    assert sorted(Path().rglob("*")) == before


def test_an_address_with_no_cluster_is_refused_at_once():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert "Cannot reach" in on_ray(*USUAL, "--ray-address", address, exit_code=1)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setattr("textblend.extras.find_spec", lambda name: None)
    assert 'pip install ".[ray]"' in on_ray(*USUAL, exit_code=1)


def test_a_row_with_no_text_gets_no_label():
    Path("shards/d.jsonl").write_text('{"text": " "}\n{"id": 1}\n')
    assert "d.jsonl line 2): no text" in on_ray("m.tblend", "shards")
    assert [row["label"] for row in rows_in(results("out")[-1])] == [None, None]


def test_shards_with_no_readable_row_fail_and_leave_the_results():
    on_ray(*USUAL)
    before = sorted(Path("out").rglob("*"))
    Path("objects.jsonl").write_text('{"data": {"text": "card"}}\n')
    error = on_ray("m.tblend", "objects.jsonl", "--text-column", "data", exit_code=1)
    assert "list or object" in error and sorted(Path("out").rglob("*")) == before


def test_a_stopped_run_leaves_no_draft_of_its_workers(monkeypatch):
    writing = []

    def stop_while_writing(self, task, shards, report):
        writing.append(replacing(task.stores[0].result(shards[0]).path))
        writing[0].__enter__().write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(RayEngine, "run", stop_while_writing)
    on_ray(*USUAL, exit_code=130)
    assert [path.name for path in Path("out/.textblend").iterdir()] == ["manifest"]
