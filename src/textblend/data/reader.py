"""Read texts and labels from files or from memory. Every command and function reads through here.

Rows are streamed. Each function returns a `Reading` too, which accounts for every row it skips.
"""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from textblend.data.examples import Example, Examples, Target
from textblend.data.formats.batches import TextBatch
from textblend.data.formats.files import too_long
from textblend.data.formats.table import Table
from textblend.data.names import distinct, fold
from textblend.data.options import ReadOptions
from textblend.data.reading import NO_LABEL, UNLABELLED, Place, Reading
from textblend.data.schema.cells import BadCell, as_number, as_text
from textblend.data.schema.columns import (
    extra_column,
)
from textblend.data.schema.contents import Contents
from textblend.data.schema.header import Request
from textblend.data.schema.number_parsers import TargetParser
from textblend.data.schema.parts import Part, open_parts
from textblend.data.schema.targets import make_parser
from textblend.data.sources import Data, InMemory
from textblend.errors import ConfigError, DataError, NoLabelsError
from textblend.limits import MAX_TEXT_CHARACTERS
from textblend.progress import Reporter
from textblend.tasks import TASKS

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")

# A row's text, or None if it has none, and all its cells by name if they are kept.
TextRow = tuple[str | None, dict[str, Any] | None]


class Record(NamedTuple):
    """A labelled row, where it starts, and its cells in the extra columns."""

    example: Example
    place: Place
    extras: list[Any]


class SourceRow(NamedTuple):
    """A row with all its cells, for writing it out again."""

    place: Place
    text: str  # empty if it has none
    is_labelled: bool  # whether it gave an example
    label_cells: dict[str, Any]
    other_cells: dict[str, Any]


# A row's example, why it cannot be used (None if it can), its part, its position, its cells, and
# the keys of the chosen and the extra columns in those cells. An unusable row has no true target.
_LabelledRow = tuple[Example, str | None, Part, int | str, Any, list[Any]]


# Labelled data


def read_labelled(
    data: Data, options: ReadOptions, source_rows: list[SourceRow] | None = None
) -> tuple[Reading, Examples]:
    """Read every row that has a text and a label. `NoLabelsError` means that there are only texts.

    Labels are strings. The exception is integers and booleans in memory, which give integers unless
    `options` has known labels to match them with. Every row that can be split into its cells is
    appended to `source_rows`, if that is given.
    """
    reading, parser, first, rows = _open_labelled(
        data, options, is_streamed=False, source_rows=source_rows
    )
    texts: list[str] = []
    targets: list[Target] = []
    weights = array("d")
    for text, target, weight in map(itemgetter(0), rows):
        texts.append(text)
        targets.append(target)
        weights.append(weight)
    if not reading.label_names and all(target == () for target in targets):
        raise NoLabelsError(f"{reading.source} has no row with both a text and a label.")
    if not any(weights):
        raise DataError(f"{reading.source}: every weight in {reading.weight_column!r} is 0.")
    examples = Examples(
        texts=texts,
        targets=parser.settle(targets),
        task=reading.task,
        weights=None if reading.weight_column is None else weights.tolist(),
        label_names=reading.label_names,
    )
    were_integers = parser.has_integer_labels or first.has_numbered_labels
    if were_integers and isinstance(data, InMemory) and not options.known_labels:
        labels = examples.labels()
        if all(_INTEGER.fullmatch(str(label)) for label in labels):
            examples = examples.renamed({label: int(label) for label in labels})
    return reading, examples


def validation_rows(
    data: Data, options: ReadOptions, examples: Examples, reporter: Reporter
) -> Examples:
    """Read and report held-out rows, with the task and the labels of the training `examples`."""
    labels = examples.labels()
    known = tuple(dict.fromkeys([*options.known_labels, *map(str, labels)]))
    options = replace(options, task=examples.task, known_labels=known, weight_column=None)
    reading, rows = read_labelled(data, options)
    reading.report(reporter)
    if any(isinstance(label, int) for label in labels):
        return rows.renamed({str(label): label for label in labels})
    return rows


