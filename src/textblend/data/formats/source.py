"""A file or standard input, unpacked and decoded."""

import gzip
import importlib
import io
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from textblend.data.spool import explaining_no_room, temporary_file
from textblend.errors import DataError, MissingExtraError
from textblend.extras import where_to_get
from textblend.limits import MAX_TEXT_CHARACTERS

STANDARD_INPUT = "-"
ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
MAX_HEAD_LINES = 50
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_PIECE_CHARACTERS = 1 << 16


def extension(path: str) -> str:
    """The lower-case extension under any compression: `.csv` for `a.CSV.gz`."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSIONS else name.suffix


def can_read_again(path: str) -> bool:
    """Whether a path is a file or a folder, and not a pipe."""
    return path != STANDARD_INPUT and (Path(path).is_file() or Path(path).is_dir())


def optional_library(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.removesuffix(".parquet")
        raise MissingExtraError(f"{purpose} needs {package}, {where_to_get('formats')}") from None


def too_long(where: str, advice: str = "") -> DataError:
    return DataError(
        f"{where}: the row is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters.{advice}"
    )


def joined_at_returns(
    lines: Iterable[str], where: str, change: Callable[[str], str] = str
) -> Iterator[str]:
    """Join each line that ends in a lone carriage return to the next, and `change` the result."""
    parts: list[str] = []
    number = size = 0
    for line in lines:
        if line[-1] == "\r" or parts:
            parts.append(line)
            if (size := size + len(line)) > MAX_TEXT_CHARACTERS:
                raise too_long(f"{where}, line {number + 1:,}")
            if line[-1] == "\r":
                continue
            line, parts, size = change("".join(parts)), [], 0
        number += 1
        yield line
    if parts:
        yield change("".join(parts))


class Source(ExitStack):
    """Where rows come from. It can be read once, and is closed as a context manager.

    `before_wait` is called ahead of every read from a pipe or terminal, as that read may block.
    A caller that gathers rows into batches uses it to finish the rows it already has.
    """

    def __init__(
        self, path: str, encoding: str, before_wait: Callable[[], None] | None = None
    ) -> None:
        super().__init__()
        self.path = path
        self.name = "standard input" if path == STANDARD_INPUT else path
        self.encoding = encoding
        is_pipe = path == STANDARD_INPUT or not Path(path).is_file()
        self._before_wait = before_wait if is_pipe else None
        self._compression = _COMPRESSIONS.get(Path(path).suffix.lower())
        self.damage: tuple[type[Exception], ...] = (gzip.BadGzipFile, EOFError, zlib.error)

    @property
    def is_live(self) -> bool:
        """Whether someone may be waiting for an answer, so that reading ahead is not safe."""
        return self._before_wait is not None

    @cached_property
    def head(self) -> list[str]:
        """The first lines, without a byte-order mark. The last may be only the start of a line."""
        head: list[str] = []
        with self._explained():
            while len(head) < MAX_HEAD_LINES:
                if piece := self._text.readline(_PIECE_CHARACTERS):
                    head.append(piece)
                if len(piece) in (0, _PIECE_CHARACTERS) or (self.is_live and piece[-1] == "\n"):
                    break
            # UTF-16 with no byte-order mark can be valid UTF-8, but has a NUL beside each line end.
            first, second = [*head, "", ""][:2]
            unpadded = first.rstrip("\0\r\n")  # fixed-width exports fill a text up with NULs
            if ("\0" in first and not (unpadded and unpadded.isprintable())) or second[:1] == "\0":
                raise UnicodeError
        self._is_cut = len(piece) == _PIECE_CHARACTERS and not piece.endswith("\n")
        return [line for line in [*(s.removeprefix("\ufeff") for s in head[:1]), *head[1:]] if line]

    def lines(self) -> Iterator[str]:
        """Each line with its line end."""
        with self._explained():
            number = 0
            for lines in self._whole_head(), iter(self._read_line, ""):
                for line in lines:
                    number += 1
                    if len(line) > MAX_TEXT_CHARACTERS:
                        raise too_long(f"{self.name}, line {number:,}")
                    yield line

    def plain_lines(self) -> Iterator[str]:
        """The lines of a format with no quoting. Where they end in LF, a lone CR ends none."""
        rest = self.lines()
        first = list(islice(rest, len(self.head)))
        has_feeds = any(line.endswith("\n") for line in first)
        lines = chain(first, rest)
        return joined_at_returns(lines, self.name) if has_feeds else lines

    def blocks(self) -> Iterator[list[str]]:
        """The same lines without their ends, many at a time. It reads ahead: see `is_live`."""
        with self._explained():
            n_lines, block = 0, "".join(self._whole_head())
            while block:
                if "\r" in block:
                    block = block.replace("\r\n", "\n").replace("\r", "\n")
                lines = block.split("\n")
                is_ended = not lines[-1]
                if is_ended:
                    lines.pop()
                n_lines += len(lines)
                if len(lines[-1]) + is_ended > MAX_TEXT_CHARACTERS:  # no other can be so long
                    raise too_long(f"{self.name}, line {n_lines:,}")
                yield lines
                block = self._text.read(_PIECE_CHARACTERS) + self._read_line()

    def pieces(self) -> Iterator[str]:
        """The text in pieces of no particular length."""
        yield from self.head
        with self._explained():
            yield from iter(partial(self._text.read, _PIECE_CHARACTERS), "")

    def seekable(self) -> Any:
        """The bytes, for a format that is not read from front to back."""
        if self._compression:
            raise DataError(f"{self.name} is compressed twice. Unpack the {self._compression}.")
        stream = self._open()
        # On Windows a pipe claims to be seekable.
        if self.path != STANDARD_INPUT and stream.seekable():
            return stream
        copy = self.enter_context(temporary_file())
        with explaining_no_room():
            shutil.copyfileobj(stream, copy)
            copy.flush()
        return copy

    def unpacked(self) -> Any:
        """The bytes under any compression. Reading them may raise an error listed in `damage`."""
        stream = self._open()
        if self._before_wait:
            stream = _LiveStream(stream, self._before_wait)
        if self._compression == "gzip":
            stream = self.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
        elif self._compression == "zstd":
            zstd = optional_library(ZSTD_MODULE, f"Reading {self.name}")
            self.damage = (EOFError, zstd.ZstdError)
            window = zstd.DecompressionParameter.window_log_max  # large dumps use `zstd --long`
            stream = self.enter_context(zstd.ZstdFile(stream, options={window: window.bounds()[1]}))
        return stream

    def _read_line(self) -> str:
        return self._text.readline(MAX_TEXT_CHARACTERS + 1)

    def _whole_head(self) -> list[str]:
        head = list(self.head)
        if self._is_cut and (rest := self._read_line()):
            if head[-1].endswith("\r") and rest != "\n":
                head.append(rest)
            else:
                head[-1] += rest
        return head

    @cached_property
    def _text(self) -> io.TextIOWrapper:
        stream = self.unpacked()
        try:
            text = io.TextIOWrapper(stream, encoding=self.encoding, newline="")
        except LookupError:
            raise DataError(
                f"Unknown --encoding {self.encoding!r}. Usual ones are utf-8, cp1252, utf-16."
            ) from None
        if self.path == STANDARD_INPUT:
            self.callback(text.detach)  # or it would close standard input
        return text

    def _open(self) -> Any:
        if self.path == STANDARD_INPUT:
            return sys.stdin.buffer
        try:
            return self.enter_context(Path(self.path).open("rb"))
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror}.") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise DataError(
                f"{self.name} is not {self.encoding} text. Name its encoding with --encoding, such "
                "as cp1252, utf-16, or utf-16-le if it has no byte-order mark."
            ) from None
        except self.damage as error:
            raise DataError(
                f"{self.name} is not a complete {self._compression} file: {error}."
            ) from None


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
