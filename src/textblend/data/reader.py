"""The one reader behind every command. It streams, and accounts for every row."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from textblend.data.examples import Example, Examples, Target
from textblend.data.formats.source import Source, too_long
from textblend.data.formats.table import Run, Table
from textblend.data.options import ReadOptions
from textblend.data.paths import Paths, expand, inputs, open_table
from textblend.data.reading import Place, Reading
from textblend.data.schema.cells import BadCell, as_number, as_text
from textblend.data.schema.columns import Columns, choose_columns
from textblend.data.schema.contents import Contents
from textblend.data.schema.names import Wanted, distinct, fold, listed, named
from textblend.data.schema.targets import Parser, make_parser
from textblend.data.splits import mixed_splits
from textblend.errors import DataError
from textblend.limits import MAX_TEXT_CHARACTERS

__all__ = [
    "Reading",
    "Record",
    "expand",
    "read_labelled",
    "read_texts",
    "stream_labelled",
    "stream_records",
    "stream_runs",
    "stream_texts",
]

TextRow = tuple[str | None, dict[str, Any] | None]


class Record(NamedTuple):
    """A labelled row, where it starts, and its cells in the extra columns."""

    example: Example
    place: Place
    extras: list[Any]


class _File(NamedTuple):
    table: Table
    columns: Columns
    name: str
    prefix: str  # of row numbers: the name, if there are several files


# An example, its file and position, its cells, and the keys of the extra ones among those.
_Row = tuple[Example, _File, int | str, Any, list[Any]]


def stream_labelled(paths: Paths, options: ReadOptions) -> tuple[Reading, Iterator[Example]]:
    """Open files and give their complete rows. Having none is an error.

    With no task given, a row's target has the form that the rows so far suggest. Spellings merge
    as the first rows suggest. `read_labelled` settles both on all the rows.
    """
    reading, _, rows = _open_labelled(paths, options)
    return reading, map(itemgetter(0), rows)


def stream_records(
    paths: Paths, options: ReadOptions, extra_columns: Sequence[str] = ()
) -> tuple[Reading, Iterator[Record]]:
    """The rows of `stream_labelled`, with more about each. Every file must have `extra_columns`."""
    reading, _, rows = _open_labelled(paths, options, extra_columns)
    return reading, (
        Record(example, Place(file.prefix, file.table.unit, position), [cells[k] for k in keys])
        for example, file, position, cells, keys in rows
    )


def read_labelled(paths: Paths, options: ReadOptions) -> tuple[Reading, Examples]:
    reading, parser, rows = _open_labelled(paths, options, is_streamed=False)
    texts: list[str] = []
    targets: list[Target] = []
    weights = array("d")
    for text, target, weight in map(itemgetter(0), rows):
        texts.append(text)
        targets.append(target)
        weights.append(weight)
    if not any(weights):
        raise DataError(f"{reading.source}: every weight in {reading.weight_column!r} is 0.")
    return reading, Examples(
        texts=texts,
        targets=parser.settle(targets),
        task=reading.task,
        weights=None if reading.weight_column is None else weights.tolist(),
        label_names=reading.label_names,
    )


def stream_texts(
    paths: Paths, options: ReadOptions, *, keep_columns: bool = False
) -> tuple[Reading, Iterator[TextRow]]:
    """Give each row's text, or None if it has none, and its cells if `keep_columns`."""
    reading, rows = stream_runs(paths, options, keep_columns=keep_columns)
    return reading, singly(rows)


def stream_runs(
    paths: Paths,
    options: ReadOptions,
    *,
    keep_columns: bool = False,
    before_wait: Callable[[], None] | None = None,
) -> tuple[Reading, Iterator[TextRow | Run]]:
    """The rows of `stream_texts`, many of them in runs. `Source` explains `before_wait`."""
    wanted = Wanted(options=options, labelled=False, keep_columns=keep_columns, every_row=True)
    reading, files = _open(paths, wanted, before_wait)
    return reading, chain.from_iterable(_texts(file, reading, keep_columns) for file in files)


def singly(rows: Iterable[TextRow | Run]) -> Iterator[TextRow]:
    for row in rows:
        if isinstance(row, Run):
            yield from zip(row, repeat(None))
        else:
            yield row


def read_texts(paths: Paths, options: ReadOptions) -> tuple[Reading, list[str]]:
    """The texts of unlabelled files. Rows with none are skipped and counted."""
    reading, files = _open(paths, Wanted(options=options, labelled=False, any_sole_column=True))
    rows = (row for file in files for row in _texts(file, reading, False))
    return reading, [text for text, _ in singly(rows) if text]


