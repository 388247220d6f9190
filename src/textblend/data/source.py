"""A file or standard input, as a stream of lines."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textblend.errors import DataError

STANDARD_INPUT = "-"
DEFAULT_ENCODING = "utf-8"


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where rows come from.

    `before_wait` is called ahead of every read from a pipe or terminal, as that read may block.
    A caller that gathers rows into batches uses it to finish the rows it already has.
    """

    path: str | os.PathLike[str]
    encoding: str = DEFAULT_ENCODING
    before_wait: Callable[[], None] | None = None

    @property
    def is_standard_input(self) -> bool:
        return os.fspath(self.path) == STANDARD_INPUT

    @property
    def name(self) -> str:
        return "standard input" if self.is_standard_input else os.fspath(self.path)

    @property
    def extension(self) -> str:
        """The lower-case extension under any compression: `.csv` for `a.CSV.gz`."""
        return Path(Path(self.path).name.lower().removesuffix(".gz")).suffix

    def lines(self) -> Iterator[str]:
        """Each line with its line end, and without a leading byte-order mark."""
        with ExitStack() as stack:
            try:
                stream = io.TextIOWrapper(self._open(stack), encoding=self.encoding, newline="")
            except LookupError:
                raise DataError(
                    f"Unknown --encoding {self.encoding!r}. Usual ones are utf-8, cp1252, utf-16."
                ) from None
            stack.callback(stream.detach)  # or it would close standard input
            try:
                if first := stream.readline().removeprefix("\ufeff"):
                    yield first
                    yield from iter(stream.readline, "")
            except UnicodeError:
                raise DataError(
                    f"{self.name} is not {self.encoding} text. Name its encoding with --encoding, "
                    "such as --encoding cp1252 or --encoding utf-16."
                ) from None
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise DataError(f"{self.name} is not a complete gzip file: {error}.") from None

    def _open(self, stack: ExitStack) -> Any:
        stream: Any
        if self.is_standard_input:
            stream = sys.stdin.buffer
        elif Path(self.path).is_dir():
            raise DataError(f"{self.name} is a folder. Give a file.")
        else:
            try:
                stream = stack.enter_context(Path(self.path).open("rb"))  # noqa: SIM115
            except OSError as error:
                raise DataError(f"Cannot read {self.name}: {error.strerror}.") from None
        # On Windows a pipe claims to be seekable, so standard input is always taken to be live.
        if self.before_wait and (self.is_standard_input or not stream.seekable()):
            stream = _LiveStream(stream, self.before_wait)
        if self.name.lower().endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
        return stream


class _LiveStream(io.RawIOBase):
    """Returns whatever has arrived, and announces each read before making it."""

    def __init__(self, stream: io.BufferedIOBase, before_wait: Callable[[], None]) -> None:
        self._stream = stream
        self._before_wait = before_wait

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._before_wait()
        data = self._stream.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)
