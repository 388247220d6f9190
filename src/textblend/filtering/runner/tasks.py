"""The work on one shard. Any process can do it, and repeating it is safe.

A worker writes only to a hidden store inside the output folder: first the result, then a receipt.
"""

import hashlib
import pickle
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgspec

import textblend
from textblend.errors import TextBlendError
from textblend.filtering.runner.storage import Location, buffered
from textblend.runtime.model import Model

KEY_LENGTH = 24
MAX_ATTEMPTS = 5  # at a shard that kills its workers

_RECEIPT = ".receipt"
_PIECE_BYTES = 1 << 16


@dataclass(frozen=True)
class Shard:
    source: Location
    size: int
    name: str  # of its result, within the output folder
    key: str  # a digest of everything that its result depends on


class Receipt(msgspec.Struct, kw_only=True):
    """What a worker records about a finished result."""

    n_rows: int  # of the shard
    n_passed: int = 0  # the rows that were kept, or given a label
    n_unreadable: int = 0
    notes: list[str] = []
    n_bytes: int = 0  # of the result
    checksum: int = 0  # likewise

    def describes(self, file: Location) -> bool:
        """Whether the file is the result, just as it was written."""
        info = file.info()
        return bool(info and info.size == self.n_bytes and _checksum(file) == self.checksum)


def _checksum(file: Location) -> int:
    checksum = 0
    with buffered(file) as stream:
        while content := stream.read(_PIECE_BYTES):
            checksum = zlib.crc32(content, checksum)
    return checksum


class Slot(NamedTuple):
    """What an engine gives the worker of a shard."""

    n_threads: int = 1
    report: Callable[[float], None] = lambda share: None  # takes the share that has been read


class Job(ABC):
    """One pass over all the shards."""

    @abstractmethod
    def write(self, shard: Shard, targets: Sequence[Location], slot: Slot) -> Receipt:
        """Write the shard's result for each output folder. A failure leaves no partial file."""

    def key_in(self, name: str) -> str | None:
        """The key of the result with this name, if the job's names say it."""
        return None


def digest(*values: object) -> str:
    """A key for a result that depends on `values` and on textblend's version."""
    described = ascii([textblend.__version__, values])
    return hashlib.sha256(described.encode()).hexdigest()[:KEY_LENGTH]


def model_digest(model: Model) -> str:
    return hashlib.sha256(pickle.dumps(model)).hexdigest()


@dataclass(frozen=True)
class Store:
    """A hidden folder, as one kind of result uses it. Its files are named by the shards' keys."""

    folder: Location
    kind: str  # such as "kept" or "scores"

    def name_of(self, key: str) -> str:
        return f"{key}.{self.kind}"

    def result(self, shard: Shard) -> Location:
        return self.folder / self.name_of(shard.key)

    def receipt_name(self, shard: Shard) -> str:
        return f"{self.name_of(shard.key)}{_RECEIPT}"

    def read_receipt(self, shard: Shard) -> Receipt | None:
        return self.receipt_for(self.name_of(shard.key))

    def receipt_for(self, stored_name: str) -> Receipt | None:
        """The receipt of a result of any run, and of any kind."""
        with suppress(msgspec.DecodeError):
            content = (self.folder / f"{stored_name}{_RECEIPT}").read()
            return msgspec.msgpack.decode(content or b"", type=Receipt)
        return None

    def write_receipt(self, shard: Shard, receipt: Receipt) -> None:
        if (info := self.result(shard).info()) is None:
            raise TextBlendError(f"The result for {shard.source} was deleted during this run.")
        # A note may name a file whose name is not valid Unicode.
        notes = [note.encode(errors="backslashreplace").decode() for note in receipt.notes]
        receipt = msgspec.structs.replace(
            receipt, n_bytes=info.size, checksum=_checksum(self.result(shard)), notes=notes
        )
        (self.folder / self.receipt_name(shard)).write(msgspec.msgpack.encode(receipt))


@dataclass(frozen=True)
class Task:
    """A job, and where its results go. This is all that an engine sends to its workers."""

    job: Job
    stores: Sequence[Store]

    def run(self, shard: Shard, slot: Slot, *, counts_attempts: bool = False) -> str:
        """Write the shard's results and receipts. Returns why that failed, or "" if it did not."""
        try:
            if counts_attempts:
                self._count_attempt(shard)
            receipt = self.job.write(shard, [store.result(shard) for store in self.stores], slot)
            for store in self.stores:
                store.write_receipt(shard, receipt)
        except TextBlendError as error:
            return str(error)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            reason = str(error.strerror or error).rstrip(".")
            return f"While working on {shard.source}: {where}{reason}."
        return ""

    def _count_attempt(self, shard: Shard) -> None:
        """For an engine that retries without limit. A worker that is killed cannot report."""
        marks = self.stores[0].folder / f"{shard.key}.attempts"
        if len(earlier := marks.read() or b"") >= MAX_ATTEMPTS:
            raise TextBlendError(kept_dying(shard))
        marks.write(earlier + b".")


def kept_dying(shard: Shard) -> str:
    return f"Workers died {MAX_ATTEMPTS} times on {shard.source}, perhaps out of memory."


class Outcome(NamedTuple):
    """How the work on a shard ended."""

    shard: Shard
    problem: str = ""  # why it failed, if it did


class Engine(Protocol):
    def run(
        self, task: Task, shards: Sequence[Shard], report: Callable[[Shard, float], None]
    ) -> Generator[Outcome, None, None]:
        """Yield each shard as it ends. `report` may be told what share of one has been read."""

    def close(self) -> None:
        """Stop any workers."""
