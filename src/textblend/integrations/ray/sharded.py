"""Predicting for many shards, of which an earlier run may have finished some."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textblend.errors import TextBlendError
from textblend.integrations.ray.engine import Outcome
from textblend.integrations.ray.result_folder import ResultFolder, Store, open_store
from textblend.integrations.ray.shards import Inputs, Job, Predicting, Receipt, Scoring, Shard
from textblend.runtime.model import Model
from textblend.runtime.student import Float32

Engine = Callable[[Store, Job, Sequence[Shard]], Iterator[Outcome]]


@dataclass(frozen=True)
class Summary:
    receipts: list[Receipt]  # of every shard, in order
    n_skipped: int  # the shards that were finished before


class ShardedRun:
    """`progress` is told how many shards are done, and of how many."""

    def __init__(self, folder: Path, engine: Engine, progress: Callable[[int, int], None]) -> None:
        self._store, self._engine, self._progress = open_store(folder), engine, progress
        self._scored: list[Shard] = []

    def scores(self, inputs: Inputs, model: Model) -> Float32:
        """Of every readable row. They stay in the store, to spare a rerun this pass too."""
        job, store = Scoring(inputs, model), self._store
        self._scored = job.shards()
        paths = {shard: store.result(job, shard) for shard in self._scored}
        unfinished = [shard for shard, path in paths.items() if not store.receipt(shard, path)]
        self._run(job, unfinished, len(paths), lambda shard: None)
        scores = bytearray()  # grows in place
        for path in paths.values():
            scores += path.read_bytes()
        return np.frombuffer(scores, "<f4")

    def predict(self, job: Predicting) -> Summary:
        shards = job.shards()
        results = ResultFolder(self._store, job, shards)
        n_skipped = len(results.receipts)
        self._run(job, results.unfinished(), len(shards), results.collect)
        results.finish(self._scored)
        return Summary([results.receipts[shard] for shard in shards], n_skipped)

    def _run(
        self, job: Job, shards: Sequence[Shard], n_shards: int, collect: Callable[[Shard], None]
    ) -> None:
        """A shard that fails does not stop the others."""
        if not shards:
            return
        for shard in shards:
            self._store.forget_attempts(shard)
        problems, n_done = {}, n_shards - len(shards)
        self._progress(n_done, n_shards)
        for shard, problem in self._engine(self._store, job, shards):
            if problem:
                problems[shard] = problem
            else:
                collect(shard)
                self._progress(n_done := n_done + 1, n_shards)
        if problems:
            first = problems[next(shard for shard in shards if shard in problems)]
            raise TextBlendError(
                f"{first} In all, {len(problems):,} of {n_shards:,} shards failed. "
                "A rerun skips the others."
            )
