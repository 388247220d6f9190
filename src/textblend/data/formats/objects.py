"""JSON Lines, and JSON documents that hold rows."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import msgspec

from textblend.data.formats.source import Source, too_long
from textblend.data.formats.table import (
    SAMPLE_ROWS,
    ObjectTable,
    Row,
    Run,
    Table,
    resumed,
    up_to_failure,
)
from textblend.data.schema.names import Wanted, fold, listed
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

_NOT_OBJECT = "not a JSON object"
_TOO_DEEP = "a value that is nested too deeply"
_LONG_NUMBER = "a number with too many digits"
_EXAMPLE = '{"text": "Where is my parcel?", "label": "delivery"}'
# Joined files leave byte-order marks, and rows copied from an array leave commas.
_AROUND_LINE = "\ufeff, \t\r\n"
_SPACE = re.compile(r"\s*")
_MAX_HEAD_CHARACTERS = 10_000_000


def read_json_lines(source: Source, wanted: Wanted) -> Table:
    first = next((line.strip() for line in source.head if not line.isspace()), "")
    if first == "{" or first.startswith("["):
        return _read_document(source, wanted)
    decoder = _decoder(wanted)
    if source.is_live:
        return _table(_line_rows(source.lines(), 1, decoder), source, wanted, unit="line")
    table: Table | None = None

    def rows() -> Iterator[Row]:
        start = 1
        for lines in source.blocks():
            if table and table.run_column and (run := _as_run(lines, table.run_column)):
                yield start, run, None
            else:
                yield from _line_rows(lines, start, decoder)
            start += len(lines)

    table = _table(rows(), source, wanted, unit="line")
    return table


def _line_rows(lines: Iterable[str], start: int, decoder: json.JSONDecoder) -> Iterator[Row]:
    for number, line in enumerate(lines, start):
        if not line or line.isspace():
            continue
        value, problem = None, _NOT_OBJECT
        try:
            value = decoder.decode(line.strip(_AROUND_LINE))
        except json.JSONDecodeError:
            pass
        except (ValueError, RecursionError) as error:
            problem = _past_limit(error)
        yield (number, value, None) if isinstance(value, dict) else (number, {}, problem)


def _past_limit(error: Exception) -> str:
    """Why Python cannot read JSON that is valid."""
    return _TOO_DEEP if isinstance(error, RecursionError) else _LONG_NUMBER


def _as_run(lines: list[str], key: str) -> Run | None:
    """The texts, if each line is a strict JSON object with a string at `key`.

    No loop runs in Python, and the other values are passed over without being built.
    """
    try:
        return Run(map(attrgetter("text"), map(_text_decoder(key), lines)))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


@lru_cache(maxsize=8)
def _text_decoder(key: str) -> Callable[[str], Any]:
    row = msgspec.defstruct("Row", [("text", str)], rename={"text": key}, gc=False)
    return msgspec.json.Decoder(row).decode


def read_json(source: Source, wanted: Wanted) -> Table:
    lines = [line.strip(_AROUND_LINE) for line in source.head if not line.isspace()]
    are_objects = [line.startswith("{") and line.endswith("}") for line in lines]
    if any(are_objects[:1]) and (len(lines) > 1 or source.is_live):
        return read_json_lines(source, wanted)
    return _read_document(source, wanted)


def _decoder(wanted: Wanted) -> json.JSONDecoder:
    """Numbers stay as typed, unless they are to be written out again. NaN is a missing value."""
    number = None if wanted.keep_columns else str
    return json.JSONDecoder(
        parse_int=number, parse_float=number, parse_constant=lambda _: None, strict=False
    )


def _table(rows: Iterator[Row], source: Source, wanted: Wanted, unit: str) -> Table:
    """The columns are the keys of the first rows."""
    head: list[Row] = []
    keys: dict[str, None] = {}
    failures: list[DataError] = []
    size = 0
    for row in islice(up_to_failure(rows, failures), SAMPLE_ROWS):
        head.append(row)
        if not row[1].keys() <= keys.keys():
            known = set(map(fold, keys))
            keys.update((key, None) for key in row[1] if fold(key) not in known)
        size += sum(len(cell) for cell in row[1].values() if isinstance(cell, str))
        if size > _MAX_HEAD_CHARACTERS or (source.is_live and wanted.is_found(list(keys))):
            break
    if failures and not keys:
        raise failures[0]
    if head and not keys:
        position, _, problem = head[0]
        if problem in (_TOO_DEEP, _LONG_NUMBER):
            raise DataError(f"{source.name}, {unit} {position}: cannot read {problem}.")
        raise DataError(
            f"{source.name} is not JSON Lines or an array of objects. "
            f"Each row must be an object, such as {_EXAMPLE}."
        )
    rows = resumed(head, failures, rows)
    return ObjectTable(names=list(keys), rows=rows, unit=unit, failures=failures)


def _read_document(source: Source, wanted: Wanted) -> Table:
    scanner = _Scanner(source, _decoder(wanted))
    notes: list[str] = []
    values: Iterable[Any]
    if scanner.take("["):
        values = scanner.items()
    else:
        values = scanner.values()
        first = list(islice(values, 2))
        if len(first) == 1 and isinstance(first[0], dict):
            first = _unwrap(first[0], wanted, source.name, notes)
        values = chain(first, values)

    def rows() -> Iterator[Row]:
        for number, value in enumerate(values, 1):
            if isinstance(value, str) and not wanted.labelled:
                value = {"text": value}
            yield (number, value, None) if isinstance(value, dict) else (number, {}, _NOT_OBJECT)

    table = _table(rows(), source, wanted, unit="item")
    table.notes = notes
    return table


def _unwrap(document: dict[str, Any], wanted: Wanted, where: str, notes: list[str]) -> list[Any]:
    """The rows in a lone object: under one of its keys, or in a layout that pandas writes."""
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    objects = {key: value for key, value in document.items() if isinstance(value, dict)}
    singles = [key for key in document if key not in lists and key not in objects]
    arrays = [key for key, items in lists.items() if items and isinstance(items[0], dict)]
    if not (lists or objects) or (wanted.has_text(singles) and not arrays):
        return [document]
    if len(arrays) > 1:
        raise DataError(f"{where} holds several lists of rows: {listed(arrays)}. Save one alone.")
    if arrays:
        notes.append(f"read the rows under {arrays[0]!r}")
        return lists[arrays[0]]
    if {"columns", "data"} <= lists.keys() and all(isinstance(r, list) for r in lists["data"]):
        return [dict(zip(map(str, lists["columns"]), row, strict=False)) for row in lists["data"]]
    if wanted.has_text(list(lists)) and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if len(objects) == len(document):
        index = dict.fromkeys(chain.from_iterable(objects.values()))
        if wanted.has_text(list(objects)) or all(map(str.isdigit, index)):
            return [{name: cells.get(at) for name, cells in objects.items()} for at in index]
        return list(objects.values())
    raise DataError(
        f"{where} is one JSON object, with the keys {listed(list(document))}. "
        f"Save it as an array of rows, such as [{_EXAMPLE}]."
    )


class _Scanner:
    """Gives the json module one value at a time, so that an array is never held whole."""

    def __init__(self, source: Source, decoder: json.JSONDecoder) -> None:
        self._pieces = source.pieces()
        self._name = source.name
        self._decode = decoder.raw_decode
        self._buffer = ""
        self._at = 0
        self._n_lines_dropped = 0

    def take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def values(self) -> Iterator[Any]:
        while self._peek():
            yield self._value()

    def items(self) -> Iterator[Any]:
        """The rest of an array that has been opened, which must end the file."""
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
                raise DataError(f"{where}: cannot read {_past_limit(error)}.") from None

    def _extend(self) -> bool:
        """Double what is left to parse, so that a long value is not parsed many times over."""
        held = len(self._buffer) - self._at
        if held > MAX_TEXT_CHARACTERS:
            advice = " Save rows that are inside one object as an array, or as JSON Lines."
            raise too_long(self._where(self._at), advice)
        more, size = [], 0
        for piece in self._pieces:
            more.append(piece)
            size += len(piece)
            if size > min(held, MAX_TEXT_CHARACTERS - held):
                break
        if more:
            self._n_lines_dropped += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = "".join([self._buffer[self._at :], *more]), 0
        return bool(more)

    def _where(self, at: int) -> str:
        line = self._n_lines_dropped + self._buffer.count("\n", 0, at) + 1
        return f"{self._name}, line {line:,}"

    def _invalid(self, reason: str, at: int) -> DataError:
        return DataError(f"{self._where(at)}: not valid JSON ({reason}).")
