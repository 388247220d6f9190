"""Reading one file of many by itself, with the same result as in its turn."""

from collections.abc import Iterator
from itertools import chain

from textblend.data.formats.table import Run
from textblend.data.options import ReadOptions
from textblend.data.reader import TextRow, _open, _texts
from textblend.data.reading import Reading
from textblend.data.schema.names import Wanted


def stream_following(
    first: str, path: str, options: ReadOptions, *, keep_columns: bool
) -> tuple[Reading, Iterator[TextRow | Run]]:
    """The rows of `path` in `stream_runs([first, path])`, with none of the notes on `first`."""
    wanted = Wanted(options=options, labelled=False, keep_columns=keep_columns, every_row=True)
    reading, files = _open(list(dict.fromkeys([first, path])), wanted)
    if path != first:
        next(files, None)
    reading.notes.clear()
    return reading, chain.from_iterable(
        _texts(file._replace(prefix=file.name), reading, keep_columns) for file in files
    )
