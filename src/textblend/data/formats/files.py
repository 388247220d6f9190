"""Open a file or standard input, and decompress and decode it for a parser."""

import codecs
import io
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from textblend.data.formats.batches import Scan, SharedBytes, TextBatch
from textblend.data.formats.compression import COMPRESSIONS, corruption_errors, open_compressed
from textblend.data.spool import explaining_no_room, temporary_file
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

STANDARD_INPUT = "-"
MAX_HEAD_LINES = 50
_PIECE_CHARACTERS = 1 << 16
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")  # as the surrogateescape handler decodes one


def can_read_again(path: str) -> bool:
    """Whether a path is a file or a folder, rather than a pipe that can be read only once."""
    return path != STANDARD_INPUT and (Path(path).is_file() or Path(path).is_dir())


def is_folder(path: str) -> bool:
    return path != STANDARD_INPUT and Path(path).is_dir()


def too_long(where: str, advice: str = "") -> DataError:
    return DataError(
        f"{where}: the row is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters.{advice}"
    )


def joined_at_returns(
    lines: Iterable[str], file: "InputFile", change: Callable[[str], str] = str
) -> Iterator[str]:
    """Treat a lone carriage return as text, by joining its line to the next.

    `change` is applied to each line that was joined from several.
    """
    parts: list[str] = []
    number = size = 0
    for line in lines:
        if line[-1] == "\r" or parts:
            parts.append(line)
            if (size := size + len(line)) > MAX_TEXT_CHARACTERS:
                raise too_long(f"{file.name}, line {number + file.n_scanned_lines + 1:,}")
            if line[-1] == "\r":
                continue
            line, parts, size = change("".join(parts)), [], 0
        number += 1
        yield line
    if parts:
        yield change("".join(parts))


