"""Keep batches in a temporary file, so that memory does not grow with the data."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from textblend.errors import TextBlendError


class Spool:
    """Append batches, then iterate over them as often as needed."""

    def __init__(self, file: IO[bytes], folder: Path | None) -> None:
        self._file, self._folder = file, folder
        self._n_batches = 0

    def append(self, batch: Any) -> None:
        with explaining_no_room(self._folder):
            pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._n_batches += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._n_batches))


@contextmanager
def open_spool(folder: Path | None = None) -> Iterator[Spool]:
    with temporary_file(folder) as file:
        yield Spool(file, folder)


@contextmanager
def temporary_file(folder: Path | None = None) -> Iterator[IO[bytes]]:
    """A file with no name, so nothing else can write to it and it never outlives the process."""
    with explaining_no_room(folder):
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # closing would repeat a failure to write
            file.close()


@contextmanager
def explaining_no_room(folder: Path | None = None) -> Iterator[None]:
    """If the system's temporary folder is full, say so: the user has no reason to suspect it."""
    try:
        yield
    except OSError as error:
        if folder is not None:
            raise
        raise TextBlendError(
            f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
            "Make room there, or set TMPDIR to another folder."
        ) from None
