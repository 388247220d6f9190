"""Direct a run over many shards, skipping those that an earlier run finished."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

from textblend.errors import ConfigError, DataError
from textblend.filtering.runner.local import LocalEngine
from textblend.filtering.runner.results import N_REQUESTS, ResultFolder, finished_in_store
from textblend.filtering.runner.storage import Location
from textblend.filtering.runner.tasks import Engine, Job, Receipt, Shard, Store, Task
from textblend.progress import Reporter
from textblend.runtime.batching import check_count
from textblend.units import counted

_MAX_LISTED = 10  # notices, or shards that failed


def check_engine(name: str, ray_address: str | None) -> None:
    if name not in ("local", "ray"):
        raise ConfigError(f"Unknown --engine {name!r}. Choose from local, ray.")
    if name == "local" and ray_address is not None:
        raise ConfigError("--ray-address goes with --engine ray.")


def choose_engine(name: str, ray_address: str | None, n_workers: int | None = None) -> Engine:
    """The engine starts no worker until it is given work."""
    check_engine(name, ray_address)
    if n_workers is not None:
        check_count("--workers", n_workers)
    if name == "local":
        return LocalEngine(n_workers)
    from textblend.filtering.runner.cluster import RayEngine

    return RayEngine(ray_address, n_workers)


class Published(NamedTuple):
    receipts: list[Receipt]  # of each shard's result in the first folder, in order
    n_resumed: int  # the shards that an earlier run finished


class Driver(ExitStack):
    """Hands the unfinished shards of each job to the engine, and collects their results.

    `folders` maps each kind of result to its folder. Use it as a context manager.
    """

    def __init__(self, folders: Mapping[str, Location], engine: Engine, reporter: Reporter) -> None:
        super().__init__()
        self._engine, self._reporter = engine, reporter
        self._folders = [
            self.enter_context(closing(ResultFolder(f, k))) for k, f in folders.items()
        ]
        self.callback(engine.close)  # workers stop before their drafts are removed
        self._scored: Sequence[Shard] = ()

    def score(self, job: Job, shards: Sequence[Shard]) -> list[Location]:
        """Run a first pass, whose results stay in the store so that a rerun skips it too."""
        store, self._scored = Store(self._folders[0].store.folder, "scores"), shards
        finished = finished_in_store(store, shards)
        unfinished = [shard for shard in shards if shard not in finished]
        self._run("Scoring", Task(job, [store]), shards, unfinished, lambda shard: None)
        if len(finished_in_store(store, shards) if unfinished else finished) < len(shards):
            raise self._folders[0].incomplete()
        return [store.result(shard) for shard in shards]

    def publish(self, stage: str, job: Job, shards: Sequence[Shard]) -> Published:
        """Fill each folder with a result for each shard, and then mark it as a success."""
        folders = self._folders
        for folder in folders:
            folder.survey(job, shards)
        for folder in folders:
            if n_stale := folder.begin(shards):
                self._reporter.info(
                    f"Replacing {counted(n_stale, 'file')} in {folder.folder}, made with another "
                    "model, other options or other data."
                )
        unfinished = [s for s in shards if not all(s in folder.receipts for folder in folders)]
        moves: list[Future[None]] = []
        with ThreadPoolExecutor(N_REQUESTS) as pool:  # in object storage, a move is a copy

            def collect(shard: Shard) -> None:
                for folder in folders:
                    folder.check_owner()
                    moves.append(pool.submit(folder.collect, shard))

            self._run(stage, Task(job, [f.store for f in folders]), shards, unfinished, collect)
        for move in moves:
            move.result()
        for folder in reversed(folders):  # so that the first one's mark stands for them all
            folder.finish(shards, self._scored)
        receipts = [folders[0].receipts[shard] for shard in shards]
        if n_resumed := len(shards) - len(unfinished):
            self._reporter.info(
                f"Skipped {counted(n_resumed, 'shard')} that an earlier run finished."
            )
        self._report_notes(receipts)
        return Published(receipts, n_resumed)

    def _run(
        self,
        stage: str,
        task: Task,
        shards: Sequence[Shard],
        unfinished: Sequence[Shard],
        collect: Callable[[Shard], None],
    ) -> None:
        """Run the `unfinished` shards. One that fails does not stop the others."""
        if not unfinished:
            return
        progress, problems = _Progress(stage, unfinished, self._reporter), {}
        largest_first = sorted(unfinished, key=lambda shard: -shard.size)
        with closing(self._engine.run(task, largest_first, progress.update)) as outcomes:
            for shard, problem in outcomes:
                progress.update(shard, 1)
                if problem:
                    self._folders[0].check_owner()
                    problems[shard] = problem
                else:
                    collect(shard)
        self._reporter.progress(stage, 1, 1)
        if problems:
            self._fail([problems[shard] for shard in shards if shard in problems], len(shards))

    def _fail(self, problems: Sequence[str], n_shards: int) -> None:
        for problem in problems[_MAX_LISTED:]:  # every shard is named, but the error stays short
            self._reporter.notice(problem)
        raise DataError(
            f"{' '.join(problems[:_MAX_LISTED])} In all, {len(problems):,} of {n_shards:,} shards "
            "failed. The work on the others is kept, and a rerun skips it."
        )

    def _report_notes(self, receipts: Sequence[Receipt]) -> None:
        """Pass on the workers' first few notices, and sum up the rest."""
        notes = list(dict.fromkeys(note for receipt in receipts for note in receipt.notes))
        for note in notes[:_MAX_LISTED]:
            self._reporter.notice(note)
        if len(notes) > _MAX_LISTED:
            n_unreadable = counted(sum(receipt.n_unreadable for receipt in receipts), "row")
            more = counted(len(notes) - _MAX_LISTED, "more notice")
            self._reporter.notice(f"Left out {more}. In all, {n_unreadable} got no prediction.")


class _Progress:
    """Measures a stage by the bytes of this run's shards that have been read."""

    def __init__(self, stage: str, shards: Sequence[Shard], reporter: Reporter) -> None:
        self._stage, self._reporter = stage, reporter
        self._shares: dict[Shard, float] = {}
        self._done, self._total = (
            0.0,
            max(sum(shard.size for shard in shards), 2),
        )  # 1 marks the ends
        reporter.progress(stage, 0, 1)

    def update(self, shard: Shard, share: float) -> None:
        self._done += (share - self._shares.get(shard, 0)) * shard.size
        self._shares[shard] = share
        self._reporter.progress(self._stage, self._done, self._total)
