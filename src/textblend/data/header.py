"""Tell the header of a CSV file or a sheet from titles above it, and from data."""

from collections import Counter
from collections.abc import Sequence

from textblend.data.contents import Contents
from textblend.data.names import Wanted, numbered
from textblend.data.table import Table

REPEATED = "a repeat of the header"


def n_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def is_named_header(names: list[str], above: Sequence[list[str]], wanted: Wanted) -> bool:
    # A cell of data may happen to be a usual name, so below rows as wide it takes more.
    is_widest = all(n_filled(names) > n_filled(cells) for cells in above)
    return wanted.is_found(names) and (is_widest or wanted.is_unmistakable(names))


def likeliest_header(rows: Sequence[list[str]], wanted: Wanted) -> int:
    """The index of the first row that names the text, or else is as full as most rows are."""
    widths = Counter(map(n_filled, rows))
    width = max(widths, key=lambda width: (widths[width], width))
    # pandas leaves the name of its index empty.
    full = next(i for i, row in enumerate(rows) if n_filled(row) + (not row[0].strip()) >= width)
    for index, row in enumerate(rows[: full + 3]):
        is_wide = n_filled(row) >= min(width, 2)
        if is_wide and wanted.has_text(row) and (index <= full or wanted.is_unmistakable(row)):
            return index
    return full


def title_notes(n_rows: int) -> list[str]:
    return [f"ignored {n_rows:,} row{'s' * (n_rows > 1)} above the header"] if n_rows else []


def is_repeat(cells: list[str], names: list[str]) -> bool:
    """Whether a row is the header again, as where files were joined end to end."""
    return [cell.lstrip("\ufeff").strip().strip('"') for cell in cells] == names


def header_is_data(table: Table) -> bool:
    """Whether the row that was taken for names is like the rows below it."""
    width = len(table.names)
    if width > 1 and [name for name in table.names if name] in (
        ["0", *numbered(width - 1)],
        ["0", *numbered(width - 2)],
    ):
        return False  # as pandas names columns
    verdicts = []
    for name, contents in table.sample.items():
        first = Contents([name])
        if contents.numbers:
            verdicts.append(bool(first.numbers))
        elif contents.lists:
            verdicts.append(bool(first.lists))
        elif contents.repeats:
            verdicts.append(name.casefold() in map(str.casefold, contents.values))
    if verdicts:
        return any(verdicts)
    return any(Contents([name]).n_words > 2 or name.endswith((*".?!",)) for name in table.names)
