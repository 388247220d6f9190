"""The shortcut for usual rows: the C core finds their texts, many at a time, and makes no str.

It stops at any row that is unusual. The format's own parser reads that one, and so decides all that
is tolerated and every message. Without the core, the parser reads them all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from textblend.data.field_paths import Keys
from textblend.limits import MAX_TEXT_CHARACTERS

try:
    import textblend.runtime._core as _core
except ModuleNotFoundError:  # installed without a compiler
    _HAS_CORE = False
else:
    _HAS_CORE = True

# From a block of bytes, where to start in it and the most rows to take, to the texts of the usual
# rows there, where they end, and how many lines they have.
Scan = Callable[[bytes, int, int], tuple[Sequence[str], int, int]]

_BLOCK_BYTES = 1 << 21  # with less, reading keeps the model's tables out of the cache
_MAX_ROWS = 4096
_MAX_MISSES = 3  # after so many scans have found nothing, some lines are not offered to it
_UNSCANNED_BYTES = 1 << 13


@dataclass(frozen=True)
class TextBatch:
    """The texts of consecutive rows, none of them blank, given in place of one row's cells."""

    texts: Sequence[str]  # a model reads these in place
    size: int  # about how many bytes they have

    def __reduce__(self) -> tuple[Any, ...]:
        return TextBatch, (list(self.texts), self.size)


def plain_scan() -> Scan | None:
    return _core.scan_plain if _HAS_CORE else None


def json_scan(keys: Keys) -> Scan | None:
    """For objects that have a string at `keys`."""
    names = [str(key).encode(errors="surrogatepass") for key in keys]
    if not _HAS_CORE or any(b"\0" in name for name in names):
        return None
    return partial(_core.scan_json, b"".join(name + b"\0" for name in names))


def delimited_scan(separator: str, column: int, width: int, *, line_breaks: bool) -> Scan | None:
    """With `line_breaks`, it also takes a row of several lines, if few of them could be rows."""
    if not _HAS_CORE or separator not in ",;|\t\x1f":
        return None
    return partial(_core.scan_delimited, separator.encode(), column, width, line_breaks)


def json_batch(lines: list[bytes], keys: Keys) -> TextBatch | None:
    """The texts of some JSON Lines, if every line is a usual one."""
    if scan := json_scan(keys):
        texts, size, n_lines = scan(b"".join(lines), 0, len(lines))
        return TextBatch(texts, size) if n_lines == len(lines) else None
    return None


def arrow_batch(column: Any) -> TextBatch | None:
    """The texts of a pyarrow array, if every cell is a usual one."""
    if not _HAS_CORE or not len(column) or column.nbytes > MAX_TEXT_CHARACTERS:
        return None
    try:
        found = _core.ArrowReader(*column.__arrow_c_array__()).read(len(column), column.nbytes + 1)
        if not found or len(found[0]) < len(column) or not _core.are_filled(found[0]):
            return None
        column.validate(full=True)
    except ValueError:  # they are not strings, or not UTF-8
        return None
    return TextBatch(found[0], column.nbytes)


class SharedBytes:
    """A file's bytes, shared between a scan and the reader of its lines.

    That reader holds on to all that it is given. So once there is a scan, it gets a line at a time.
    """

    def __init__(self, stream: Any) -> None:
        self._read: Callable[[int], bytes] = getattr(stream, "read1", stream.read)
        self._block, self._at = b"", 0
        self._has_scan = self._gave_one_line = False
        self._n_misses = 0
        self._n_unscanned = 0  # how many bytes the next read gives at least
        self.n_scanned_lines = 0

    def read1(self, size: int) -> bytes:
        if not self._has_scan:
            return self._read(size)
        if self._at == len(self._block):
            self._block, self._at = self._read(_BLOCK_BYTES), 0
        end = self._block.find(b"\n", self._at + self._n_unscanned) + 1
        self._gave_one_line, self._n_unscanned = end > 0 and not self._n_unscanned, 0
        start, self._at = self._at, end or len(self._block)
        return self._block[start : self._at]

    def batches(self, scan: Scan) -> Iterable[TextBatch]:
        """The usual rows that come next. The last line that was read must have ended in LF."""
        self._has_scan = True
        return self._scanned(scan) if self._gave_one_line else ()

    def _scanned(self, scan: Scan) -> Iterator[TextBatch]:
        while (start := self._at) < len(self._block):
            texts, self._at, n_lines = scan(self._block, start, _MAX_ROWS)
            if not texts:
                self._n_misses += 1
                self._n_unscanned = _UNSCANNED_BYTES if self._n_misses > _MAX_MISSES else 0
                return
            self._n_misses = 0
            self.n_scanned_lines += n_lines
            yield TextBatch(texts, self._at - start)
