"""The work of `filter` on one shard: score its rows, and copy those that are kept."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from textblend.data.formats.compression import optional_library
from textblend.data.names import listed
from textblend.data.reading import Skipped
from textblend.errors import DataError
from textblend.filtering.corpus import format_of
from textblend.filtering.json_lines import JsonLinesReader
from textblend.filtering.rules import Mask, Rule
from textblend.filtering.runner.storage import Location, buffered
from textblend.filtering.runner.tasks import Job, Receipt, Shard, Slot
from textblend.filtering.shard_reader import Batch, Layout, ShardReader
from textblend.runtime.container import Float32
from textblend.tasks.score import reaching

Judged = tuple[Batch, Mask, Float32]  # rows, which of them to keep, and their scores

_STORED = np.dtype("<f4")
_SCORES_AT_ONCE = 1 << 18


def open_shard(source: Location, layout: Layout) -> ShardReader:
    if (layout.format or format_of(source.parts[-1])) == "jsonl":
        return JsonLinesReader(source, layout)
    optional_library("pyarrow.parquet", f"Reading {source}")
    from textblend.filtering.parquet import ParquetReader

    return ParquetReader(source, layout)


def read_scores(files: Sequence[Location]) -> Iterator[Float32]:
    """The scores that `ScoreJob` wrote, a part at a time."""
    for file in files:
        with buffered(file) as stream:
            while content := stream.read(_SCORES_AT_ONCE * _STORED.itemsize):
                yield np.frombuffer(content, _STORED)


@dataclass(frozen=True)
class StoredScores:
    """In place of a rule: keep the rows whose scores from the first pass reach a threshold."""

    files: dict[Location, Location]  # by shard
    threshold: float


@dataclass(frozen=True)
class ScoreJob(Job):
    """The first pass of --keep-top. It writes each row's score, or NaN if it has no text."""

    layout: Layout
    rule: Rule

    def write(self, shard: Shard, targets: Sequence[Location], slot: Slot) -> Receipt:
        n_rows = 0
        with open_shard(shard.source, self.layout) as reader, targets[0].writing() as stream:
            for _, _, scores in _judge(reader, self.rule, slot.n_threads, only_texts=True):
                stream.write(scores.astype(_STORED).tobytes())
                n_rows += len(scores)
                slot.report(reader.share_read)
        return Receipt(n_rows=n_rows)


@dataclass(frozen=True)
class FilterJob(Job):
    """Writes the kept rows to the first target, and the others to the second if there is one."""

    layout: Layout
    rule: Rule | StoredScores

    def write(self, shard: Shard, targets: Sequence[Location], slot: Slot) -> Receipt:
        n_rows, n_kept, unreadable = 0, 0, Skipped()
        with ExitStack() as stack:
            reader = stack.enter_context(open_shard(shard.source, self.layout))
            streams = [stack.enter_context(target.writing()) for target in targets]
            write_kept, *others = [stack.enter_context(reader.writer(one)) for one in streams]
            if isinstance(self.rule, Rule):
                batches = _judge(reader, self.rule, slot.n_threads)
            else:
                batches = _look_up(reader, self.rule)
            for batch, is_kept, scores in batches:
                write_kept(batch, is_kept, scores)
                for write_rejected in others:
                    write_rejected(batch, ~is_kept, scores)
                for row in np.flatnonzero(np.isnan(scores)).tolist():
                    unreadable.add("", reader.unit, batch.positions[row])
                n_rows, n_kept = n_rows + len(scores), n_kept + int(is_kept.sum())
                slot.report(reader.share_read)
        receipt = Receipt(n_rows=n_rows, n_passed=n_kept, n_unreadable=unreadable.count)
        if unreadable.count:
            receipt.notes = [f"{shard.source}: rejected {unreadable} with no readable text."]
        return receipt


def _judge(
    reader: ShardReader, rule: Rule, n_threads: int, *, only_texts: bool = False
) -> Iterator[Judged]:
    """Apply the rule to each batch, in order. The model runs without Python's lock."""

    def judge(batch: Batch) -> Judged:
        return batch, *rule.judge(reader.texts(batch))

    has_rows, waiting = False, deque[Future[Judged]]()
    with ThreadPoolExecutor(n_threads) as pool:  # it starts no thread until it is given work
        for batch in reader.batches(only_texts=only_texts):
            has_rows = True
            if n_threads == 1:
                yield judge(batch)
                continue
            waiting.append(pool.submit(judge, batch))
            if len(waiting) == 2 * n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    if has_rows and not reader.has_text_column:
        columns = reader.layout.text_columns  # none were chosen if no row could be parsed
        problem = f"has a text in {listed(columns)}" if columns else "is a JSON object"
        raise DataError(f"No row of {reader.source} {problem}.")


def _look_up(reader: ShardReader, stored: StoredScores) -> Iterator[Judged]:
    changed = DataError(f"{reader.source} has changed since it was scored.")
    with buffered(stored.files[reader.source]) as stream:
        for batch in reader.batches():
            size = len(batch.positions) * _STORED.itemsize
            if len(content := stream.read(size)) < size:
                raise changed
            scores = np.frombuffer(content, _STORED)
            yield batch, reaching(scores, stored.threshold), scores
        if stream.read(1):
            raise changed
