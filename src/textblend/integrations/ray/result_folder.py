"""The output folder of a Ray run: one result file for each shard, so that a rerun can resume.

Workers write only to a hidden store inside the folder. The driver then moves each finished file up
into the folder itself, so every file that the user sees is complete and belongs to the same run.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from textblend.errors import ConfigError, TextBlendError
from textblend.files import replacing, sync_folder
from textblend.integrations.ray.shards import (
    KEY_LENGTH,
    Job,
    Receipt,
    Shard,
)

STORE, SUCCESS = ".textblend", "_SUCCESS"

_MAX_ATTEMPTS = 5
_MAX_STEM = 40
_RESULT = re.compile(rf"\d{{5,}}-.*-([0-9a-f]{{{KEY_LENGTH}}}\.[a-z.]+)", re.DOTALL)


@dataclass(frozen=True)
class Store:
    """The hidden folder. A shard's result, receipt and attempts are named by its key."""

    folder: Path

    def result(self, job: Job, shard: Shard) -> Path:
        return self.folder / f"{shard.key}{job.suffix}"

    def run(self, job: Job, shard: Shard) -> None:
        """Write the shard's result and its receipt.

        Attempts are counted on disk, one byte each, since a worker that is killed cannot report.
        """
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
        """The shard's receipt, if `result` is the complete file that it describes."""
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
    """Refuse an output folder that holds other files, or that a rerun would read as input."""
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
    """The visible results of a run, whose names sort in the order of the shards.

    Results of any other run are moved to the store at once, and deleted only if this run succeeds.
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
        stale = self._stale_results()
        if stale or self.unfinished():
            (self._folder / SUCCESS).unlink(missing_ok=True)
        for path, stored_name in stale:
            path.replace(store.folder / stored_name)
        for shard in self.unfinished():
            self.collect(shard)

    def unfinished(self) -> list[Shard]:
        return [shard for shard in self._paths if shard not in self.receipts]

    def collect(self, shard: Shard) -> None:
        """Move the shard's result from the store to the folder, if it is finished."""
        result = self._store.result(self._job, shard)
        if receipt := self._store.receipt(shard, result):
            result.replace(self._paths[shard])
            self.receipts[shard] = receipt

    def finish(self, also_kept: Sequence[Shard] = ()) -> None:
        """Mark the run as a success. The store keeps only its shards and those `also_kept`."""
        is_complete = all(self._store.receipt(*pair) for pair in self._paths.items())
        if not is_complete or self._stale_results():
            raise TextBlendError(
                f"The results in {self._folder} are incomplete or were changed during this run. "
                "Every worker must see that same folder, and no other run may use it."
            )
        self._store.keep_only([*self._paths, *also_kept])
        sync_folder(self._folder)  # the results must be on disk before the mark that says so
        (self._folder / SUCCESS).touch()
        sync_folder(self._folder)

    def _stale_results(self) -> list[tuple[Path, str]]:
        """Visible results that are not this run's finished ones, and their names in the store."""
        finished = {self._paths[shard] for shard in self.receipts}
        found = ((path, _RESULT.fullmatch(path.name)) for path in self._folder.iterdir())
        return [(path, match[1]) for path, match in found if match and path not in finished]


def _stem(shard: Shard) -> str:
    return Path(shard.path).name.partition(".")[0][:_MAX_STEM]
