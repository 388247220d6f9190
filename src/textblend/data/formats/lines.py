"""The formats with one text on each line: plain, and with fastText's labels."""

import re
from collections.abc import Iterator

from textblend.data.formats.source import Source
from textblend.data.formats.table import Row, Table
from textblend.data.schema.names import Wanted
from textblend.errors import DataError

_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*")


def read_plain_lines(source: Source, wanted: Wanted) -> Table:
    if wanted.labelled:
        raise DataError(f"Plain lines have no labels. Give {source.name} as CSV or JSON Lines.")
    rows = ((n, [line.rstrip("\r\n")], None) for n, line in enumerate(source.plain_lines(), 1))
    table = Table(names=["text"], rows=rows, is_fixed=True)
    if wanted.options.format is None and source.head:
        first = source.head[0]
        is_json = first.startswith(('{"', '[{"'))
        has_tabs = all("\t" in line.strip() for line in source.head)
        has_header = wanted.has_text(re.split("[,;\t]", first))
        if is_json or has_tabs or has_header or wanted.options.no_header:
            format = "json" if is_json else "csv"
            table.notes.append(f"each line is taken as a text. For columns, pass --format {format}")
    return table


def is_fasttext(head: list[str]) -> bool:
    lines = [line for line in head if not line.isspace()]
    labelled = [bool(_LABEL.search(line)) for line in lines]
    # The first line may lack a label, as long as it is not a header.
    return any(labelled) and (
        labelled[0] or (sum(labelled) > len(lines) / 2 and not re.search(r"[,;\t|]\S", lines[0]))
    )


def read_fasttext(source: Source, wanted: Wanted) -> Table:
    as_lists = wanted.options.task == "multi"  # or a label with a comma in it would be split

    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.plain_lines(), 1):
            parts = _LABEL.split(line)
            text, labels = "".join(parts[::2]).strip(), list(dict.fromkeys(parts[1::2]))
            if not wanted.labelled:
                yield number, [text, " ".join(labels)], None
            elif len(labels) > 1 or as_lists:
                yield number, [text, labels], None
            else:
                yield number, [text, "".join(labels)], None

    return Table(names=["text", "label"], rows=rows(), is_fixed=True)
