"""The formats with one row on each line: plain text and JSON Lines."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from textblend.data.columns import Columns, Wanted, fold
from textblend.data.source import Source
from textblend.data.table import Row, Table
from textblend.errors import DataError

MAX_ROWS_TO_FIND_KEYS = 1000
# Numbers stay as they were typed. NaN is how pandas and Python write a missing value.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)

_Record = tuple[int, dict[str, Any] | None]


def read_plain_lines(source: Source, wanted: Wanted) -> Table:
    if wanted.labelled:
        raise DataError(f"Plain lines have no labels. Give {source.name} as CSV or JSON Lines.")
    numbered = enumerate(source.lines(), 1)
    return Table(columns=None, rows=((n, line.rstrip("\r\n"), "", None) for n, line in numbered))


def read_json_lines(source: Source, wanted: Wanted) -> Table:
    records = _records(source)
    head: list[_Record] = []
    keys: dict[str, None] = {}
    for number, record in islice(records, MAX_ROWS_TO_FIND_KEYS):
        head.append((number, record))
        if record and not record.keys() <= keys.keys():
            known = set(map(fold, keys))
            keys.update((key, None) for key in record if fold(key) not in known)
            if wanted.n_found(list(keys)) == len(wanted.roles):
                break
    if not head:
        return Table(columns=None, rows=iter(()))
    if not keys:
        raise _not_json_lines(source)
    columns = wanted.choose(list(keys), source.name)
    return Table(columns=columns, rows=_rows(chain(head, records), columns))


def _not_json_lines(source: Source) -> DataError:
    return DataError(
        f"{source.name} is not JSON Lines. Each line must be one object, such as "
        '{"text": "Where is my parcel?", "label": "delivery"}.'
    )


def _records(source: Source) -> Iterator[_Record]:
    for number, line in enumerate(source.lines(), 1):
        if line.isspace():
            continue
        if number == 1 and line.lstrip().startswith("["):
            raise _not_json_lines(source)  # or an array's last item alone would be read
        try:
            value = _DECODER.decode(line)
        except (ValueError, RecursionError):
            value = None
        yield number, value if isinstance(value, dict) else None


def _rows(records: Iterator[_Record], columns: Columns) -> Iterator[Row]:
    for number, record in records:
        if record is None:
            yield number, "", "", "not a JSON object"
            continue
        text = _cell(record, columns.text)
        label = "" if columns.label is None else _cell(record, columns.label)
        if text is None or label is None:
            yield number, "", "", f"a list or object as the {'text' if text is None else 'label'}"
        else:
            yield number, text, label.strip(), None


def _cell(record: dict[str, Any], key: str) -> str | None:
    """The value as a string: "" if it is missing, None if it is not a single value."""
    if key in record:
        value = record[key]
    else:
        value = next((v for name, v in record.items() if fold(name) == fold(key)), None)
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return json.dumps(value)
    return "" if value is None else None
