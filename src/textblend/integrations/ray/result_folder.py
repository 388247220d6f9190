"""A folder with a result file for each shard, which a later run can take up.

Workers write only to a hidden store inside it, under the shard's key. The one process that
directs them moves each finished file into view, so what is in view is whole and of one run.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from textblend.errors import ConfigError, TextBlendError
from textblend.files import replacing, sync_folder
from textblend.integrations.ray.shards import (
    KEY_LENGTH,
    Inputs,
    Job,
    Predicting,
    Receipt,
    Scoring,
    Shard,
)
from textblend.runtime.container import Float32
from textblend.runtime.model import Model

STORE, SUCCESS = ".textblend", "_SUCCESS"

_MAX_ATTEMPTS = 5
_MAX_STEM = 40
_RESULT = re.compile(rf"\d{{5,}}-.*-([0-9a-f]{{{KEY_LENGTH}}}\.[a-z.]+)", re.DOTALL)


@dataclass(frozen=True)
class Store:
    folder: Path

    def result(self, job: Job, shard: Shard) -> Path:
        return self.folder / f"{shard.key}{job.suffix}"

    def make(self, job: Job, shard: Shard) -> None:
        """Attempts are counted on disk, as a worker that is killed cannot report."""
        with self._attempts(shard).open("ab") as marks:
            if marks.tell() >= _MAX_ATTEMPTS:
                raise TextBlendError(
                    f"Workers died {_MAX_ATTEMPTS} times on {shard.path}, perhaps out of memory."
                )
            marks.write(b".")
        receipt = job.write(shard.path, self.result(job, shard))
        with replacing(self._receipt(shard)) as draft:
            draft.write_text(json.dumps(asdict(receipt)))

    def forget_attempts(self, shard: Shard) -> None:
        self._attempts(shard).unlink(missing_ok=True)

    def receipt(self, shard: Shard, result: Path) -> Receipt | None:
        """The shard's receipt, if `result` is the finished file that it tells of."""
        with suppress(FileNotFoundError, TypeError, ValueError):
            receipt = Receipt(**json.loads(self._receipt(shard).read_bytes()))
            if receipt.n_bytes == result.stat().st_size:
                return receipt
        return None

    def keep_only(self, shards: Sequence[Shard]) -> None:
        keys = {shard.key for shard in shards}
        for path in list(self.folder.iterdir()):
            if path.name.partition(".")[0] not in keys or path.suffix == ".attempts":
                path.unlink(missing_ok=True)

    def _receipt(self, shard: Shard) -> Path:
        return self.folder / f"{shard.key}.receipt"

    def _attempts(self, shard: Shard) -> Path:
        return self.folder / f"{shard.key}.attempts"


def check_folder(folder: Path, inputs: Sequence[str]) -> None:
    """Refuse a place for results that holds something else, or that a rerun would read."""
    real = folder.resolve()
    for name in inputs:
        if (path := Path(name).resolve()).is_relative_to(real) or real.is_relative_to(path):
            raise ConfigError(f"The output {folder} overlaps the input {name}. Keep them apart.")
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file. With --engine ray, the output is a folder.")
    if folder.is_dir() and not (folder / STORE).is_dir() and any(folder.iterdir()):
        raise ConfigError(f"{folder} holds other files. Give a new or an empty folder.")


def open_store(folder: Path) -> Store:
    folder.mkdir(exist_ok=True)
    (folder / STORE).mkdir(exist_ok=True)
    return Store(folder.absolute() / STORE)


class ResultFolder:
    """Names sort in the order of the shards.

    Another run's results are hidden at once, and deleted only when this one has succeeded.
    """

    def __init__(self, store: Store, job: Job, shards: Sequence[Shard]) -> None:
        self._store, self._job, self._folder = store, job, store.folder.parent
        width = max(len(str(len(shards))), 5)
        self._paths = {
            shard: self._folder / f"{index:0{width}}-{_stem(shard)}-{shard.key}{job.suffix}"
            for index, shard in enumerate(shards)
        }
        self.receipts: dict[Shard, Receipt] = {}
        for shard, path in self._paths.items():
            if receipt := store.receipt(shard, path):
                self.receipts[shard] = receipt
        others = self._others()
        if others or self.unfinished():
            (self._folder / SUCCESS).unlink(missing_ok=True)
        for path, stored_name in others:
            path.replace(store.folder / stored_name)
        for shard in self.unfinished():
            self.collect(shard)

    def unfinished(self) -> list[Shard]:
        return [shard for shard in self._paths if shard not in self.receipts]

    def collect(self, shard: Shard) -> None:
        """Bring the shard's result into view, if the store has it."""
        result = self._store.result(self._job, shard)
        if receipt := self._store.receipt(shard, result):
            result.replace(self._paths[shard])
            self.receipts[shard] = receipt

    def finish(self, also_kept: Sequence[Shard] = ()) -> None:
        is_whole = all(self._store.receipt(*pair) for pair in self._paths.items())
        if not is_whole or self._others():
            raise TextBlendError(
                f"The results in {self._folder} are incomplete or were changed during this run. "
                "Every worker must see that same folder, and no other run may use it."
            )
        self._store.keep_only([*self._paths, *also_kept])
        sync_folder(self._folder)  # the results must be on disk before the mark that says so
        (self._folder / SUCCESS).touch()
        sync_folder(self._folder)

    def _others(self) -> list[tuple[Path, str]]:
        """The results in view that are not this run's finished ones, and their stored names."""
        finished = {self._paths[shard] for shard in self.receipts}
        found = ((path, _RESULT.fullmatch(path.name)) for path in self._folder.iterdir())
        return [(path, match[1]) for path, match in found if match and path not in finished]


def _stem(shard: Shard) -> str:
    return Path(shard.path).name.partition(".")[0][:_MAX_STEM]


Engine = Callable[[Store, Job, Sequence[Shard]], Iterator[tuple[Shard, str]]]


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
