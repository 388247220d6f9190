"""The work on one shard of a large input. Any process can do it, and repeating it is safe."""

import hashlib
import pickle
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import textblend
from textblend.data.formats.files import STANDARD_INPUT
from textblend.data.formats.table import TextBatch
from textblend.data.options import ReadOptions
from textblend.data.reader import TextRow, each_row, stream_batches, stream_shard, stream_texts
from textblend.data.reading import Reading
from textblend.data.sources import Paths, inputs
from textblend.data.writers import Destination, open_writer
from textblend.data.writers.columns import PredictionFields, plan_layout
from textblend.data.writers.predictions import Batcher, score_rows
from textblend.errors import DataError
from textblend.files import replacing
from textblend.runtime.model import Model

KEY_LENGTH = 24


@dataclass(frozen=True)
class Shard:
    path: str
    key: str  # a hash of everything that the shard's result depends on


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What a worker records about a finished result file."""

    n_bytes: int
    n_rows: int
    n_passed: int = 0  # the rows that were given a label, or marked to keep
    n_unreadable: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Inputs:
    """The shards' files. All are read with the columns chosen from the `first` that has any."""

    paths: Sequence[str]
    options: ReadOptions
    first: str
    reading: Reading  # of the first file

    def stream(
        self, path: str, keep_columns: bool
    ) -> tuple[Reading, Iterator[TextRow | TextBatch]]:
        return stream_shard(self.first, path, self.options, keep_columns=keep_columns)

    def require_text(self) -> None:
        """Fail if no row of any shard has a text. Reading stops at the first row that has one."""
        reading, rows = stream_batches(self.paths, self.options)
        if all(text is None for text, _ in each_row(rows)) and reading.n_skipped:
            raise reading.no_text_error()


def open_inputs(given: Paths, options: ReadOptions) -> Inputs:
    names = inputs(given)
    for name in names:
        if name == STANDARD_INPUT or not Path(name).is_file():
            raise DataError(
                f"Each shard must be a file, which {name} is not. For files in subfolders, give a "
                'pattern such as "shards/**/*.parquet".'
            )
    paths = [str(Path(name).absolute()) for name in names]
    for first in paths:
        if (reading := stream_texts([first], options)[0]).columns:
            break
    return Inputs(paths, options, first, reading)


@dataclass(frozen=True)
class Job(ABC):
    """One pass over all the shards, which makes a file from each."""

    inputs: Inputs

    @property
    @abstractmethod
    def suffix(self) -> str:
        """The extension of the result files."""

    @abstractmethod
    def write(self, path: str, target: Path) -> Receipt:
        """Write `target` from the shard at `path`. A failure leaves no partial file."""

    @abstractmethod
    def _settings(self) -> tuple[Model, object]:
        """The model, and whatever else a result depends on."""

    def shards(self) -> list[Shard]:
        (model, settings), reading = self._settings(), self.inputs.reading
        columns = reading.format, reading.columns, reading.text_columns
        common = hashlib.sha256(pickle.dumps(model))
        common.update(
            ascii([textblend.__version__, self.inputs.options, columns, settings]).encode()
        )
        shards, n_seen = [], Counter[str]()
        for path in self.inputs.paths:
            n_seen[path] += 1
            status, digest = Path(path).stat(), common.copy()
            # A file copied over this one can keep its mtime, but not its ctime.
            state = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            digest.update(ascii([self.suffix, path, n_seen[path], state]).encode())
            shards.append(Shard(path, digest.hexdigest()[:KEY_LENGTH]))
        return shards


@dataclass(frozen=True)
class PredictJob(Job):
    """Writes the rows that `predict` would write for each shard."""

    fields: PredictionFields
    destination: Destination
    keep_columns: bool

    @property
    def suffix(self) -> str:
        return f".{self.destination.format}{self.destination.compression or ''}"

    def write(self, path: str, target: Path) -> Receipt:
        reading, rows = self.inputs.stream(path, self.keep_columns)
        kept, sources = reading if self.keep_columns else None, [self.inputs.first, path]
        layout = plan_layout(self.fields, self.destination.format, kept, sources)
        batcher = Batcher(self.fields)
        with open_writer(replace(self.destination, path=target), layout) as write:
            batcher.run(rows, layout, write)
        notes = [f"No prediction for {phrase}." for phrase in reading.describe_skipped()]
        return Receipt(
            n_bytes=target.stat().st_size,
            n_rows=batcher.n_written,
            n_passed=batcher.n_accepted,
            n_unreadable=reading.n_skipped,
            notes=reading.notes + notes + (layout.kept.describe_renamed() if layout.kept else []),
        )

    def _settings(self) -> tuple[Model, object]:
        return self.fields.model, (self.fields.top_k, self.fields.cut, self.keep_columns)


@dataclass(frozen=True)
class ScoreJob(Job):
    """Writes just the scores, as raw float32, so that the cut for --keep-top can be found."""

    model: Model

    @property
    def suffix(self) -> str:
        return ".scores"

    def write(self, path: str, target: Path) -> Receipt:
        rows = self.inputs.stream(path, keep_columns=False)[1]
        scores = score_rows(self.model, rows)
        with replacing(target) as draft:
            draft.write_bytes(scores.astype("<f4").tobytes())
        return Receipt(n_bytes=scores.nbytes, n_rows=len(scores))

    def _settings(self) -> tuple[Model, object]:
        return self.model, None
