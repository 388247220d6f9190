"""Predictions as CSV or TSV in which no cell is a spreadsheet formula."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from textblend.data.formats.formulas import SIGNS, defused
from textblend.data.spool import open_spool
from textblend.data.writers.layout import Batch, Layout
from textblend.data.writers.values import as_text
from textblend.text.escaping import printable

# Spreadsheets can be set to split at all three separators at once, but not inside quotes. And the
# csv module quotes a lone carriage return only from Python 3.13 on. Our own reader drops the spaces
# that start a cell with no quotes.
_NEEDS_QUOTES = re.compile(rf'\r|[,;\t][ "]*+[{SIGNS}]|^ ', re.MULTILINE)


@contextmanager
def write_delimited(
    stream: IO[bytes], layout: Layout, scratch: Path | None, *, separator: str
) -> Iterator[Callable[[Batch], None]]:
    on_terminal = stream.isatty()

    def write_rows(rows: Iterable[Sequence[Any]]) -> None:
        text = io.StringIO()
        plain = csv.writer(text, delimiter=separator, lineterminator="\n")
        quoted = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in rows:
            cells = ["" if value is None else defused(as_text(value)) for value in row]
            if on_terminal:
                cells = [printable(cell) for cell in cells]
            (quoted if _NEEDS_QUOTES.search("\n".join(cells)) else plain).writerow(cells)
        stream.write(text.getvalue().encode(errors="backslashreplace"))
        stream.flush()

    def write(batch: Batch) -> None:
        kept = [[cells.get(name) for cells in batch.cells or ()] for name in layout.kept_names]
        write_rows(zip(*kept, *batch.results, strict=True))

    if layout.columns_can_grow:
        with open_spool(scratch) as spool:
            yield spool.append
            write_rows([[*layout.kept_names, *layout.fields]])
            for batch in spool:
                write(batch)
    else:
        write_rows([[*layout.kept_names, *layout.fields]])
        yield write
