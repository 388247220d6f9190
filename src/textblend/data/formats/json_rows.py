"""JSON Lines, and JSON documents that hold rows."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from textblend.data.formats.batches import Scan, json_scan
from textblend.data.formats.files import InputFile, too_long
from textblend.data.formats.table import (
    Guide,
    Row,
    Table,
    field_names,
    table_of_objects,
    with_batches,
)
from textblend.data.names import listed
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

_NOT_OBJECT = "not a JSON object"
_TOO_DEEP = "a value that is nested too deeply"
_LONG_NUMBER = "a number with too many digits"
_EXAMPLE = '{"text": "Where is my parcel?", "label": "delivery"}'
# Joined files leave byte-order marks, and rows copied from an array leave commas.
_AROUND_LINE = "\ufeff, \t\r\n"
_SPACE = re.compile(r"\s*")


def read_json_lines(file: InputFile, guide: Guide) -> Table:
    first = next((line.strip() for line in file.head if not line.isspace()), "")
    if first == "{" or first.startswith("["):
        return _read_document(file, guide)
    table: Table | None = None

    def find_scan() -> Scan | None:
        return json_scan(table.batch_keys) if table and table.batch_keys else None

    rows = with_batches(_line_rows(file.lines(), _decoder(guide)), file, find_scan)
    table = _table(rows, file, guide, unit="line")
    return table


def _line_rows(lines: Iterable[str], decoder: json.JSONDecoder) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        value, problem = None, _NOT_OBJECT
        try:
            value = decoder.decode(line.strip(_AROUND_LINE))
        except json.JSONDecodeError:
            pass
        except (ValueError, RecursionError) as error:
            problem = _exceeded_limit(error)
        yield (number, value, None) if isinstance(value, dict) else (number, {}, problem)


def _exceeded_limit(error: Exception) -> str:
    """Which of Python's limits stopped it from reading valid JSON."""
    return _TOO_DEEP if isinstance(error, RecursionError) else _LONG_NUMBER


def read_json(file: InputFile, guide: Guide) -> Table:
    lines = [line.strip(_AROUND_LINE) for line in file.head if not line.isspace()]
    are_objects = [line.startswith("{") and line.endswith("}") for line in lines]
    if any(are_objects[:1]) and (len(lines) > 1 or file.is_live):
        return read_json_lines(file, guide)
    return _read_document(file, guide)


def _decoder(guide: Guide) -> json.JSONDecoder:
    """Numbers are kept as the strings in the file, unless they will be written out again.

    NaN, which pandas and Python's own json module write, is a missing value.
    """
    number = None if guide.keep_columns else str
    return json.JSONDecoder(
        parse_int=number, parse_float=number, parse_constant=lambda _: None, strict=False
    )


def _table(rows: Iterator[Row], file: InputFile, guide: Guide, unit: str) -> Table:
    table = table_of_objects(rows, unit, guide.has_all if file.is_live else None)
    if table.names:
        return table
    if table.failures:
        raise table.failures[0]
    if (first := next(table.rows, None)) is None:
        return table
    position, _, problem = first
    if problem in (_TOO_DEEP, _LONG_NUMBER):
        raise DataError(f"{file.name}, {unit} {position}: cannot read {problem}.")
    raise DataError(
        f"{file.name} is not JSON Lines or an array of objects. "
        f"Each row must be an object, such as {_EXAMPLE}."
    )


def _read_document(file: InputFile, guide: Guide) -> Table:
    stream = _ValueStream(file, _decoder(guide))
    notes: list[str] = []
    values: Iterable[Any]
    if stream.take("["):
        values = stream.items()
    else:
        values = stream.values()
        first = list(islice(values, 1))
        if first and isinstance(first[0], dict) and stream.is_at_end():
            first = _unwrap(first[0], guide, file.name, notes)
        values = chain(first, values)

    def rows() -> Iterator[Row]:
        for number, value in enumerate(values, 1):
            if isinstance(value, str) and not guide.labelled:
                value = {"text": value}
            elif isinstance(value, list) and list(map(type, value)) == [str, dict]:
                value = value[1] | {"text": value[0]}  # spaCy's [text, {"cats": ...}]
            yield (number, value, None) if isinstance(value, dict) else (number, {}, _NOT_OBJECT)

    table = _table(rows(), file, guide, unit="item")
    table.notes = notes
    return table


