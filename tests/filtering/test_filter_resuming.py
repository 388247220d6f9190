"""Whatever stops a run, the folder holds whole results of one rule, and a rerun ends the job."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from filter_kit import NAMES, files_in, median_score, reaching, rows_by_file, run, scorer
from runtime.students import make_model, random_weights
from shard_files import Killed, RayStandIn, write_shard

import textblend
from textblend.filtering.runner import local
from textblend.filtering.runner.cluster import RayEngine
from textblend.filtering.runner.storage import LocalPath
from textblend.progress import Reporter

pytestmark = pytest.mark.usefixtures("corpus")
linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="signals processes, and reads /proc"
)

# Python loads this into each process. The first to finish c.parquet's result stalls on its draft.
STALLING = """
import os, sys, time
def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith("c.parquet") and "-c" in sys.argv:
        watch.is_due = "-P" in sys.orig_argv
    elif event == "os.rename" and watch.is_due and not os.path.exists("stalled"):
        with open("stalled", "w") as file:
            file.write(str(os.getpid()))
        time.sleep(120)
watch.is_due = False
sys.addaudithook(watch)
"""
WITH_WORKERS = (
    "from textblend.filtering.runner import local; local._MIN_BYTES = 0; "
    "from textblend.cli import main; main()"
)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


@linux_only
@pytest.mark.parametrize("victim", ["command", "worker"])
def test_kill_9_loses_and_doubles_no_row(victim):
    Path("hooks").mkdir()
    Path("hooks/sitecustomize.py").write_text(STALLING)
    paths = os.pathsep.join([str(Path("hooks").absolute()), *sys.path])
    arguments = ["shards", "-o", "out", f"--threshold={median_score()}", "--workers=2"]
    command = [sys.executable, "-c", WITH_WORKERS, "filter", "m.tblend", *arguments]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": paths}) as process:
        try:
            wait_for(lambda: Path("stalled").exists() or process.poll() is not None)
            wait_for(lambda: Path("stalled").read_text() and list(files_in("out")) == NAMES[:2])
            worker = int(Path("stalled").read_text())
            os.kill(worker if victim == "worker" else process.pid, signal.SIGKILL)
            assert process.wait(120) == (0 if victim == "worker" else -signal.SIGKILL)
        finally:
            process.kill()
    wait_for(lambda: has_ended(worker))
    if victim == "command":
        assert not Path("out/_SUCCESS").exists() and list(Path("out/.textblend").glob(".*"))
        assert "Skipped 2 shards" in run(*arguments)
    assert rows_by_file("out") == reaching(median_score())
    assert not list(Path("out/.textblend").glob(".*"))


def test_a_shard_that_kills_every_worker_is_given_up(monkeypatch):
    monkeypatch.setattr(local, "_MIN_BYTES", 0)
    monkeypatch.setattr(local, "_WORKER", "raise SystemExit")
    error = run("shards/*.jsonl*", "-o", "out", "--threshold=0", "--workers=2", exit_code=1)
    assert "Workers died 5 times on shards/a.jsonl" in error and "2 of 2 shards" in error


@pytest.mark.parametrize("seed", range(3))
def test_a_run_can_die_at_any_change_to_the_disk(seed, monkeypatch):
    rng, steps, last_step = random.Random(seed), count(), None
    other = make_model(random_weights(dim=8, n_labels=1), task="score")
    rules = [
        (scorer(), {"keep_top": 0.3}),
        (scorer(), {"keep_top": 0.6}),
        (other, {"threshold": 0}),
    ]

    def filter_into(kept, index):
        model, options = rules[index]
        textblend.filter_corpus(model, "shards", kept, rejected=f"{kept}-rest", **options)
        return files_in(kept), files_in(f"{kept}-rest")

    def mortal(method):
        def call(*arguments):
            if last_step is not None and next(steps) >= last_step:
                raise Killed  # and again for any step that would tidy up
            return method(*arguments)

        return call

    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    expected = [filter_into(f"clean{index}", index) for index in range(len(rules))]
    for name in "writing", "move_to", "delete":
        monkeypatch.setattr(LocalPath, name, mortal(getattr(LocalPath, name)))
    n_killed = 0
    for _ in range(15):
        index, steps, last_step = rng.randrange(len(rules)), count(), rng.randrange(50)
        try:
            assert filter_into("out", index) == expected[index]
        except Killed:
            n_killed += 1
            for side, folder in enumerate(["out", "out-rest"]):
                found, wholes = files_in(folder), [pair[side] for pair in expected]
                assert any(found.items() <= whole.items() for whole in wholes)
                assert found in wholes or not Path(folder, "_SUCCESS").exists()
    last_step = None
    assert n_killed > 3 and filter_into("out", index) == expected[index]


def test_ray_writes_what_the_local_engine_does_and_repeats_no_work(monkeypatch):
    monkeypatch.setattr(RayEngine, "run", engine := RayStandIn())

    def redone(*options):
        engine.done = []
        run("shards", "-o", "out", "--engine=ray", *options)
        run("shards", "-o", "local", *options)
        assert files_in("out") == files_in("local")
        return sorted(engine.done)

    assert redone("--keep-top=10%") == sorted(NAMES * 2)
    assert redone("--keep-top=10%") == []
    assert "Skipped 3 shards" in run("shards", "-o", "out", "--keep-top=10%")  # locally
    assert redone("--keep-top=50%", "--score-column=q") == NAMES  # the scores are reused
    assert redone("--threshold=0") == NAMES
    write_shard("b.jsonl.gz", seed=1), write_shard("d.jsonl")
    Path("out/c.parquet").unlink()
    assert redone("--threshold=0") == ["b.jsonl.gz", "c.parquet", "d.jsonl"]
    make_model(random_weights(dim=8, n_labels=1), task="score").save("m.tblend")
    assert redone("--threshold=0") == [*NAMES, "d.jsonl"]


def test_a_broken_shard_leaves_no_share_to_cut_but_the_scores_are_kept(monkeypatch):
    monkeypatch.setattr(RayEngine, "run", engine := RayStandIn())
    arguments = "shards", "-o", "out", "--keep-top=10%", "--engine=ray"
    Path("shards/d.parquet").write_text("not Parquet")
    assert "d.parquet" in run(*arguments, exit_code=1) and not files_in("out")
    Path("shards/d.parquet").unlink()
    engine.done = []
    assert "Kept 6 of 60 rows" in run(*arguments) and sorted(engine.done) == NAMES


def test_results_that_this_run_could_not_make_again_are_never_deleted():
    run("shards", "-o", "out", "--threshold=0")
    before = files_in("out")
    error = run("shards/a.jsonl", "-o", "out", "--threshold=0", exit_code=1)
    assert "2 files that did not come from these shards: 'b.jsonl.gz'" in error
    Path("shards").rename("other")
    assert "3 files that did not come" in run("other", "-o", "out", "--threshold=0", exit_code=1)
    Path("other").rename("shards")
    Path("out/mine.jsonl").write_text("")
    assert "'mine.jsonl'" in run("shards", "-o", "out", "--threshold=1", exit_code=1)
    assert files_in("out") == before | {"mine.jsonl": b""}


@pytest.mark.parametrize(
    ("edit", "rerun"),
    [
        (lambda content: content + b"{}\n", ["--threshold=-1e9"]),
        (lambda content: content[:10], ["--threshold=1e9"]),
        (bytes.upper, ["--threshold=1e9"]),
        (bytes.upper, ["--threshold=-1e9", "--rejected=rest"]),
    ],
)
def test_an_edited_result_is_never_replaced(edit, rerun):
    run("shards", "-o", "out", "--threshold=-1e9")
    result = Path("out/a.jsonl")
    result.write_bytes(edit(result.read_bytes()))
    before = files_in("out")
    for _ in range(2):
        error = run("shards", "-o", "out", *rerun, exit_code=1)
        assert "changed afterwards: 'a.jsonl'" in error and files_in("out") == before
    result.unlink()
    run("shards", "-o", "out", *rerun)
    assert list(files_in("out")) == NAMES


def test_a_file_in_the_place_of_an_unfinished_result_is_never_replaced():
    Path("shards/d.jsonl").write_text("not JSON\n")
    run("shards", "-o", "out", "--threshold=0", exit_code=1)
    write_shard("d.jsonl")
    Path("out/d.jsonl").write_text("mine")
    assert "did not write" in run("shards", "-o", "out", "--threshold=0", exit_code=1)
    assert Path("out/d.jsonl").read_text() == "mine"


def test_the_later_of_two_runs_takes_the_folder_over():
    class Intruder(Reporter):
        has_run = False

        def progress(self, stage, done, total):
            if done and not self.has_run:
                self.has_run = True
                textblend.filter_corpus(scorer(), "shards", "out", threshold=median_score())

    with pytest.raises(textblend.TextBlendError, match="Another run has taken over out"):
        textblend.filter_corpus(scorer(), "shards", "out", threshold=-1e9, progress=Intruder())
    assert rows_by_file("out") == reaching(median_score())


def test_progress_moves_within_a_shard(monkeypatch):
    class Recorder(Reporter):
        def progress(self, stage, done, total):
            shares.setdefault(stage, []).append(done / total)

    shares = {}
    monkeypatch.setattr("textblend.filtering.json_lines._BATCH_BYTES", 300)
    textblend.filter_corpus(
        scorer(), "shards/a.jsonl", "out", keep_top=1, workers=1, progress=Recorder()
    )
    assert list(shares) == ["Scoring", "Filtering"]
    for seen in shares.values():
        assert seen == sorted(seen) and len(set(seen)) > 4 and (seen[0], seen[-1]) == (0, 1)
