"""Detect a file's format, and tidy the table that it is parsed into."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from textblend.data.formats import EXTENSIONS, FORMATS
from textblend.data.formats.batches import TextBatch
from textblend.data.formats.compression import extension
from textblend.data.formats.delimited import SEPARATORS
from textblend.data.formats.files import InputFile, is_folder
from textblend.data.formats.folders import read_folder
from textblend.data.formats.lines import FASTTEXT_LABEL
from textblend.data.formats.table import ObjectTable, Row, Table, n_filled
from textblend.data.names import named
from textblend.data.options import ReadOptions
from textblend.data.schema.contents import Contents
from textblend.data.schema.header import Request
from textblend.data.schema.spellings import spelling_key
from textblend.data.schema.usual_names import usual
from textblend.errors import DataError
from textblend.tasks import SCORE

# With these extensions, the content decides the format.
_GENERIC_EXTENSIONS = (
    *("", ".txt", ".text", ".log", ".tokens"),
    *(".train", ".valid", ".val", ".dev", ".test"),
)
_JSON_KEY = re.compile(r'"([\w -]{1,40})"\s*:')
# Up to three words, with no leading space. In prose, a space would follow the comma.
_COLUMN_NAME = re.compile(r"([\w.:()#-]+( [\w.:()#-]+){0,2})?")
_FASTTEXT_START = re.compile(r"__label__[^\s,;]+[ \t]")  # pandas users save such lines as .csv
_TOTAL = re.compile(r"\s*(grand |sub-?)?(totals?|sum):?\s*", re.IGNORECASE)


def open_table(file: InputFile, request: Request) -> tuple[str, Table]:
    """The name of the file's format, and its table."""
    if is_folder(file.path):
        return "folder", read_folder(file, request)
    format = _choose_format(file, request)
    table = FORMATS[format].read(file, request)
    if format == "lines" and request.options.format is None:
        table.notes += _notes_on_columns_in_lines(file.head, request)
    return format, tidied(table, request)


def may_be_plain_lines(file: InputFile, request: Request) -> bool:
    """Whether a file is tried as a table only because labels are wanted from it."""
    if not request.labelled or request.options.label_columns or is_folder(file.path):
        return False
    return _choose_format(file, replace(request, labelled=False)) == "lines"


def tidied(table: Table, request: Request) -> Table:
    """Mark the rows that are not data, and replace class ids by their names."""
    if table.has_header and request.labelled:
        table.rows = _marking_repeated_headers(table.rows, table.names)
    if table.is_spreadsheet and not table.is_live:
        table.rows = _marking_totals(table.rows)
    return _WithClassNames(table, request) if table.class_names and request.labelled else table


def _choose_format(file: InputFile, request: Request) -> str:
    names = ", ".join(FORMATS)
    if (format := request.options.format) is not None:
        if format.lower() not in FORMATS:
            raise DataError(f"Unknown --format {format!r}. Choose from {names}.")
        return format.lower()
    suffix = extension(file.path)
    if suffix in (".csv", ".tsv") and _FASTTEXT_START.match("".join(file.head[:1])):
        return "fasttext"
    if suffix in EXTENSIONS:
        return EXTENSIONS[suffix]
    if suffix not in _GENERIC_EXTENSIONS:
        raise DataError(
            f"{file.name}: {suffix} is not a known kind of data file. Save it as .csv, .jsonl, "
            f".parquet, .xlsx or .txt, or say what it holds with --format ({names})."
        )
    return _format_by_content(file.head, request)


def _format_by_content(head: list[str], request: Request) -> str:
    if _is_fasttext(head):
        return "fasttext"
    text = "".join(head)
    if text.partition("\n")[0].strip() in ("[", "{"):  # on a pipe, no more may have arrived
        return "json"
    is_json = "".join(text[:200].split()).startswith(('{"', "[{"))
    if not request.labelled and (request.any_sole_column or not request.options.text_columns):
        columns = _JSON_KEY.findall(text) if is_json else _column_names(head)
        if request.options.no_header or not request.has_text(columns):
            return "lines"
    return "json" if is_json else "csv"


def _is_fasttext(head: list[str]) -> bool:
    lines = [line for line in head if not line.isspace()]
    labelled = [bool(FASTTEXT_LABEL.search(line)) for line in lines]
    # The first line may lack a label, as long as it is not a header.
    return any(labelled) and (
        labelled[0] or (sum(labelled) > len(lines) / 2 and not re.search(r"[,;\t|]\S", lines[0]))
    )


