"""The one reader behind every command. It streams, and accounts for every row.

A format is a function from a `Source` and the `Wanted` columns to a `Table`. To add one, list it
in `FORMATS` and its extensions in `EXTENSIONS`.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from textblend.data.columns import Wanted
from textblend.data.delimited import read_delimited
from textblend.data.lines import read_json_lines, read_plain_lines
from textblend.data.source import DEFAULT_ENCODING, Source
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
    text_column: str | None = None
    label_column: str | None = None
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


@dataclass(kw_only=True)
class LabelledData(Reading):
    """A whole labelled file, in memory."""

    texts: list[str]
    labels: list[str]


def stream_labelled(
    path: str | os.PathLike[str],
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
) -> tuple[Reading, Iterator[tuple[str, str]]]:
    """Open a file and give its complete rows as (text, label). Having none is an error."""
    wanted = Wanted(labelled=True, text_column=text_column, label_column=label_column)
    reading, rows = _open(Source(path=path, encoding=encoding), wanted, format)

    def complete_rows() -> Iterator[tuple[str, str]]:
        found = False
        for line, text, label, problem in rows:
            has_text = bool(text) and not text.isspace()
            if has_text and label:
                found = True
                yield text, label
            elif problem or has_text or label:
                reading.skip(line, problem or ("no label" if has_text else "no text"))
        if not found:
            reasons = "".join(f" Skipped {phrase}." for phrase in reading.describe_skipped())
            raise DataError(f"{reading.source} has no row with both a text and a label.{reasons}")

    return reading, complete_rows()


def read_labelled(
    path: str | os.PathLike[str],
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
) -> LabelledData:
    """Read every complete row of a labelled file."""
    reading, rows = stream_labelled(
        path, text_column=text_column, label_column=label_column, encoding=encoding, format=format
    )
    texts, labels = [], []
    for text, label in rows:
        texts.append(text)
        labels.append(label)
    return LabelledData(texts=texts, labels=labels, **vars(reading))


def stream_texts(
    path: str | os.PathLike[str],
    *,
    text_column: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
    any_sole_column: bool = False,
    before_wait: Callable[[], None] | None = None,
) -> tuple[Reading, Iterator[str | None]]:
    """Open a file and give one item for each row: its text, or None if it cannot be read.

    `Source` explains `before_wait`, and `Wanted` explains `any_sole_column`.
    """
    wanted = Wanted(labelled=False, text_column=text_column, any_sole_column=any_sole_column)
    source = Source(path=path, encoding=encoding, before_wait=before_wait)
    reading, rows = _open(source, wanted, format)

    def texts() -> Iterator[str | None]:
        for line, text, _, problem in rows:
            if problem:
                reading.skip(line, problem)
            yield None if problem else text

    return reading, texts()


def read_texts(
    path: str | os.PathLike[str],
    *,
    text_column: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
) -> Iterator[str]:
    """The text of each row of an unlabelled file. A row that cannot be read is an error."""
    reading, texts = stream_texts(
        path, text_column=text_column, encoding=encoding, format=format, any_sole_column=True
    )
    for text in texts:
        if text is None:
            raise DataError(f"{reading.source}: cannot read {reading.describe_skipped()[0]}.")
        yield text


def _open(source: Source, wanted: Wanted, format: str | None) -> tuple[Reading, Iterator[Row]]:
    format = _choose_format(source, wanted, format)
    table = FORMATS[format](source, wanted)
    text_column, label_column = table.columns or (None, None)
    reading = Reading(
        source=source.name,
        format=format,
        text_column=text_column,
        label_column=label_column,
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