def stream_labelled(data: Data, options: ReadOptions) -> tuple[Reading, Iterator[Example]]:
    """Stream every row that has a text and a label. It is an error if none does.

    A stream cannot revise the rows that it has given. So if no task is given, each target has the
    form that the rows so far suggest, and only the first rows decide which spellings are merged.
    `read_labelled` decides both from all the rows. Labels are always strings.
    """
    reading, _, _, rows = _open_labelled(data, options)
    return reading, map(itemgetter(0), rows)


def stream_records(
    data: Data, options: ReadOptions, extra_columns: Sequence[str] = ()
) -> tuple[Reading, Iterator[Record]]:
    """Like `stream_labelled`, but with each row's place and its cells in `extra_columns`."""
    reading, _, _, rows = _open_labelled(data, options, extra_columns)

    def records() -> Iterator[Record]:
        for example, _, part, position, cells, keys in rows:
            extras = [cells[key] for key in keys[len(keys) - len(extra_columns) :]]
            yield Record(example, Place(part.prefix, part.table.unit, position), extras)

    return reading, records()


def _open_labelled(
    data: Data,
    options: ReadOptions,
    extra_columns: Sequence[str] = (),
    *,
    is_streamed: bool = True,
    source_rows: list[SourceRow] | None = None,
) -> tuple[Reading, TargetParser, Table, Iterator[_LabelledRow]]:
    """The reading, the parser of the label cells, the first table, and the usable rows."""
    reading, parts = open_parts(data, Request(options=options, labelled=True))
    first = next(parts, None)
    if first is None:
        raise DataError(" ".join(reading.notes))
    parser = make_parser(first.sample, first.columns.labels, reading, options, first.name)
    if is_streamed:
        parser.start_stream()

    def usable_rows() -> Iterator[_LabelledRow]:
        n_rows, keep_all = 0, source_rows is not None
        rows = _parsed_rows(chain([first], parts), parser, extra_columns, keep_all)
        for row in _settling_empty_lists(rows, reading, in_order=not is_streamed):
            (text, _, _), problem, part, position, cells, keys = row
            if source_rows is not None and (text or problem == "no text"):
                source_rows.append(_source_row(part, position, cells, keys, text, not problem))
            if problem is None:
                n_rows += 1
                yield row
                continue
            reading.skip(problem, part.prefix, part.table.unit, position)
            if problem in UNLABELLED and not is_streamed:
                reading.unlabelled.append(text)
        if not n_rows:
            reasons = "".join(f" Skipped {phrase}." for phrase in reading.describe_skipped())
            raise (NoLabelsError if reading.n_unlabelled else DataError)(
                f"{reading.source} has no row with both a text and a label.{reasons}"
            )
        parser.finish(n_rows)

    return reading, parser, first.table, usable_rows()


def _parsed_rows(
    parts: Iterator[Part], parser: TargetParser, extra_columns: Sequence[str], keep_all: bool
) -> Iterator[_LabelledRow]:
    """Every row that is not blank."""
    parse = parser.parse
    for part in parts:
        table, sample, columns = part.table, part.sample, part.columns
        has_comma = bool(columns.weight and sample.contents(columns.weight).has_decimal_comma)
        extras = [extra_column(sample, columns, name, part.name) for name in extra_columns]
        keys, rows = sample.select([*columns.names, *extras], keep_all)
        n_texts = len(columns.text)
        text_key = keys[0]
        weight_key = None if columns.weight is None else keys[len(columns.names) - 1]
        label_cells = itemgetter(*keys[n_texts : n_texts + len(columns.labels)])
        for position, cells, problem in rows:
            text, weight = "", 1.0
            target: Target = ""
            try:
                if problem is None or problem in UNLABELLED:
                    cell = cells[text_key]
                    if n_texts > 1 or type(cell) is not str or len(cell) > MAX_TEXT_CHARACTERS:
                        cell = _joined_text(part, position, [cells[key] for key in keys[:n_texts]])
                    if not cell or cell.isspace():
                        if _is_blank(table.cells(cells)):
                            continue
                        raise BadCell("no text")
                    text = cell
                if problem is None:
                    weight = 1.0 if weight_key is None else _weight(cells[weight_key], has_comma)
                    target = parse(label_cells(cells))
            except BadCell as bad:
                problem = str(bad)
            yield (text, target, weight), problem, part, position, cells, keys


