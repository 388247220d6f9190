"""What each rank of test_distributed.py runs. It saves what it observed for the tests to check."""

import contextlib
import hashlib
import io
import itertools
import math
import os
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import toy
from doc_pages import arguments_of
from lm import tiny_lm

from textblend.architectures import Sizes
from textblend.errors import TextBlendError
from textblend.lm.objective import NextToken
from textblend.lm.pretraining import pretrain
from textblend.networks.batches import pad
from textblend.networks.cnn import Cnn
from textblend.progress import Reporter
from textblend.training import clock, distributed, loop
from textblend.training.loop import Classifying, TrainingState
from textblend.training.schedule import Schedule

TRAIN = "--teacher bilstm --save-teacher teacher.tblend --config small.toml --time-budget 12s"
LM = "--set embedding_size=16 --set hidden_sizes=8,16 --set batch_size=5 --set bptt=10"
ULMFIT = "train tickets.csv -o ulmfit.tblend --teacher lm.tblend --config ulmfit.toml"


def digest(network):
    weights = (weight.numpy().tobytes() for weight in network.state_dict().values())
    return hashlib.sha256(b"".join(weights)).hexdigest()


class WithIdleWeight(torch.nn.Module):
    """Like a pretrained encoder."""

    def __init__(self):
        super().__init__()
        self.cnn = Cnn(Sizes(embedding_size=4, widths=(2,), n_filters=4), [""] * 10, n_classes=2)
        self.cnn.dropout.p, self.idle = 0.0, torch.nn.Parameter(torch.ones(1))

    def forward(self, token_ids, mask):
        return self.cnn(token_ids, mask)


def step_with_uneven_batches():
    """Plain descent, in which a gradient's scale shows."""
    torch.manual_seed(0)
    network = WithIdleWeight()
    batches = [pad(np.arange(n), [[row + 1] * (row + 1) for row in range(n)]) for n in (5, 1, 8)]

    def loss(logits, rows):
        return 0.1 * torch.nn.functional.cross_entropy(logits, torch.from_numpy(rows % 2))

    with clock.Clock(math.inf, Reporter()).stage("test") as stage:
        optimiser = torch.optim.SGD(network.parameters(), lr=1.0)
        loop.fit(network, iter(batches), loss, [optimiser], Schedule(stage, max_steps=3, steps=3))
    return network.state_dict()


def spy(kind, name, note):
    real = getattr(kind, name)

    def method(self, *arguments):
        note(self, *arguments)
        return real(self, *arguments)

    return patch.object(kind, name, method)


def run_command(*arguments):
    """As `python -m textblend` would."""
    seen = {"rows": [], "labelled": [], "written": []}
    networks, output = [], io.StringIO()
    WRITTEN.clear()
    with (
        spy(Classifying, "loss", lambda _, batch: seen["rows"].append(batch.rows.tolist())),
        spy(NextToken, "loss", lambda _, batch: seen["rows"].append(len(batch))),
        pytest.MonkeyPatch.context() as monkeypatch,
        spy(TrainingState, "finish", lambda state: networks.append(state._network)),
        patch.object(sys, "argv", ["textblend", *arguments]),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        toy.spy_on_teacher(
            monkeypatch, lambda texts, logits: seen["labelled"].append(list(texts)) or logits
        )
        try:
            runpy.run_module("textblend", run_name="__main__")
        except SystemExit as stop:
            seen["exit_code"] = stop.code
    weights = list(map(digest, networks))
    return seen | {"weights": weights, "output": output.getvalue(), "written": list(WRITTEN)}


class Stop(Reporter):
    def __init__(self, step):
        self.step, self.steps = step, []

    def progress(self, stage, done, total):
        if stage == "Training" and total > 1:
            self.steps.append(done)
            if done == self.step:
                raise KeyboardInterrupt


def resume():
    texts, config = tiny_lm.sentences(200), tiny_lm.config(steps=7, dropout_ramp=0)
    whole, folder, later = pretrain(texts, config), Path("stopped"), Stop(None)
    with patch.multiple(clock, _MIN_CHECKPOINT_SECONDS=0, _CHECKPOINT_SHARE=math.inf):
        with contextlib.suppress(KeyboardInterrupt):
            pretrain(texts, config, checkpoints=folder, reporter=Stop(3))
        resumed = pretrain(texts, config, checkpoints=folder, reporter=later)
    return {"weights": [digest(whole.network), digest(resumed.network)], "steps": later.steps}


def error_of(work):
    try:
        work()
    except TextBlendError as error:
        return str(error)


def diverge_in_one_process():
    factor = math.nan if distributed.rank() else 1.0
    real = NextToken.loss
    with patch.object(NextToken, "loss", lambda *given: factor * real(*given)):
        tiny_lm.trained()


def note_writing(event, arguments):
    is_opened = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    is_opened = is_opened and not isinstance(arguments[0], int)
    if is_opened or event in ("os.mkdir", "os.remove", "os.rename"):
        path = Path(str(arguments[0])).absolute()
        if path.is_relative_to(Path.cwd()):
            WRITTEN.append(path.name)


def main():
    rank, seen = int(os.environ["RANK"]), {}
    sys.addaudithook(note_writing)
    # Time passes with each reading, and far more quickly for the second process.
    clock.Clock.__init__.__kwdefaults__["now"] = itertools.count(0, 0.05 + rank).__next__
    examples = arguments_of("torchrun", "improving.md", "Train in several processes")
    train, lm_train = (example[4:] for example in examples)
    seen["train"] = run_command(*train, *TRAIN.split())

    # torchrun's store serves one rendezvous, so each later one gets its own prefix.
    store = torch.distributed.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]))
    join, n_joins = torch.distributed.init_process_group, itertools.count()
    torch.distributed.init_process_group = lambda backend: join(
        backend,
        store=torch.distributed.PrefixStore(f"m{next(n_joins)}", store),
        rank=rank,
        world_size=2,
    )
    seen["lm"] = run_command(*lm_train, *LM.split(), "--time-budget", "4s")
    seen["ulmfit"] = run_command(*ULMFIT.split())
    seen["latency"] = run_command(*train, "--max-latency", "5us")
    seen["pipe"] = run_command("train", "-", "-o", "piped.tblend")
    seen["other"] = run_command("lm", "evaluate", "lm.tblend", "corpus.txt")
    with distributed.process_group():
        seen["interface"] = os.environ["GLOO_SOCKET_IFNAME"]
        seen["uneven"] = step_with_uneven_batches()
        seen["resumed"] = resume()
        seen["diverged"] = error_of(diverge_in_one_process)
        texts, config = tiny_lm.sentences(200, seed=rank), tiny_lm.config()
        seen["unlike"] = error_of(lambda: pretrain(texts, config, checkpoints=Path("unlike")))
    torch.save(seen, f"seen{rank}.pt")


WRITTEN = []

if __name__ == "__main__":
    main()
