"""An output folder: one result file for each shard, all complete and all from the same run.

The driver moves each finished result from the hidden store up into the folder. A manifest in the
store says which shard and key each name belongs to. It is replaced only once the results that it no
longer describes have been moved away, so it is true whenever a run is killed. A file is
replaced or deleted only if its receipt shows that it is just as a worker wrote it.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from typing import NamedTuple, TypeVar

from textblend.data.names import listed
from textblend.errors import ConfigError, TextBlendError
from textblend.filtering.runner.storage import Location
from textblend.filtering.runner.tasks import KEY_LENGTH, Job, Receipt, Shard, Store
from textblend.units import counted

STORE, SUCCESS = ".textblend", "_SUCCESS"
N_REQUESTS = 16  # at once, as object storage takes a while over each

_MANIFEST, _OWNER = "manifest", "owner"

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Entry(NamedTuple):
    """What the manifest says of a result."""

    stored_name: str
    source: str  # a digest of the shard's path


def source_digest(source: Location) -> str:
    return hashlib.sha256(ascii(source.parts).encode()).hexdigest()[:KEY_LENGTH]


def read_manifest(folder: Location) -> dict[str, Entry]:
    with suppress(ValueError, TypeError, AttributeError):
        entries = json.loads((folder / STORE / _MANIFEST).read() or b"{}")
        return {name: Entry(*entry) for name, entry in entries.items()}
    return {}


def check_folder(folder: Location) -> None:
    """Refuse an output folder that is in use for something else."""
    if folder.info():
        raise ConfigError(
            f"{folder} is a file. The output is a folder, with a file for each shard."
        )
    if not (folder / STORE).is_folder() and (folder.files(depth=1) or folder.files()):
        raise ConfigError(f"{folder} holds other files. Give a new or an empty folder.")


def finished_in_store(store: Store, shards: Sequence[Shard]) -> dict[Shard, Receipt]:
    """The receipts of the shards whose results are complete and in the store."""
    stored = store.folder.files()
    return {
        shard: receipt
        for shard, receipt in _read_receipts(store, shards, stored).items()
        if (info := stored.get(store.name_of(shard.key))) and info.size == receipt.n_bytes
    }


class ResultFolder:
    """An output folder, taken over from any run that is still using it."""

    def __init__(self, folder: Location, kind: str) -> None:
        self.folder, self.store = folder, Store(folder / STORE, kind)
        self.receipts: dict[Shard, Receipt] = {}  # of the results that are in place
        self._finished: dict[Shard, Receipt] = {}  # those, and the ones that are in the store
        self._stale: dict[str, str] = {}  # the files that cannot stay, and their stored names
        self._run_id = os.urandom(12).hex().encode()
        self.store.folder.prepare_folder()
        (self.store.folder / _OWNER).write(self._run_id)
        self._delete(name for name in self.store.folder.files() if name.endswith(".attempts"))

    def survey(self, job: Job, shards: Sequence[Shard]) -> None:
        """Find the results that can stay in place. Refuse if any of the others has been edited."""
        self.check_owner()
        store, visible, stored = self.store, self.folder.files(), self.store.folder.files()
        stale = {name: store.name_of(key) for name in visible if (key := job.key_in(name))}
        stale |= {n: e.stored_name for n, e in read_manifest(self.folder).items() if n in visible}
        self._stale, self._finished = stale, _read_receipts(store, shards, stored)
        foreign = [s.name for s in shards if s.name in visible and s.name not in stale]
        for shard, receipt in self._finished.items():
            stored_name = store.name_of(shard.key)
            is_in_place = stale.get(shard.name) == stored_name and stored_name not in stored
            if is_in_place and visible[shard.name].size == receipt.n_bytes:
                self.receipts[shard] = receipt
                del stale[shard.name]

        def is_edited(name: str) -> bool:
            receipt = store.receipt_for(stale[name])
            return not (receipt and receipt.describes(self.folder / name))

        if foreign := foreign + list(compress(stale, _concurrently(is_edited, stale))):
            raise self._would_lose(foreign)

    def begin(self, shards: Sequence[Shard]) -> int:
        """Put the results that are already finished in place. Returns how many others there were.

        Those others go to the store at once, and are deleted only if this run succeeds.
        """
        self.check_owner()
        store, stale, stored = self.store, self._stale, self.store.folder.files()
        manifest = {
            shard.name: Entry(store.name_of(shard.key), source_digest(shard.source))
            for shard in shards
        }

        def set_aside(name: str) -> None:
            if stale[name] in stored:
                (self.folder / name).delete()
            else:
                (self.folder / name).move_to(store.folder / stale[name])

        if stale or len(self.receipts) < len(shards):
            (self.folder / SUCCESS).delete()
        _concurrently(set_aside, stale)
        (store.folder / _MANIFEST).write(json.dumps(manifest).encode())
        _concurrently(self.collect, self._finished.keys() - self.receipts.keys())
        return len(set(stale.values()) - {entry.stored_name for entry in manifest.values()})

    def collect(self, shard: Shard) -> None:
        """Move the shard's result from the store into the folder, if it is finished."""
        result, receipt = self.store.result(shard), self.store.read_receipt(shard)
        if receipt and (info := result.info()) and info.size == receipt.n_bytes:
            # A result is already in place if the shard was done again for another folder's sake.
            target, earlier = self.folder / shard.name, self.receipts.get(shard)
            if target.info() and not (earlier and earlier.describes(target)):
                raise self._would_lose([shard.name])
            result.move_to(target)
            self.receipts[shard] = receipt

    def finish(self, shards: Sequence[Shard], also_kept: Iterable[Shard] = ()) -> None:
        """Mark the run as a success. The store keeps only its shards and those `also_kept`."""
        self.check_owner()
        sizes = {name: info.size for name, info in self.folder.files().items()}
        for shard in shards:
            if shard not in self.receipts or sizes.get(shard.name) != self.receipts[shard].n_bytes:
                raise self.incomplete()
        keys = {_MANIFEST, _OWNER, *(shard.key for shard in (*shards, *also_kept))}
        self._delete(
            name
            for name in self.store.folder.files()
            if name.partition(".")[0] not in keys or name.endswith(".attempts")
        )
        (self.folder / SUCCESS).write(b"")

    def incomplete(self) -> TextBlendError:
        return TextBlendError(
            f"The results in {self.folder} are incomplete or were changed during this run. "
            "Every worker must see that same folder, and no other run may use it."
        )

    def check_owner(self) -> None:
        if not self._is_owner():
            raise TextBlendError(f"Another run has taken over {self.folder}, so this one stops.")

    def close(self) -> None:
        """Remove what stopped workers were writing."""
        with suppress(OSError):  # an earlier error is the one to report
            if self._is_owner():
                self.store.folder.prepare_folder()
                (self.store.folder / _OWNER).delete()

    def _would_lose(self, names: Sequence[str]) -> ConfigError:
        return ConfigError(
            f"{self.folder} holds {counted(len(names), 'file')} that textblend did not write, or "
            f"that changed afterwards: {listed(sorted(names), 3)}. This run would replace such "
            "files. Move or delete them, or give another folder."
        )

    def _is_owner(self) -> bool:
        return (self.store.folder / _OWNER).read() == self._run_id

    def _delete(self, names: Iterable[str]) -> None:
        _concurrently(lambda name: (self.store.folder / name).delete(), names)


def _read_receipts(
    store: Store, shards: Sequence[Shard], stored: Iterable[str]
) -> dict[Shard, Receipt]:
    names = set(stored)
    shards = [shard for shard in shards if store.receipt_name(shard) in names]
    pairs = zip(shards, _concurrently(store.read_receipt, shards), strict=True)
    return {shard: receipt for shard, receipt in pairs if receipt}


def _concurrently(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    with ThreadPoolExecutor(N_REQUESTS) as pool:
        return list(pool.map(work, items))