def _open(
    paths: Paths, wanted: Wanted, before_wait: Callable[[], None] | None = None
) -> tuple[Reading, Iterator[_File]]:
    """The first file is opened at once, and each later one when the one before has been read."""
    names = inputs(paths)
    sources = (Source(name, wanted.options.encoding, before_wait) for name in names)
    reading = Reading(source="", is_labelled=wanted.labelled)
    if not wanted.every_row and (splits := mixed_splits(names)):
        both = f"a training split, {splits[0]}, and a held-out one, {splits[1]}"
        if not wanted.options.mix_splits:
            raise DataError(
                f"The data holds both {both}. Mixing them would make every figure too good. Give "
                "one split, by name or pattern. To read them as one on purpose, rename one."
            )
        reading.note(f"The data holds both {both}. To train or evaluate, give one split.")

    def files() -> Iterator[_File]:
        first: Columns | None = None
        for source in sources:
            with source:
                more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
                reading.source = reading.source or source.name + more
                like = first if reading.text_columns else None  # or the first has no columns
                format, table = open_table(source, _like(like, wanted))
                reading.format = format if first is None else reading.format
                if not table.names:
                    reading.note(f"{source.name} is empty.")
                    continue
                try:
                    if first is None:
                        columns = choose_columns(table, wanted, source.name, is_live=source.is_live)
                        first = columns
                        _record(reading, table, columns)
                    else:
                        columns = _later_columns(table, first, wanted, source)
                except DataError as error:  # a bad row can leave too few to tell the columns by
                    raise (table.failures or [error])[0] from None
                known = set(map(fold, reading.columns))
                reading.columns += tuple(n for n in distinct(table.names) if fold(n) not in known)
                _pass_notes(table, reading, source.name)
                yield _File(table, columns, source.name, source.name if more else "")
                _pass_notes(table, reading, source.name)

    rest = files()
    return reading, chain(list(islice(rest, 1)), rest)


def _pass_notes(table: Table, reading: Reading, name: str) -> None:
    while table.notes:
        reading.note(f"{name}: {table.notes.pop(0)}.")


def _record(reading: Reading, table: Table, columns: Columns) -> None:
    if not table.is_fixed:
        reading.text_columns, reading.label_columns = columns.text, columns.labels
        reading.weight_column, reading.by_content = columns.weight, columns.by_content


def _like(first: Columns | None, wanted: Wanted) -> Wanted:
    """Ask a later file for the first one's columns."""
    if first is None:
        return wanted
    options = replace(wanted.options, text_columns=first.text, label_columns=first.labels)
    return replace(wanted, options=options)


def _later_columns(table: Table, first: Columns, wanted: Wanted, source: Source) -> Columns:
    like_first = _like(first, wanted)
    if table.is_fixed and len(first.labels) > 1:
        raise DataError(f"{source.name} does not have the columns {listed(first.labels)}.")
    # One usual name may stand in for another.
    is_renamed = not like_first.is_found(table.names) and wanted.is_found(table.names)
    if table.is_fixed or not is_renamed or not wanted.is_found(first.names):
        return choose_columns(table, like_first, source.name, is_live=source.is_live)
    columns = choose_columns(table, wanted, source.name, is_live=source.is_live)
    if len(columns.labels) != len(first.labels):
        raise DataError(f"{source.name} does not have the columns {listed(first.labels)}.")
    table.notes.append(f"took the columns {listed(columns.names)}")
    return columns


def _joined(file: _File, position: int | str, cells: list[Any]) -> str:
    parts = [as_text(cell, "text") for cell in cells]
    text = parts[0] if len(parts) == 1 else " ".join(filter(str.strip, parts))
    if len(text) > MAX_TEXT_CHARACTERS:
        raise too_long(f"{file.name}, {file.table.unit} {position}")
    return text