def _settling_empty_lists(
    rows: Iterator[_LabelledRow], reading: Reading, *, in_order: bool
) -> Iterator[_LabelledRow]:
    """Hold back the rows with an empty list of labels, until it is clear what that means.

    It means that no label applies if a row makes the task multi, and otherwise that the row has not
    been labelled yet. If the rows must stay `in_order`, the later ones wait as well.
    """
    waiting: list[_LabelledRow] = []
    for row in rows:
        if TASKS[reading.task].is_multi_label:
            yield from chain(waiting, [row], rows)
            return
        if row[0][1] == () or (in_order and waiting):
            waiting.append(row)
        else:
            yield row
    for row in waiting:
        yield (row[0], NO_LABEL, *row[2:]) if row[0][1] == () else row


def _source_row(
    part: Part, position: int | str, cells: Any, keys: list[Any], text: str, is_labelled: bool
) -> SourceRow:
    """`keys` are those of the chosen columns in `cells`."""
    table, columns = part.table, part.columns
    labels = dict(zip(columns.labels, (cells[k] for k in keys[len(columns.text) :]), strict=False))
    used = {*labels, *(columns.text if len(columns.text) == 1 else ())}
    named = (
        cells.items()
        if isinstance(cells, dict)
        else zip(distinct(table.names), cells, strict=False)
    )
    others = {name: cell for name, cell in named if type(name) is str and name not in used}
    place = Place(part.prefix, table.unit, position)
    return SourceRow(place, text, is_labelled, labels, {} if table.roles else others)


def _is_blank(cells: list[Any]) -> bool:
    return not Contents(cells).values and not any(isinstance(c, list | dict) and c for c in cells)


def _weight(cell: Any, has_decimal_comma: bool) -> float:
    if (weight := as_number(cell, "weight", has_decimal_comma)) < 0:
        raise BadCell("a negative weight")
    return weight


# Texts without labels


def read_texts(data: Data, options: ReadOptions) -> tuple[Reading, list[str]]:
    """Read every text. Rows with none are skipped and counted."""
    reading, parts = open_parts(
        data, Request(options=options, labelled=False, any_sole_column=True)
    )
    rows = (row for part in parts for row in _text_rows(part, reading, keep_columns=False))
    return reading, [text for text, _ in each_row(rows) if text]


def stream_source_rows(data: Data, options: ReadOptions) -> tuple[Reading, Iterator[SourceRow]]:
    """Stream the rows that `read_texts` reads, each with its place and its other cells."""
    reading, parts = open_parts(
        data, Request(options=options, labelled=False, any_sole_column=True)
    )

    def rows(part: Part) -> Iterator[SourceRow]:
        keys, table_rows = part.sample.select(part.columns.text, keep_all=True)
        for position, cells, problem in table_rows:
            try:
                text = "" if problem else _joined_text(part, position, [cells[k] for k in keys])
            except BadCell as bad:
                text, problem = "", str(bad)
            if text.strip():
                yield _source_row(part, position, cells, keys, text, False)
            else:
                reading.skip(problem or "no text", part.prefix, part.table.unit, position)

    return reading, chain.from_iterable(map(rows, parts))


def unlabelled_texts(data: Data, options: ReadOptions, reporter: Reporter) -> list[str]:
    """Read and report unlabelled texts that accompany labelled data read with `options`."""
    options = ReadOptions(
        text_columns=options.text_columns, encoding=options.encoding, no_header=options.no_header
    )
    reading, texts = read_texts(data, options)
    reading.report(reporter)
    reporter.info(f"{reading.source}: read {len(texts):,} unlabelled texts.")
    return texts


def corpus_texts(
    data: Data, options: ReadOptions, reporter: Reporter, *, is_main: bool = True
) -> list[str]:
    """Read and report a language model's corpus, which must not be empty.

    --text-column describes the main corpus, so any other may be plain lines in spite of it.
    """
    reading, texts = read_texts(data, options)
    if is_main:
        check_text_column(reading, options)
    if not texts:
        raise reading.no_text_error()
    reading.report(reporter)
    return texts


