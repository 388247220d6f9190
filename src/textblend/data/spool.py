"""Batches that wait on disk, so that memory does not grow with the data."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


class Spool:
    """Append batches, then iterate over them as often as needed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._n_batches = 0

    def append(self, batch: Any) -> None:
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        self._n_batches += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._n_batches))


@contextmanager
def open_spool(folder: Path | None = None) -> Iterator[Spool]:
    """The file has no name, so nothing else can write to it and not even kill -9 leaves it."""
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file)
