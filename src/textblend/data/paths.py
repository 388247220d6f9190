"""Which files the paths stand for, and the format of each.

A format is a function from a `Source` and what is `Wanted` to a `Table`. To add one, list it in
`FORMATS` and its extensions in `EXTENSIONS`.
"""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from textblend.data.formats.delimited import SEPARATORS, read_delimited
from textblend.data.formats.folders import entries, files_in, is_partition, read_folder
from textblend.data.formats.lines import is_fasttext, read_fasttext, read_plain_lines
from textblend.data.formats.objects import read_json, read_json_lines
from textblend.data.formats.parquet import ParquetTable
from textblend.data.formats.source import STANDARD_INPUT, Source, extension
from textblend.data.formats.table import Table
from textblend.data.formats.workbook import read_workbook
from textblend.data.schema.names import Wanted
from textblend.errors import DataError

Paths = Sequence[str | os.PathLike[str]]

FORMATS: dict[str, Callable[[Source, Wanted], Table]] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "jsonl": read_json_lines,
    "json": read_json,
    "parquet": ParquetTable,
    "xlsx": read_workbook,
    "fasttext": read_fasttext,
    "lines": read_plain_lines,
}
EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".ft": "fasttext",
}
# These say nothing of the layout.
_PLAIN_EXTENSIONS = (
    "",
    ".txt",
    ".text",
    ".log",
    ".train",
    ".valid",
    ".val",
    ".dev",
    ".test",
    ".tokens",
)
_MARKER = re.compile(r"_((common_)?metadata$|committed_|started_)")  # left by Spark and Dask
_JSON_KEY = re.compile(r'"([\w -]{1,40})"\s*:')
# Up to three words. In prose, a space follows the comma.
_COLUMN_NAME = re.compile(r"([\w.:()#-]+( [\w.:()#-]+){0,2})?")
_FASTTEXT_START = re.compile(r"__label__[^\s,;]+[ \t]")  # pandas users save such lines as .csv


def inputs(paths: Paths) -> list[str]:
    """The files and folders of texts to read, in order. A folder of tables stands for those."""
    found: list[str] = []
    for path in (match for pattern in paths for match in _matches(os.fspath(pattern))):
        inside = list(_table_parts(Path(path))) if _is_folder(path) else []
        tables = [str(entry) for entry in inside if extension(entry.name) in EXTENSIONS]
        found += tables if tables and len(tables) == len(inside) else [path]
    if not found:
        raise DataError("Give a file to read.")
    return found


def expand(paths: Paths) -> list[str]:
    """Every file that would be read for these files, folders and globs."""
    return [
        str(file)
        for path in inputs(paths)
        for file in (files_in(Path(path)) if _is_folder(path) else [path])
    ]


def open_table(source: Source, wanted: Wanted) -> tuple[str, Table]:
    """The name of the source's format, and its rows."""
    if _is_folder(source.path):
        return "folder", read_folder(source, wanted)
    format = _choose_format(source, wanted)
    return format, FORMATS[format](source, wanted)


def _table_parts(folder: Path) -> Iterator[Path]:
    """What a folder and its partitions hold, without the files that only describe a table."""
    for entry in entries(folder):
        if entry.is_dir():
            is_followed = is_partition(entry) and not entry.is_symlink()  # a link can lead back up
            yield from _table_parts(entry) if is_followed else [entry]
        elif entry.stem.lower() not in ("readme", "license") and not _MARKER.match(entry.name):
            yield entry


def _is_folder(path: str) -> bool:
    return path != STANDARD_INPUT and Path(path).is_dir()


def _matches(pattern: str) -> list[str]:
    if pattern != STANDARD_INPUT:
        try:
            os.stat(pattern)  # noqa: PTH116, as Path("") is the working folder
        except OSError as error:
            matches = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
            if "**" in pattern:  # it matches a folder as well as each file inside
                matches = [match for match in matches if not _is_folder(match)]
            if not matches:
                raise DataError(f"Cannot read {pattern}: {error.strerror}.") from None
            return sorted(matches)
    return [pattern]


def _choose_format(source: Source, wanted: Wanted) -> str:
    names = ", ".join(FORMATS)
    if (format := wanted.options.format) is not None:
        if format.lower() not in FORMATS:
            raise DataError(f"Unknown --format {format!r}. Choose from {names}.")
        return format.lower()
    suffix = extension(source.path)
    if suffix in (".csv", ".tsv") and _FASTTEXT_START.match("".join(source.head[:1])):
        return "fasttext"
    if suffix in EXTENSIONS:
        return EXTENSIONS[suffix]
    if suffix not in _PLAIN_EXTENSIONS:
        raise DataError(
            f"{source.name}: {suffix} is not a known kind of data file. Save it as .csv, .jsonl, "
            f".parquet, .xlsx or .txt, or say what it holds with --format ({names})."
        )
    if is_fasttext(source.head):
        return "fasttext"
    head = "".join(source.head)
    if head.partition("\n")[0].strip() in ("[", "{"):  # on a pipe, no more may have arrived
        return "json"
    is_json = "".join(head[:200].split()).startswith(('{"', "[{"))
    if not wanted.labelled and (wanted.any_sole_column or not wanted.options.text_columns):
        columns = _JSON_KEY.findall(head) if is_json else _column_names(source.head)
        if wanted.options.no_header or not wanted.has_text(columns):
            return "lines"
    return "json" if is_json else "csv"


def _column_names(head: list[str]) -> list[str]:
    """The cells of the first line, if it can only be the header of several columns."""
    for separator in SEPARATORS if head else "":
        names = [cell.strip('"') for cell in head[0].rstrip("\r\n").split(separator)]
        has_rows = not head[1:] or 2 * sum(separator in line for line in head[1:]) >= len(head[1:])
        if len(names) > 1 and has_rows and all(map(_COLUMN_NAME.fullmatch, names)):
            return names
    return []
