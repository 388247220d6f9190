"""Shards of JSON Lines. Only the text is parsed, and rows are copied byte for byte."""

import codecs
import io
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import compress
from operator import attrgetter
from pathlib import Path
from typing import IO, Any

import msgspec

from textblend.data.field_paths import value_at
from textblend.data.formats.batches import TextBatch, json_batch
from textblend.data.formats.compression import COMPRESSIONS, corruption_errors, open_compressed
from textblend.errors import DataError
from textblend.filtering.rules import Mask
from textblend.filtering.runner.storage import Location, buffered
from textblend.filtering.shard_reader import Batch, Layout, ShardReader, Write, column_taken
from textblend.limits import MAX_TEXT_CHARACTERS
from textblend.runtime.container import Float32
from textblend.tasks.score import as_numbers

_BATCH_BYTES = 1 << 21  # in smaller batches, parsing keeps the model's tables out of the cache
# Joined files leave byte-order marks, and rows copied from an array leave commas.
_AROUND_LINE = "\ufeff, \t\r\n"
_ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*(?:\{|\Z)")
_LENIENT = json.JSONDecoder(parse_constant=lambda _: None, strict=False)  # NaN is a missing value


class JsonLinesReader(ShardReader):
    unit = "line"

    def __init__(self, source: Location, layout: Layout) -> None:
        super().__init__(source, layout)
        suffix = Path(source.parts[-1]).suffix.lower()
        self._compression = suffix if suffix in COMPRESSIONS else None
        self._size = info.size if (info := source.info()) else 0
        self._file = self.enter_context(buffered(source))

    @property
    def share_read(self) -> float:
        return min(self._file.tell() / max(self._size, 1), 1)

    def batches(self, *, only_texts: bool = False) -> Iterator[Batch]:
        """A batch's rows are lines, with their line ends. A blank line is not a row."""
        first = 1
        for lines in self._blocks():
            positions: Sequence[int] = range(first, first + len(lines))
            is_start, first = first == 1, first + len(lines)
            if len(lines[-1]) > MAX_TEXT_CHARACTERS:  # only the last can be so long
                raise DataError(
                    f"{self.source}, line {first - 1:,}: the row is longer than the limit of "
                    f"{MAX_TEXT_CHARACTERS:,} bytes."
                )
            if is_start or any(map(bytes.isspace, lines)):
                are_rows = [bool(line.removeprefix(codecs.BOM_UTF8).strip()) for line in lines]
                lines, positions = (
                    list(compress(lines, are_rows)),
                    list(compress(positions, are_rows)),
                )
            if lines:
                yield Batch(lines, positions)

    def _blocks(self) -> Iterator[list[bytes]]:
        stream, errors = self._file, tuple[type[Exception], ...]()
        if self._compression:
            stream = self.enter_context(open_compressed(stream, self._compression, "rb"))
            errors = corruption_errors(self._compression)
        try:
            while lines := io.BytesIO(stream.read(_BATCH_BYTES)).readlines():
                if not lines[-1].endswith(b"\n"):
                    lines[-1] += stream.readline(MAX_TEXT_CHARACTERS)
                yield lines
        except errors as error:
            reason = str(error).rstrip(".")
            raise DataError(f"{self.source} is damaged or cut short: {reason}.") from None

    def records(self, batch: Batch) -> list[dict[str, Any]]:
        records = map(self._record, batch.rows, batch.positions)
        return [record for record in records if record]

    def texts(self, batch: Batch) -> list[str] | TextBatch:
        columns = self.layout.text_columns
        if len(columns) == 1:
            if usual := json_batch(batch.rows, tuple(columns[0].split("."))):
                self.has_text_column = True
                return usual
            decode, text_of = _text_decoder(columns[0])
            # Some line is unusual. Still, no loop runs in Python, and msgspec skips other values.
            with suppress(ValueError, RecursionError):
                texts = list(map(text_of, map(decode, batch.rows)))
                self.has_text_column = True
                if any(map(str.isspace, texts)):
                    return [text if text.strip() else "" for text in texts]
                return texts
        return list(map(self._text, batch.rows, batch.positions))

    def _text(self, line: bytes, position: int) -> str:
        record, columns = self._record(line, position), self.layout.text_columns
        text = self.joined([value_at(record, column) for column in columns], position)
        if text or any(record.get(column, 0) in (None, "") for column in columns):
            self.has_text_column = True
        return text

    def _record(self, line: bytes, position: int) -> dict[str, Any]:
        """The line's object. It is empty for an invalid line that is to be skipped."""
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(line, type=dict)
        try:
            if isinstance(record := _LENIENT.decode(line.decode().strip(_AROUND_LINE)), dict):
                return record
            problem = "not a JSON object"
        except UnicodeError:
            problem = "not UTF-8"
        except json.JSONDecodeError:
            problem = "not a JSON object" if line.endswith(b"\n") else "cut short, or not JSON"
        except (ValueError, RecursionError):
            problem = "nested too deeply, or holds too long a number"
        if position == 1 and _ARRAY_START.match(line):
            raise DataError(
                f"{self.source} is a JSON array, not JSON Lines. Save it with one object on each "
                "line, or use predict to mark its rows."
            )
        if self.layout.skip_invalid:
            return {}
        raise DataError(
            f"{self.source}, line {position:,}: the row is {problem}. "
            "To reject such rows and go on, pass --skip-invalid."
        )

    @contextmanager
    def writer(self, stream: IO[bytes]) -> Iterator[Write]:
        def write(batch: Batch, is_wanted: Mask, scores: Float32) -> None:
            lines = compress(batch.rows, marks := is_wanted.tolist())
            if self.layout.score_column is None:
                stream.write(b"".join(lines))
            else:
                places = compress(batch.positions, marks)
                numbers = as_numbers(scores[is_wanted])
                stream.write(b"".join(map(self._with_score, lines, places, numbers)))

        with ExitStack() as stack:
            if self._compression:
                stream = stack.enter_context(open_compressed(stream, self._compression, "wb"))
            yield write

    def _with_score(self, line: bytes, position: int, score: float) -> bytes:
        """The line with one more field. A row with no score stays as it is."""
        if not math.isfinite(score):
            return line
        key = msgspec.json.encode(name := self.layout.score_column)
        if (key in line or not key.isascii()) and name in self._record(line, position):
            raise column_taken(self.source, self.layout)
        end = line.rindex(b"}")
        return b"%b, %b: %r%b" % (line[:end], key, score, line[end:])


@lru_cache(maxsize=8)
def _text_decoder(path: str) -> tuple[Callable[[bytes], Any], Callable[[Any], str]]:
    """Functions that parse a line with a string at `path`, and take that string from the result."""
    kind: Any = str
    keys = path.split(".")
    for key in reversed(keys):
        kind = msgspec.defstruct("Row", [("value", kind)], rename={"value": key}, gc=False)
    return msgspec.json.Decoder(kind).decode, attrgetter(".".join(["value"] * len(keys)))