def _texts(file: _File, reading: Reading, keep: bool) -> Iterator[TextRow | Run]:
    keys, rows = file.table.select(file.columns.text, keep)
    key, is_joined = keys[0], len(keys) > 1
    if not (is_joined or keep):
        file.table.run_column = file.columns.text[0]
    # A later file's columns go by the first one's spellings.
    spelt = {fold(name): name for name in reading.columns}
    own = distinct(file.table.names)
    names = [name if name in reading.columns else spelt[fold(name)] for name in own]
    renamed = {old: new for old, new in zip(own, names, strict=True) if old != new}
    kept: dict[Any, Any] | None = None
    for position, cells, problem in rows:
        if type(cells) is Run:
            if all(cells) and not any(map(str.isspace, cells)):
                yield cells
            else:
                yield from _with_gaps(cells, int(position), file, reading)
            continue
        text = cells[key]
        if problem is None:
            try:
                if is_joined or type(text) is not str or len(text) > MAX_TEXT_CHARACTERS:
                    text = _joined(file, position, [cells[key] for key in keys])
                if not text or text.isspace():
                    problem = "no text"
            except BadCell as bad:
                problem = str(bad)
        if problem is not None:
            text = None
            reading.skip(problem, file.prefix, file.table.unit, position)
        if keep and isinstance(cells, dict):
            kept = {renamed.get(name, name): cell for name, cell in cells.items()}
        elif keep:
            kept = dict(zip(names, cells, strict=True))
        yield text, kept


def _with_gaps(run: Run, start: int, file: _File, reading: Reading) -> Iterator[TextRow]:
    for position, text in enumerate(run, start):
        if is_empty := not text or text.isspace():
            reading.skip("no text", file.prefix, file.table.unit, position)
        yield None if is_empty else text, None


def _open_labelled(
    paths: Paths, options: ReadOptions, extra_columns: Sequence[str] = (), is_streamed: bool = True
) -> tuple[Reading, Parser, Iterator[_Row]]:
    reading, files = _open(paths, Wanted(options=options, labelled=True))
    first = next(files, None)
    if first is None:
        raise DataError(" ".join(reading.notes))
    label_contents = {name: first.table.sample[name] for name in first.columns.labels}
    parser = make_parser(label_contents, reading, options, first.name)
    if is_streamed:
        parser.start_stream()
    return reading, parser, _examples(chain([first], files), reading, parser, extra_columns)


def _extra_column(file: _File, name: str) -> str:
    found = [] if file.table.is_fixed else named(name, file.table.names)
    if not found:
        columns = "" if file.table.is_fixed else f" Its columns are: {listed(file.table.names)}."
        raise DataError(f"{file.name} has no column named {listed([name])}.{columns}")
    if len(found) > 1:
        raise DataError(f"{file.name} has several columns named {listed([name])}. Rename one.")
    if found[0] in file.columns.names:
        role = "text" if found[0] in file.columns.text else "label"
        raise DataError(
            f"{file.name}: column {listed(found)} was taken for the {role}, and cannot have both "
            f"uses. Choose another with --{role}-column."
        )
    return found[0]


def _examples(
    files: Iterator[_File], reading: Reading, parser: Parser, extra_columns: Sequence[str]
) -> Iterator[_Row]:
    n_rows, parse = 0, parser.parse
    for file in files:
        table, columns = file.table, file.columns
        decimal_comma = bool(columns.weight and table.sample[columns.weight].has_decimal_comma)
        extras = [_extra_column(file, name) for name in extra_columns]
        keys, rows = table.select([*columns.names, *extras], False)
        keys, extra_keys = keys[: len(columns.names)], keys[len(columns.names) :]
        n_texts = len(columns.text)
        text_key, weight_key = keys[0], None if columns.weight is None else keys[-1]
        label_cells = itemgetter(*keys[n_texts : n_texts + len(columns.labels)])
        for position, cells, problem in rows:
            if problem is None:
                text = cells[text_key]
                try:
                    if n_texts > 1 or type(text) is not str or len(text) > MAX_TEXT_CHARACTERS:
                        text = _joined(file, position, [cells[key] for key in keys[:n_texts]])
                    if not text or text.isspace():
                        if not _is_filled(table.cells(cells)):
                            continue
                        raise BadCell("no text")
                    weight = (
                        1.0 if weight_key is None else _weight(cells[weight_key], decimal_comma)
                    )
                    target = parse(label_cells(cells))
                except BadCell as bad:
                    problem = str(bad)
                else:
                    n_rows += 1
                    yield (text, target, weight), file, position, cells, extra_keys
                    continue
            reading.skip(problem, file.prefix, table.unit, position)
    if not n_rows:
        reasons = "".join(f" Skipped {phrase}." for phrase in reading.describe_skipped())
        raise DataError(f"{reading.source} has no row with both a text and a label.{reasons}")
    parser.finish(n_rows)


def _is_filled(cells: list[Any]) -> bool:
    return bool(Contents(cells).values) or any(isinstance(c, list | dict) and c for c in cells)


def _weight(cell: Any, decimal_comma: bool) -> float:
    if (weight := as_number(cell, "weight", decimal_comma)) < 0:
        raise BadCell("a negative weight")
    return weight
