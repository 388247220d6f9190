"""`predict --engine ray`: write the predictions for each shard to a file of its own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from textblend.data.formats.batches import TextBatch
from textblend.data.formats.files import STANDARD_INPUT
from textblend.data.options import ReadOptions
from textblend.data.reader import (
    TextRow,
    check_text_column,
    each_row,
    stream_batches,
    stream_shard,
    stream_texts,
)
from textblend.data.reading import Reading
from textblend.data.sources import Paths, inputs
from textblend.data.writers import Destination, open_writer
from textblend.data.writers.columns import PredictionFields, plan_layout
from textblend.data.writers.predictions import Batcher, score_rows
from textblend.errors import ConfigError, DataError
from textblend.filtering.runner.driver import Driver, choose_engine
from textblend.filtering.runner.results import check_folder
from textblend.filtering.runner.storage import LocalPath, Location
from textblend.filtering.runner.tasks import (
    KEY_LENGTH,
    Job,
    Receipt,
    Shard,
    Slot,
    digest,
    model_digest,
)
from textblend.progress import Reporter
from textblend.runtime.model import Model
from textblend.units import counted

_MAX_STEM = 40
_RESULT = re.compile(rf"\d{{5,}}-[^/]*-([0-9a-f]{{{KEY_LENGTH}}})\.[a-z.]+")


def predict_on_ray(
    fields: PredictionFields,
    files: list[str],
    options: ReadOptions,
    destination: Destination,
    *,
    keep_columns: bool,
    address: str | None,
    reporter: Reporter,
) -> None:
    """Like `predict_files`, but the destination is a folder that gets a file for each shard."""
    assert destination.path
    folder, engine = _local(destination.path), choose_engine("ray", address)
    found = _open_inputs(files, options)
    for name in *files, *found.paths:
        if folder.holds(path := _local(name)) or path.holds(folder):
            raise ConfigError(f"The output {folder} overlaps the input {name}. Keep them apart.")
    check_folder(folder)
    check_text_column(found.reading, options)
    # On a copy, since the original is sent to the workers and must not hold on to the reporter.
    replace(found.reading).report_columns(reporter)
    found.require_text()
    model_key = model_digest(fields.model)
    with Driver({"predictions": folder}, engine, reporter) as driver:
        if fields.top_share is not None:
            scores = bytearray()  # grows in place, where joining would need twice the memory
            for file in driver.score(ScoreJob(found, fields.model), found.shards("", model_key)):
                scores += file.read() or b""
            fields = fields.with_top_cut(np.frombuffer(scores, "<f4"), reporter)
        suffix = f".{destination.format}{destination.compression or ''}"
        shards = found.shards(suffix, model_key, fields.top_k, fields.cut, keep_columns)
        job = PredictJob(found, fields, destination, keep_columns)
        receipts = driver.publish("Predicting", job, shards).receipts

    n_rows = sum(receipt.n_rows for receipt in receipts)
    fields.report_accepted(sum(receipt.n_passed for receipt in receipts), n_rows, reporter)
    reporter.info(f"{folder} has {counted(n_rows, 'result')} in {counted(len(receipts), 'file')}.")


@dataclass(frozen=True)
class Inputs:
    """The shards' files. All are read with the columns chosen from the `first` that has any."""

    paths: Sequence[str]
    options: ReadOptions
    first: str
    reading: Reading  # of the first file

    def shards(self, suffix: str, *settings: object) -> list[Shard]:
        """Their results' names sort in the order of the shards, and end in their keys."""
        columns = self.reading.format, self.reading.columns, self.reading.text_columns
        common, width = digest(self.options, columns, suffix, settings), len(str(len(self.paths)))
        shards, n_seen = [], Counter[str]()
        for index, path in enumerate(self.paths):
            n_seen[path] += 1
            source, stem = _local(path), Path(path).name.partition(".")[0][:_MAX_STEM]
            key = digest(common, path, n_seen[path], info := source.info())
            name = f"{index:0{max(width, 5)}}-{stem}-{key}{suffix}"
            shards.append(Shard(source, info.size if info else 0, name, key))
        return shards

    def stream(
        self, shard: Shard, keep_columns: bool
    ) -> tuple[Reading, Iterator[TextRow | TextBatch]]:
        return stream_shard(self.first, str(shard.source), self.options, keep_columns=keep_columns)

    def require_text(self) -> None:
        """Fail if no row of any shard has a text. Reading stops at the first row that has one."""
        reading, rows = stream_batches(self.paths, self.options)
        if all(text is None for text, _ in each_row(rows)) and reading.n_skipped:
            raise reading.no_text_error()


def _open_inputs(given: Paths, options: ReadOptions) -> Inputs:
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


def _local(path: str | Path) -> LocalPath:
    return LocalPath(Path(path).absolute(), Path(path))


@dataclass(frozen=True)
class PredictJob(Job):
    """Writes the rows that `predict` would write for each shard."""

    inputs: Inputs
    fields: PredictionFields
    destination: Destination
    keep_columns: bool

    def write(self, shard: Shard, targets: Sequence[Location], slot: Slot) -> Receipt:
        [target] = targets
        assert isinstance(target, LocalPath)
        reading, rows = self.inputs.stream(shard, self.keep_columns)
        kept = reading if self.keep_columns else None
        sources = [self.inputs.first, str(shard.source)]
        layout = plan_layout(self.fields, self.destination.format, kept, sources)
        batcher = Batcher(self.fields)
        with open_writer(replace(self.destination, path=target.path), layout) as write:
            batcher.run(rows, layout, write)
        notes = [f"No prediction for {phrase}." for phrase in reading.describe_skipped()]
        return Receipt(
            n_rows=batcher.n_written,
            n_passed=batcher.n_accepted,
            n_unreadable=reading.n_skipped,
            notes=reading.notes + notes + (layout.kept.describe_renamed() if layout.kept else []),
        )

    def key_in(self, name: str) -> str | None:
        found = _RESULT.fullmatch(name)
        return found[1] if found else None


@dataclass(frozen=True)
class ScoreJob(Job):
    """Writes just the scores, as raw float32, so that the cut for --keep-top can be found."""

    inputs: Inputs
    model: Model

    def write(self, shard: Shard, targets: Sequence[Location], slot: Slot) -> Receipt:
        scores = score_rows(self.model, self.inputs.stream(shard, keep_columns=False)[1])
        targets[0].write(scores.astype("<f4").tobytes())
        return Receipt(n_rows=len(scores))