class InputFile(ExitStack):
    """A file or standard input. It can be read once, and is closed as a context manager.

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
        self._suffix = Path(path).suffix.lower()
        self._compression = COMPRESSIONS.get(self._suffix)
        # The start of a line of `head` that an error cut short. It may hold items of a JSON array.
        self._damaged_line = ""
        self._last_line = ""
        self.corruption_errors: tuple[type[Exception], ...] = ()

    @property
    def is_live(self) -> bool:
        """Whether someone may be waiting for an answer, so that reading ahead is not safe."""
        return self._before_wait is not None

    @cached_property
    def head(self) -> list[str]:
        """The first lines, without a byte-order mark. The last may be only the start of a line."""
        head: list[str] = []
        with self._explaining_errors():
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
            if not piece and self._intact.error:
                self._damaged_line = head.pop() if head and head[-1][-1] not in "\r\n" else ""
                if not head and not self._damaged_line.lstrip("\ufeff").startswith("["):
                    raise self._intact.error
        self._is_cut = len(piece) == _PIECE_CHARACTERS and not piece.endswith("\n")
        return [line for line in [*(s.removeprefix("\ufeff") for s in head[:1]), *head[1:]] if line]

    def lines(self) -> Iterator[str]:
        """Each line with its line end."""
        with self._explaining_errors():
            number = 0
            for lines in self._whole_head(), iter(self._read_line, ""):
                for line in lines:
                    number += 1
                    if len(line) > MAX_TEXT_CHARACTERS:
                        raise too_long(f"{self.name}, line {number + self.n_scanned_lines:,}")
                    self._last_line = line
                    if not self._intact.error or line[-1] in "\r\n":
                        yield line
            self._intact.raise_any_error()

    def plain_lines(self) -> Iterator[str]:
        """The lines of a format with no quoting. If they end in LF, a lone CR is part of a line."""
        rest = self.lines()
        first = list(islice(rest, len(self.head)))
        has_feeds = any(line.endswith("\n") for line in first)
        lines = chain(first, rest)
        return joined_at_returns(lines, self) if has_feeds else lines

    def batches(self, scan: Scan) -> Iterable[TextBatch]:
        """The usual rows after the last of `lines` that was taken, which `lines` then leaves out.

        The caller must hold no line that it has yet to parse.
        """
        is_at_line_feed = self._last_line.endswith("\n") and not self._intact.error
        return self._bytes.batches(scan) if is_at_line_feed and self._is_utf8 else ()

    @property
    def n_scanned_lines(self) -> int:
        """How many lines `batches` has taken."""
        return self._bytes.n_scanned_lines

    def pieces(self) -> Iterator[str]:
        """The text in pieces of no particular length."""
        yield from self.head
        if self._damaged_line:
            yield self._damaged_line.removeprefix("\ufeff")
        with self._explaining_errors():
            yield from iter(partial(self._text.read, _PIECE_CHARACTERS), "")
            self._intact.raise_any_error()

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

    def decompressed(self) -> Any:
        """The decompressed bytes. Reading them may raise one of `corruption_errors`."""
        stream = self._open()
        if self._before_wait:
            stream = _LiveStream(stream, self._before_wait)
        if self._compression:
            stream = self.enter_context(open_compressed(stream, self._suffix, "rb"))
            self.corruption_errors = corruption_errors(self._suffix)
        return stream

    def _read_line(self) -> str:
        return self._text.readline(MAX_TEXT_CHARACTERS + 1)

    def _whole_head(self) -> list[str]:
        """`head`, with its last line completed."""
        head = list(self.head)
        if self._is_cut and (rest := self._read_line()):
            if head[-1].endswith("\r") and rest != "\n":
                head.append(rest)
            else:
                head[-1] += rest
        return head

    @cached_property
    def _is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @cached_property
    def _bytes(self) -> SharedBytes:
        return SharedBytes(self.decompressed())

    @cached_property
    def _intact(self) -> "_IntactBytes":
        return _IntactBytes(self._bytes, self.encoding, self.corruption_errors)

    @cached_property
    def _text(self) -> io.TextIOWrapper:
        try:
            # Only a character that an error cut in two is replaced, and its line is never given.
            return io.TextIOWrapper(self._intact, self.encoding, "replace", newline="")
        except LookupError:
            raise DataError(
                f"Unknown --encoding {self.encoding!r}. Usual ones are utf-8, cp1252, utf-16."
            ) from None

    def _open(self) -> Any:
        if self.path == STANDARD_INPUT:
            return sys.stdin.buffer
        try:
            return self.enter_context(Path(self.path).open("rb"))
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror}.") from None

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            place = self._find_bad_byte() if isinstance(error, UnicodeDecodeError) else ""
            raise DataError(
                f"{self.name} is not {self.encoding} text{place}. Name its encoding with "
                "--encoding, such as cp1252, utf-16, or utf-16-le if it has no byte-order mark."
            ) from None
        except self.corruption_errors as error:
            raise DataError(
                f"{self.name} is not a complete {self._compression} file: {error}."
            ) from None

    def _find_bad_byte(self) -> str:
        """Where decoding failed, as a phrase. This reads the file again, so a pipe gets none.

        Python decodes a block at a time, and its error does not say which line the byte is in.
        """
        if not can_read_again(self.path):
            return ""
        line = 1
        with suppress(UnicodeError, *self.corruption_errors), InputFile(self.path, "") as again:
            text = io.TextIOWrapper(again.decompressed(), self.encoding, "surrogateescape")
            for piece in iter(partial(text.read, _PIECE_CHARACTERS), ""):
                if found := _ESCAPED_BYTE.search(piece):
                    line += piece.count("\n", 0, found.start())
                    return f": line {line:,} has the byte {ord(found[0]) & 0xFF:#04x}"
                line += piece.count("\n")
        return ""


class _IntactBytes(io.BufferedIOBase):
    """A stream that ends where its bytes are damaged or cannot be decoded, and keeps the `error`.

    Python decodes and reads text in blocks. An error raised in the middle of one would lose the
    good rows before it, which `predict` promises to answer.
    """

    name = ""  # TextIOWrapper expects its buffer to have one

    def __init__(
        self, stream: SharedBytes, encoding: str, errors: tuple[type[Exception], ...]
    ) -> None:
        self._read = stream.read1
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._corruption_errors = errors
        self.error: Exception | None = None

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        if self.error:
            return b""
        try:
            data = self._read(size)
        except self._corruption_errors as error:
            self.error = error
            return b""
        try:
            self._decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            self.error = error
            return data[: error.start - len(error.object)]
        return data

    def raise_any_error(self) -> None:
        if self.error:
            raise self.error


class _LiveStream(io.RawIOBase):
    """Returns whatever bytes have arrived, and calls `before_wait` ahead of each read."""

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
