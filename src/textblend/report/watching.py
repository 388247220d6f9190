"""Showing a stream of rows to more tallies on its way to `evaluate`, so that it is read once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from textblend.data.examples import Example
from textblend.data.reader import Record
from textblend.runtime.model import Model, batch_rows
from textblend.runtime.student import Float32

_BATCH_CHARACTERS = 1 << 22


class Watcher(Protocol):
    def add(self, records: Sequence[Record], outputs: Float32) -> None: ...


def watched(
    model: Model, records: Iterable[Record], watchers: Sequence[Watcher]
) -> Iterator[Example]:
    for batch in _batches(records, batch_rows(len(model.labels))):
        outputs = model.outputs([record.example[0] for record in batch])
        for watcher in watchers:
            watcher.add(batch, outputs)
        yield from (record.example for record in batch)


def _batches(records: Iterable[Record], size: int) -> Iterator[list[Record]]:
    batch, n_characters = [], 0
    for record in records:
        batch.append(record)
        n_characters += len(record.example[0])
        if len(batch) == size or n_characters >= _BATCH_CHARACTERS:
            yield batch
            batch, n_characters = [], 0
    if batch:
        yield batch