def check_text_column(reading: Reading, options: ReadOptions) -> None:
    """Refuse --text-column for plain lines, where it would be silently ignored."""
    if options.text_columns and reading.format == "lines":
        raise ConfigError(
            f"{reading.source} is read as plain lines, which have no columns. "
            "Drop --text-column, or give another --format."
        )


def stream_texts(
    data: Data, options: ReadOptions, *, keep_columns: bool = False
) -> tuple[Reading, Iterator[TextRow]]:
    """Stream every row, even one with no text, so that results can line up with the input."""
    reading, rows = stream_batches(data, options, keep_columns=keep_columns)
    return reading, each_row(rows)


def stream_batches(
    data: Data,
    options: ReadOptions,
    *,
    keep_columns: bool = False,
    before_wait: Callable[[], None] | None = None,
) -> tuple[Reading, Iterator[TextRow | TextBatch]]:
    """Like `stream_texts`, but faster, as many rows may come together in a `TextBatch`.

    `InputFile` explains `before_wait`.
    """
    request = Request(options=options, labelled=False, keep_columns=keep_columns, every_row=True)
    reading, parts = open_parts(data, request, before_wait)
    return reading, chain.from_iterable(_text_rows(part, reading, keep_columns) for part in parts)


def stream_shard(
    first: str, path: str, options: ReadOptions, *, keep_columns: bool
) -> tuple[Reading, Iterator[TextRow | TextBatch]]:
    """Stream one file of a dataset, using the columns chosen from the dataset's `first` file.

    The rows are those that `stream_batches` gives for it when it reads the whole dataset.
    """
    request = Request(options=options, labelled=False, keep_columns=keep_columns, every_row=True)
    reading, parts = open_parts(list(dict.fromkeys([first, path])), request)
    if path != first:
        next(parts, None)
    reading.notes.clear()
    return reading, chain.from_iterable(
        _text_rows(part._replace(prefix=part.name), reading, keep_columns) for part in parts
    )


def each_row(rows: Iterable[TextRow | TextBatch]) -> Iterator[TextRow]:
    """Take any batches apart into rows."""
    for row in rows:
        if isinstance(row, TextBatch):
            yield from zip(row.texts, repeat(None))
        else:
            yield row


def _text_rows(part: Part, reading: Reading, keep_columns: bool) -> Iterator[TextRow | TextBatch]:
    keys, rows = part.sample.select(part.columns.text, keep_columns)
    key, is_joined = keys[0], len(keys) > 1
    if not (is_joined or keep_columns):
        part.table.batch_keys = part.sample.keys_of(part.columns.text[0])
    # A later file's columns are renamed to the spellings in the first file.
    spellings = {fold(name): name for name in reading.columns}
    own_names = distinct(part.table.names)
    names = [name if name in reading.columns else spellings[fold(name)] for name in own_names]
    renamed = {old: new for old, new in zip(own_names, names, strict=True) if old != new}
    kept: dict[Any, Any] | None = None
    for position, cells, problem in rows:
        if type(cells) is TextBatch:
            yield cells
            continue
        text = cells[key]
        if problem is None:
            try:
                if is_joined or type(text) is not str or len(text) > MAX_TEXT_CHARACTERS:
                    text = _joined_text(part, position, [cells[key] for key in keys])
                if not text or text.isspace():
                    problem = "no text"
            except BadCell as bad:
                problem = str(bad)
        if problem is not None:
            text = None
            reading.skip(problem, part.prefix, part.table.unit, position)
        if keep_columns and isinstance(cells, dict):
            kept = {
                renamed.get(name, name): cell for name, cell in cells.items() if type(name) is str
            }
        elif keep_columns:
            kept = dict(zip(names, cells, strict=True))
        yield text, kept


def _joined_text(part: Part, position: int | str, cells: list[Any]) -> str:
    pieces = [as_text(cell, "text") for cell in cells]
    text = pieces[0] if len(pieces) == 1 else " ".join(filter(str.strip, pieces))
    if len(text) > MAX_TEXT_CHARACTERS:
        raise too_long(f"{part.name}, {part.table.unit} {position}")
    return text
