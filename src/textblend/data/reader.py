"""The one reader behind every command. It streams, and accounts for every row.

A format is a function from a `Source` and the `Wanted` columns to a `Table`. To add one, list it
in `FORMATS` and its extensions in `EXTENSIONS`.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from textblend.data.columns import Wanted
from textblend.data.delimited import read_delimited
from textblend.data.examples import Example, Examples
from textblend.data.lines import read_json_lines, read_plain_lines
from textblend.data.options import ReadOptions
from textblend.data.source import Source
from textblend.data.table import Row
from textblend.errors import DataError

FORMATS = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "jsonl": read_json_lines,
    "lines": read_plain_lines,
}
EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
# These say nothing of the layout: plain lines, or a delimited table where labels are needed.
_PLAIN_EXTENSIONS = ("", ".txt", ".text", ".log")
_MAX_LINES_REPORTED = 5


@dataclass
class Skipped:
    """The rows left out for one reason, and the lines on which the first few start."""

    count: int = 0
    first_lines: list[int] = field(default_factory=list)


@dataclass(kw_only=True)
class Reading:
    """What was taken from a file. It is complete once the rows have been read."""

    source: str
    format: str
    columns: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    weight_column: str | None = None
    task: str = "single"
    soft: bool = False
    label_names: tuple[str, ...] = ()
    merged: dict[str, str] = field(default_factory=dict)
    n_title_rows: int = 0
    skipped: dict[str, Skipped] = field(default_factory=dict)

    @property
    def n_skipped(self) -> int:
        return sum(skipped.count for skipped in self.skipped.values())

    def skip(self, line: int, reason: str) -> None:
        skipped = self.skipped.setdefault(reason, Skipped())
        skipped.count += 1
        if len(skipped.first_lines) < _MAX_LINES_REPORTED:
            skipped.first_lines.append(line)

    def describe_skipped(self) -> list[str]:
        """One phrase for each reason, such as `2 rows (lines 4, 9): no label`."""
        phrases = []
        for reason, skipped in self.skipped.items():
            plural = "s" if skipped.count > 1 else ""
            lines = ", ".join(map(str, skipped.first_lines))
            more = ", ..." if skipped.count > len(skipped.first_lines) else ""
            phrases.append(f"{skipped.count:,} row{plural} (line{plural} {lines}{more}): {reason}")
        return phrases


Paths = Sequence[str | os.PathLike[str]]


def expand(paths: Paths) -> list[str]:
    """The files that `paths` stand for."""
    return [os.fspath(path) for path in paths]


def stream_labelled(paths: Paths, options: ReadOptions) -> tuple[Reading, Iterator[Example]]:
    """Open files and give their complete rows. Having none is an error."""
    wanted = Wanted(
        labelled=True,
        text_column=next(iter(options.text_columns), None),
        label_column=next(iter(options.label_columns), None),
    )
    reading, rows = _open(Source(path=paths[0], encoding=options.encoding), wanted, options.format)

    def complete_rows() -> Iterator[Example]:
        found = False
        for line, text, label, problem in rows:
            has_text = bool(text) and not text.isspace()
            if has_text and label:
                found = True
                yield text, label, 1.0
            elif problem or has_text or label:
                reading.skip(line, problem or ("no label" if has_text else "no text"))
        if not found:
            reasons = "".join(f" Skipped {phrase}." for phrase in reading.describe_skipped())
            raise DataError(f"{reading.source} has no row with both a text and a label.{reasons}")

    return reading, complete_rows()


def read_labelled(paths: Paths, options: ReadOptions) -> tuple[Reading, Examples]:
    reading, stream = stream_labelled(paths, options)
    rows = list(stream)
    return reading, Examples(texts=[row[0] for row in rows], targets=[row[1] for row in rows])


def stream_texts(
    paths: Paths,
    options: ReadOptions,
    *,
    keep_columns: bool = False,
    before_wait: Callable[[], None] | None = None,
) -> tuple[Reading, Iterator[tuple[str | None, dict[str, Any] | None]]]:
    wanted = Wanted(labelled=False, text_column=next(iter(options.text_columns), None))
    source = Source(path=paths[0], encoding=options.encoding, before_wait=before_wait)
    reading, rows = _open(source, wanted, options.format)

    def texts() -> Iterator[tuple[str | None, dict[str, Any] | None]]:
        for line, text, _, problem in rows:
            if problem:
                reading.skip(line, problem)
            yield None if problem else text, {reading.columns[0]: text} if keep_columns else None

    return reading, texts()


def read_texts(paths: Paths, options: ReadOptions) -> tuple[Reading, list[str]]:
    reading, rows = stream_texts(paths, options)
    return reading, [text for text, _ in rows if text and not text.isspace()]


def _open(source: Source, wanted: Wanted, format: str | None) -> tuple[Reading, Iterator[Row]]:
    format = _choose_format(source, wanted, format)
    table = FORMATS[format](source, wanted)
    text_column, label_column = table.columns or (None, None)
    reading = Reading(
        source=source.name,
        format=format,
        columns=(text_column or "text",),
        text_columns=(text_column,) if text_column else (),
        label_columns=(label_column,) if label_column else (),
        n_title_rows=table.n_title_rows,
    )
    return reading, table.rows


def _choose_format(source: Source, wanted: Wanted, format: str | None) -> str:
    names = ", ".join(FORMATS)
    if format is not None:
        if format.lower() not in FORMATS:
            raise DataError(f"Unknown --format {format!r}. Choose from {names}.")
        return format.lower()
    if source.extension in EXTENSIONS:
        return EXTENSIONS[source.extension]
    if source.extension in _PLAIN_EXTENSIONS:
        return "csv" if wanted.labelled else "lines"
    raise DataError(
        f"{source.name}: {source.extension} is not a known kind of data file. Save it as .csv, "
        f".tsv, .jsonl or .txt, or say what it holds with --format ({names})."
    )