def _column_names(head: list[str]) -> list[str]:
    """The cells of the first line, if it can only be the header of several columns."""
    for separator in SEPARATORS if head else "":
        names = [cell.strip('"') for cell in head[0].rstrip("\r\n").split(separator)]
        has_rows = not head[1:] or 2 * sum(separator in line for line in head[1:]) >= len(head[1:])
        if len(names) > 1 and has_rows and all(map(_COLUMN_NAME.fullmatch, names)):
            return names
    return []


def _notes_on_columns_in_lines(head: list[str], request: Request) -> Iterator[str]:
    """Warn if a file that was taken for plain lines looks as if it might have columns."""
    if head:
        is_json = head[0].startswith(('{"', '[{"'))
        has_tabs = all("\t" in line.strip() for line in head)
        has_header = request.has_text(re.split("[,;\t]", head[0]))
        if is_json or has_tabs or has_header or request.options.no_header:
            format = "json" if is_json else "csv"
            yield f"each line is taken as a text. For columns, pass --format {format}"


def _marking_repeated_headers(rows: Iterator[Row], names: list[str]) -> Iterator[Row]:
    """The header comes again wherever files were joined end to end."""
    for row in rows:
        position, cells, problem = row
        if problem is None and cells[-1].strip() == names[-1]:  # a cheap test before the full one
            is_header = [cell.lstrip("\ufeff").strip().strip('"') for cell in cells] == names
            yield position, cells, "a repeat of the header" if is_header else None
        else:
            yield row


def _marking_totals(rows: Iterator[Row]) -> Iterator[Row]:
    """Mark a last row such as `Total,,120`, which only adds up the others."""
    held: list[Row] = []  # a row that looks like totals, and any empty rows after it
    for row in rows:
        if type(row[1]) is TextBatch:  # it never has the last row
            yield from [*held, row]
            held = []
            continue
        if held:
            if not n_filled(row[1]):
                held.append(row)
                continue
            yield from held
            held = []
        first = row[1][0] or next(filter(None, row[1]), "")
        if len(first) < 16 and _TOTAL.fullmatch(first) and _has_only_numbers_after(row[1], first):
            held = [row]
        else:
            yield row
    if held:
        yield (*held[0][:2], "a totals row")
        yield from held[1:]


def _has_only_numbers_after(cells: list[str], caption: str) -> bool:
    after = cells[cells.index(caption) + 1 :]
    contents = Contents(after)
    return bool(after) and len(contents.numbers) == len(contents.values)


class _WithClassNames(ObjectTable):
    """A table in which Hugging Face's class ids are replaced by the names of the classes.

    Its rows are those of the wrapped table, and are reached through `select` and `peek`.
    """

    def __init__(self, table: Table, request: Request) -> None:
        self._table = table
        self._classes = {
            column: names if _wants_names(column, names, request.options) else range(len(names))
            for column, names in table.class_names.items()
        }
        super().__init__(
            names=table.names,
            rows=iter(()),
            unit=table.unit,
            failures=table.failures,
            class_names=table.class_names,
            may_nest=table.may_nest,
        )

    def select(self, names: Sequence[str], keep_all: bool) -> tuple[list[Any], Iterator[Row]]:
        keys, rows = self._table.select(names, keep_all)
        return keys, self._with_names(rows)

    def peek(self, is_enough: Callable[[Row], bool] | None = None) -> list[Row]:
        return list(self._with_names(iter(self._table.peek(is_enough))))

    def _with_names(self, rows: Iterator[Row]) -> Iterator[Row]:
        for position, cells, problem in rows:
            names = {
                column: _class_of(cells[column], classes)
                for column, classes in self._classes.items()
                if column in cells
            }
            yield position, cells | names, problem


def _wants_names(column: str, names: list[str], options: ReadOptions) -> bool:
    """False where the ids themselves are meant: as a score, a 0/1 flag, or a model's labels."""
    if options.task == SCORE.name or options.soft or len(options.label_columns) > 1:
        return False
    known = set(map(spelling_key, options.known_labels))
    if not known or not known.isdisjoint(map(spelling_key, names)):
        return True
    is_label = usual("label", [column]) or named(column, options.label_columns)
    is_flag = len(names) == 2 and (spelling_key(column) in known or not is_label)
    return not is_flag and known.isdisjoint(map(str, range(len(names))))


def _class_of(cell: Any, classes: Sequence[object]) -> Any:
    """The id -1 means no label, as in a test split whose labels are withheld."""
    if isinstance(cell, list):
        items = [item for one in cell if (item := _class_of(one, classes)) is not None]
        return items if items or not cell else None
    if type(cell) is not int or cell >= len(classes):
        return cell
    return classes[cell] if cell >= 0 else None