def _unwrap(document: dict[str, Any], guide: Guide, where: str, notes: list[str]) -> list[Any]:
    """The rows of a file that is one object: under one of its keys, or in a layout of pandas."""
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    objects = {key: value for key, value in document.items() if isinstance(value, dict)}
    scalars = [key for key in document if key not in lists and key not in objects]
    row_lists = {key: items for key, items in lists.items() if _are_rows(items)}
    nested = field_names(
        {key: inner for key, inner in objects.items() if not any(map(_are_rows, inner.values()))}
    )
    has_text = bool(scalars) and guide.has_text([*scalars, *nested])
    is_task = "annotations" in lists and "data" in objects  # one task of Label Studio
    if not (lists or objects) or (has_text and not row_lists) or is_task:
        return [document]
    deeper = {f"{key}.{name}": v for key, inner in objects.items() for name, v in inner.items()}
    with_texts = {
        key: items
        for key, items in (row_lists if len(objects) > 1 else row_lists | deeper).items()
        if _are_rows(items) and guide.has_text(list(items[0]))
    }
    row_lists = with_texts or row_lists
    if len(row_lists) > 1:
        raise DataError(
            f"{where} holds several lists of rows: {listed(list(row_lists))}. Save one alone."
        )
    for key, items in row_lists.items():
        notes.append(f"read the rows under {key!r}")
        return items
    if {"columns", "data"} <= lists.keys() and all(isinstance(r, list) for r in lists["data"]):
        return [dict(zip(map(str, lists["columns"]), row, strict=False)) for row in lists["data"]]
    if guide.has_text(list(lists)) and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if len(objects) == len(document):
        index = dict.fromkeys(chain.from_iterable(objects.values()))
        if guide.has_text(list(objects)) or all(map(str.isdigit, index)):
            return [{name: cells.get(at) for name, cells in objects.items()} for at in index]
        return list(objects.values())
    raise DataError(
        f"{where} is one JSON object, with the keys {listed(list(document))}. "
        f"Save it as an array of rows, such as [{_EXAMPLE}]."
    )


def _are_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


class _ValueStream:
    """Feeds the json module one value at a time, so that a large array is never held whole.

    The streaming parsers built on YAJL, such as ijson, refuse NaN, and msgspec does not stream.
    """

    def __init__(self, file: InputFile, decoder: json.JSONDecoder) -> None:
        self._pieces = file.pieces()
        self._name = file.name
        self._decode = decoder.raw_decode
        self._buffer = ""
        self._at = 0
        self._n_lines_dropped = 0
        self._failure: DataError | None = None  # held back until the text before it is used up

    def take(self, mark: str) -> bool:
        """Consume the next character that is not a space, if it is `mark`."""
        found = self._peek() == mark
        self._at += found
        return found

    def is_at_end(self) -> bool:
        return not self._peek()

    def values(self) -> Iterator[Any]:
        while self._peek():
            yield self._value()

    def items(self) -> Iterator[Any]:
        """The items of an array whose `[` has been taken. Nothing may follow the array."""
        while not self.take("]"):
            yield self._value()
            if not self.take(",") and self._peek() != "]":
                raise self._invalid("expecting ',' or ']'", self._at)
        if self._peek():
            raise self._invalid(f"more follows the array. Rows must be like {_EXAMPLE}", self._at)

    def _peek(self) -> str:
        while True:
            if space := _SPACE.match(self._buffer, self._at):
                self._at = space.end()
            if self._at < len(self._buffer) or not self._extend():
                return self._buffer[self._at : self._at + 1]

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, self._at = self._decode(self._buffer, self._at)
                return value
            except json.JSONDecodeError as error:
                may_be_cut = "Unterminated" in error.msg or error.pos > len(self._buffer) - 16
                if not (may_be_cut and self._extend()):
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from None
            except (ValueError, RecursionError) as error:
                where = self._where(self._at)
                raise DataError(f"{where}: cannot read {_exceeded_limit(error)}.") from None

    def _extend(self) -> bool:
        """Read more text, if there is any. Doubling the buffer keeps retries linear in time."""
        held = len(self._buffer) - self._at
        if held > MAX_TEXT_CHARACTERS:
            advice = " Save rows that are inside one object as an array, or as JSON Lines."
            raise too_long(self._where(self._at), advice)
        more, size = [], 0
        try:
            for piece in self._pieces:
                more.append(piece)
                size += len(piece)
                if size > min(held, MAX_TEXT_CHARACTERS - held):
                    break
        except DataError as error:
            self._failure = error
        if self._failure and not more:
            raise self._failure
        if more:
            self._n_lines_dropped += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = "".join([self._buffer[self._at :], *more]), 0
        return bool(more)

    def _where(self, at: int) -> str:
        line = self._n_lines_dropped + self._buffer.count("\n", 0, at) + 1
        return f"{self._name}, line {line:,}"

    def _invalid(self, reason: str, at: int) -> DataError:
        return DataError(f"{self._where(at)}: not valid JSON ({reason}).")
