"""Where predictions go, and in which format."""

import errno
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from textblend.data.formats import EXTENSIONS
from textblend.data.formats.compression import extension, open_compressed, optional_library
from textblend.data.formats.table import TextBatch
from textblend.data.spool import Spool
from textblend.data.writers.columns import Answers, Batch, Cells, Layout
from textblend.data.writers.text import write_delimited, write_json_lines
from textblend.errors import ConfigError, DataError
from textblend.files import replacing

Write = Callable[[Batch], None]


def _write_parquet(*arguments: Any) -> AbstractContextManager[Write]:
    optional_library("pyarrow.parquet", "Writing Parquet")
    from textblend.data.writers.parquet import write_parquet

    return write_parquet(*arguments)


# Each takes the stream, the layout and a folder for temporary files.
WRITERS: dict[str, Callable[[IO[bytes], Layout, Path | None], AbstractContextManager[Write]]] = {
    "jsonl": write_json_lines,
    "csv": partial(write_delimited, separator=","),
    "tsv": partial(write_delimited, separator="\t"),
    "parquet": _write_parquet,
}
_NOT_WRITTEN = (".tblend", ".xlsx", ".xls", ".ods", ".arrow", ".feather", ".zip")
_OUT_OF_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@dataclass(frozen=True)
class Destination:
    path: Path | None  # None is standard output
    format: str
    compression: str | None = None

    @property
    def scratch(self) -> Path | None:
        """The folder for temporary files: the output's, as the system's is often small."""
        if self.path is None or (self.path.exists() and not self.path.is_file()):
            return None
        return self.path.resolve().parent


def choose_destination(path: Path | None, format: str | None) -> Destination:
    """Go by `format`, or else by the extension. Refuse now what would fail after the work."""
    name = path.name.lower() if path else ""
    suffix = extension(name)
    compression = None if Path(name).suffix == suffix else Path(name).suffix
    if suffix in _NOT_WRITTEN:
        raise ConfigError(
            f"Results cannot be written as {suffix}. End the name in .jsonl, .csv, .tsv or "
            ".parquet."
        )
    implied = EXTENSIONS[suffix] if EXTENSIONS.get(suffix) in WRITERS else "jsonl"
    chosen = implied if format is None else format.lower()
    if chosen not in WRITERS:
        raise ConfigError(f"Unknown --output-format {format!r}. Choose from {', '.join(WRITERS)}.")
    if chosen == "parquet":
        if compression:
            raise ConfigError(f"Parquet compresses itself. Drop {compression} from the name.")
        if path is None and sys.stdout.isatty():
            raise ConfigError("Parquet cannot be shown in a terminal. Give -o a file name.")
    return Destination(path, chosen, compression)


@contextmanager
def open_writer(destination: Destination, layout: Layout) -> Iterator[Write]:
    """Yield a function that writes a batch. A file is replaced only if the block succeeds."""
    path, scratch, failure = destination.path, destination.scratch, None
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdout.buffer
            if path is not None:
                draft = stack.enter_context(replacing(path))
                stream = stack.enter_context(draft.open("wb"))
            if destination.compression:
                stream = stack.enter_context(open_compressed(stream, destination.compression, "wb"))
            write = stack.enter_context(WRITERS[destination.format](stream, layout, scratch))
            try:
                yield write
            except DataError as error:
                if scratch is not None:
                    raise
                failure = error  # a stream replaces nothing, so it gets the rows that are waiting
    except OSError as error:
        if path is not None and error.errno in _OUT_OF_ROOM:
            error.filename = str(path)
        raise
    if failure:
        raise failure


Row = tuple[str | None, Cells | None]  # the text, or None if there is none, and the kept cells

_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 1 << 22


def spool_rows(rows: Iterable[Row | TextBatch], spool: Spool) -> None:
    """Keep the rows of a pipe on disk, where they can be read more than once."""
    try:
        for row in rows:
            spool.append(row)
    except RecursionError:
        raise DataError("A value is nested too deeply to be kept. Drop --keep-columns.") from None


class Batcher:
    """Predicts in batches. `flush` ends a batch early, so that a live pipe gets its answers."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._texts: list[str] = []
        self._cells: list[Cells | None] = []  # of use only if they are kept, when there are no runs
        self._unreadable: list[int] = []
        self._n_characters = 0
        self.n_written = self.n_passed = 0  # the latter have a label, or are kept

    def run(
        self, rows: Iterable[Row | TextBatch], layout: Layout, write: Callable[[Batch], None]
    ) -> None:
        """If reading fails, the rows before the failure are answered first."""
        self._layout, self._write = layout, write
        try:
            self._add(rows)
        except DataError:
            self.flush()
            raise
        self.flush()

    def _add(self, rows: Iterable[Row | TextBatch]) -> None:
        for row in rows:
            if isinstance(row, TextBatch):
                self._add_run(row)
            else:
                text, cells = row
                if text is None:
                    text = ""
                    self._unreadable.append(len(self._texts))
                self._texts.append(text)
                self._cells.append(cells)
                self._n_characters += len(text)
            if len(self._texts) >= _BATCH_ROWS or self._n_characters >= _BATCH_CHARACTERS:
                self.flush()

    def _add_run(self, texts: list[str]) -> None:
        """A run can be several batches long, and each row costs memory for every label."""
        while len(texts) > (room := _BATCH_ROWS - len(self._texts)):
            self._texts += texts[:room]
            texts = texts[room:]
            self.flush()
        self._texts += texts
        self._n_characters += sum(map(len, texts))

    def flush(self) -> None:
        if not self._texts:
            return
        texts, given, unreadable = self._texts, self._cells, self._unreadable
        self._texts, self._cells, self._unreadable, self._n_characters = [], [], [], 0
        results = self._answers.columns(texts)
        for index in unreadable:
            for column in results:
                column[index] = None
        kept = self._layout.kept
        cells = None if kept is None else [kept.rename(cells or {}) for cells in given]
        try:
            self._write(Batch(results, cells, unreadable))
        except RecursionError:
            raise DataError(
                f"A value in rows {self.n_written + 1:,} to {self.n_written + len(texts):,} is "
                "nested too deeply to be written. Drop --keep-columns."
            ) from None
        self.n_written += len(texts)
        self.n_passed += self._answers.count_passed(results)
