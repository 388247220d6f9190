"""The sets that are timed: their test texts, and the models whose accuracy is published."""

import random
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

from benchmarks.common.cache import MODEL_FILE, CachedRun, peer_run
from benchmarks.common.job_sets import JOBS, Job, Rows
from benchmarks.common.tables import minutes, notice
from benchmarks.peers import job_peers, model2vec_peer, train_peers
from textblend import Model
from textblend.units import parse_duration

NAMES = (
    *("trec6", "ag_news", "imdb", "web_topic", "clinc150", "cooking"),
    *("ru_intents", "sib200_jpn", "lid_lingua"),
)
N_TEXTS = 5000
_JOB_PEERS = {"fasttext": job_peers.train_fasttext, "model2vec": model2vec_peer.train_for_job}


@dataclass(frozen=True)
class TimedSet:
    """A set of `accuracy` or of `jobs`, which name their runs differently."""

    name: str
    data: Path
    work: Path

    @property
    def job(self) -> Job:
        return JOBS.get(self.name, Job(self.name))

    @cached_property
    def test(self) -> Rows:
        return self.job.read_test(self.data)

    @cached_property
    def texts(self) -> list[str]:
        """A seeded sample of the test texts, which repeat if there are too few."""
        texts = [text for text, _ in random.Random(0).sample(self.test, len(self.test))]
        return list(islice(cycle(texts), N_TEXTS))

    @cached_property
    def runs(self) -> dict[float, Path]:
        """The folder of each finished textblend run with seed 0, by its budget in seconds."""
        prefix = "job" if self.name in JOBS else "textblend"
        finished = (self.work / self.name).glob(f"{prefix}-*s-seed0/result.json")
        return {parse_duration(path.parent.name.split("-")[1]): path.parent for path in finished}

    @property
    def student(self) -> Path:
        return self.runs[max(self.runs)] / MODEL_FILE

    def accuracy(self, model: Model) -> float:
        best = model.predict_proba([text for text, _ in self.test]).argmax(axis=1)
        labels = list(map(str, model.labels))
        return self.job.score([labels[column] for column in best], self.test)

    def peer(self, name: str) -> CachedRun:
        return peer_run(self.work, self.name, f"job-{name}" if self.name in JOBS else name)

    def peer_accuracy(self, name: str) -> float:
        result = self.peer(name).read()
        assert result is not None
        return result["score" if self.name in JOBS else "accuracy"]


def trained_sets(names: Iterable[str], data: Path, work: Path) -> list[TimedSet]:
    """The sets that have a textblend model."""
    sets = [TimedSet(name, data, work) for name in names]
    for name in (each.name for each in sets if not each.runs):
        command = "jobs" if name in JOBS else "accuracy"
        notice(f"Leaving out {name}: run python -m benchmarks.{command} --sets {name}")
    return [each for each in sets if each.runs]


def budgets(sets: Sequence[TimedSet]) -> str:
    """The time budget of the timed models, or each set's if they differ."""
    found = {each.name: minutes(max(each.runs)) for each in sets}
    if len(set(found.values())) == 1:
        return found[sets[0].name]
    return ", ".join(f"{budget} on {name}" for name, budget in found.items())


def train_missing_peers(sets: Iterable[TimedSet]) -> None:
    """Another process trains them, so that its pools of threads are gone before the timing."""
    missing = [(each, name) for each in sets for name in _JOB_PEERS if not each.peer(name).read()]
    if missing:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            list(pool.map(train_peer, *zip(*missing, strict=True)))


def train_peer(timed: TimedSet, name: str) -> None:
    if timed.name in JOBS:
        notice(f"{timed.name}: training {name}")
        train = partial(_JOB_PEERS[name], *timed.job.read(timed.data), timed.job)
        timed.peer(name).read_or_compute(train)
    else:
        train_peers(timed.data, timed.work, timed.name, [name])
