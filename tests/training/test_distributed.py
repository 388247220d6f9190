"""Two processes under torchrun, started once: torchrun_worker.py says what they do."""

import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest
import torch
import toy
from doc_pages import arguments_of
from torchrun_worker import step_with_uneven_batches

import textblend
from textblend.training import distributed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")

HERE = Path(__file__).parent
# torchrun's store would listen on every interface, but it shares one that has the port already.
TORCHRUN = """
import socket, sys
from torch.distributed import TCPStore, run
socket.getfqdn = lambda name="": "localhost"
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
store = TCPStore(
    "127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
)
run.main(["--master-addr", "127.0.0.1", "--master-port", str(port), *sys.argv[1:]])
"""
# The last keeps torch from asking a DNS server for the name of the loopback address.
SETTINGS = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "RES_OPTIONS": "attempts:0"}
SMALL = "embedding_size = 16\nn_filters = 8\nbatch_size = 15\nn_scored = 400\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("torchrun"), toy.examples(150)
    (folder / "tickets.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in rows))
    (folder / "corpus.txt").write_text("".join(f"{text}\n" for text, _ in rows))
    sizes = "teacher_sizes = { embedding_size = 8, hidden_sizes = [8] }\n"
    (folder / "small.toml").write_text(SMALL + sizes)
    steps = "lm_steps = 2\nteacher_steps = 12\nstudent_steps = 2\nbaseline = false\n"
    (folder / "ulmfit.toml").write_text(SMALL + steps)
    examples = arguments_of("torchrun", "improving.md", "Train in several processes")
    [launch] = {tuple(example[:4]) for example in examples}
    assert launch[2:] == ("-m", "textblend")
    paths = os.pathsep.join(filter(None, [str(HERE.parent), os.getenv("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", TORCHRUN, *launch[:2], HERE / "torchrun_worker.py"],
        cwd=folder,
        env=os.environ | SETTINGS | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    """For each scenario, what rank 0 and rank 1 recorded."""
    first, second = (torch.load(folder / f"seen{rank}.pt") for rank in (0, 1))
    return {key: (first[key], second[key]) for key in first}


@pytest.mark.parametrize(("run", "n_networks"), [("train", 3), ("lm", 1), ("ulmfit", 3)])
def test_both_end_with_equal_weights_and_only_one_writes_or_prints(seen, run, n_networks):
    main, other = seen[run]
    assert main["exit_code"] == other["exit_code"] == 0, main["output"] + other["output"]
    assert main["weights"] == other["weights"] and len(set(main["weights"])) == n_networks
    assert "Training in 2 processes" in main["output"] and "Wrote" in main["output"]
    assert any(name.endswith(".state") for name in main["written"])
    assert (other["output"], other["written"]) == ("", [])


def test_each_has_half_of_every_batch_and_of_the_labelling(seen):
    main, other = seen["train"]
    for ours, theirs in zip(main["rows"], other["rows"], strict=True):
        assert not set(ours) & set(theirs)
        assert len(ours) - len(theirs) in (0, 1) and 13 <= len(ours + theirs) <= 15
    chunks = list(zip(main["labelled"][-2:], other["labelled"][-2:], strict=True))
    assert sum(len(ours + theirs) for ours, theirs in chunks) == 400
    assert all(len(ours) - len(theirs) in (0, 1) and ours != theirs for ours, theirs in chunks)
    assert [set(process["rows"]) for process in seen["lm"]] == [{3}, {2}]
    assert seen["interface"] == ("lo", "lo")


def test_the_model_has_learnt_and_the_clock_of_rank_0_made_its_plan(seen, folder):
    model = textblend.load(folder / "tickets.tblend")
    texts, labels = zip(*toy.examples(60, seed=9), strict=True)
    assert sum(map(str.__eq__, model.predict(texts), labels)) >= 55
    record = model.info()["training"]
    steps = [record["plan"][f"{name}_steps"] for name in ("alone", "teacher", "student")]
    assert record["n_processes"] == 2 and max(steps) < 600
    assert sum(steps) == len(seen["train"][1]["rows"])
    assert (folder / "teacher.tblend").exists() and not list(folder.glob("*.checkpoint"))


def test_the_steps_are_those_of_one_process(seen):
    alone = step_with_uneven_batches()
    for weights in seen["uneven"]:
        torch.testing.assert_close(weights, alone, rtol=0, atol=1e-6)


def test_a_resumed_run_equals_one_that_never_stopped(seen):
    main, other = seen["resumed"]
    assert len({*main["weights"], *other["weights"]}) == 1
    assert main["steps"] == other["steps"] == [3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("run", "message"),
    [("latency", "without torchrun"), ("pipe", "must be a file"), ("other", "Only train and")],
)
def test_what_cannot_be_shared_is_refused(seen, run, message):
    for process in seen[run]:
        assert process["exit_code"] == 1 and message in process["output"]


def test_trouble_in_one_process_stops_both(seen):
    assert all("diverged" in error for error in seen["diverged"])
    assert all("differ in their data" in error for error in seen["unlike"])


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_the_shards_hold_every_item_once(monkeypatch, size):
    monkeypatch.setattr(distributed, "_world_size", size)
    for n_items in range(20):
        shards = []
        for rank in range(size):
            monkeypatch.setattr(distributed, "_rank", rank)
            shards.append(range(n_items)[distributed.shard(n_items)])
        assert list(chain(*shards)) == list(range(n_items))
        assert max(map(len, shards)) - min(map(len, shards)) <= 1
