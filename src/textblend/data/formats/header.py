"""Tell the header of a CSV file or a sheet from titles above it, and data from totals below."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from textblend.data.formats.table import Row, Table
from textblend.data.schema.contents import Contents
from textblend.data.schema.names import Wanted, is_bookkeeping, numbered, usual

REPEATED = "a repeat of the header"
_TOTAL = re.compile(r"\s*(grand |sub-?)?(totals?|sum):?\s*", re.IGNORECASE)
_NO_VALUE = re.compile(r"#?n/?a|nan|null|none|unknown|tbd|[-?.]+", re.IGNORECASE)
Numbered = tuple[int, list[str]]  # a row that is not empty, after its number in the file


def n_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _width(cells: Sequence[str]) -> int:
    return n_filled(cells) + (not cells[0].strip())  # pandas leaves the name of its index empty


def named_header(rows: Iterable[list[str]], wanted: Wanted, *, is_live: bool = False) -> int | None:
    """The index of the row that names the wanted columns, if one plainly does."""
    found, widest = None, 0
    for index, cells in enumerate(rows):
        is_sure = wanted.is_unmistakable(cells)
        # A cell of data may happen to be a usual name, so below rows as wide it takes more.
        if wanted.is_found(cells) and (is_sure or _width(cells) > widest):
            found = index
            if is_sure or is_live:  # otherwise it may be a title such as "Question"
                break
        elif found is not None:
            break
        widest = max(widest, _width(cells))
    return found


def likeliest_header(rows: Sequence[Numbered], wanted: Wanted) -> int:
    """The index of the first row that names the text, or else is as full as most rows are."""
    widths = Counter(n_filled(cells) for _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    full = next(index for index, (_, cells) in enumerate(rows) if _width(cells) >= width)
    for index, (number, cells) in enumerate(rows):
        if _width(cells) < min(width, 2) or not wanted.has_text(cells):
            continue
        if index <= full or wanted.is_unmistakable(cells):
            return index
        # The rows above would be lost, so those below must bear this one out.
        columns = {
            name: Contents([row[at] for _, row in rows[index + 1 :] if at < len(row)])
            for at, name in enumerate(cells)
        }
        follows_title = index == full + 1 or number > rows[index - 1][0] + 1
        likenesses = _likenesses(columns)
        if _text_is_named(columns) and not any(likenesses) and (likenesses or follows_title):
            return index
    return full


def title_notes(n_rows: int) -> list[str]:
    return [f"ignored {n_rows:,} row{'s' * (n_rows > 1)} above the header"] if n_rows else []


def is_repeat(cells: list[str], names: list[str]) -> bool:
    """Whether a row is the header again, as where files were joined end to end."""
    return [cell.lstrip("\ufeff").strip().strip('"') for cell in cells] == names


def marking_totals(rows: Iterator[Row]) -> Iterator[Row]:
    """Give a problem to a last row such as `Total,,120`, which only adds up the others."""
    held: list[Row] = []
    for row in rows:
        if held:
            if not n_filled(row[1]):
                held.append(row)
                continue
            yield from held
            held = []
        first = row[1][0] or next(filter(None, row[1]), "")
        if len(first) < 16 and _TOTAL.fullmatch(first) and _are_sums(row[1], first):
            held = [row]
        else:
            yield row
    if held:
        yield (*held[0][:2], "a totals row")
        yield from held[1:]


def _are_sums(cells: list[str], caption: str) -> bool:
    after = cells[cells.index(caption) + 1 :]
    contents = Contents(after)
    return bool(after) and len(contents.numbers) == len(contents.values)


def header_is_certain(table: Table) -> bool:
    """Whether the row that was taken for names cannot be data.

    A name that merely differs from the labels below it is no proof, as it may be a rare label.
    """
    columns = table.sample
    if _are_positions(table.names) or _text_is_named(columns):
        return True
    for position, (name, contents) in enumerate(columns.items()):
        first = Contents([name])
        if not name:  # pandas leaves the name of its index empty
            is_name = position == 0 and contents.values[:1] == ["0"]
        elif _NO_VALUE.fullmatch(name):  # it may stand among numbers or dates
            is_name = False
        else:
            is_name = (is_bookkeeping(name) and not contents.n_words > 1) or (
                (bool(contents.numbers) and not first.numbers)
                or (bool(contents.lists) and not first.lists)
                or (contents.are_dates and not first.are_dates)
            )
        if is_name:
            return True
    # A usual name may be a label too, such as `question`, but then a text stands beside it.
    has_usual_name = usual("text", table.names) or usual("label", table.names)
    return bool(has_usual_name) and not any(
        _is_sentence(name) for name in columns if columns[name].n_words >= 3
    )


def _are_positions(names: list[str]) -> bool:
    """As pandas names columns."""
    width = len(names)
    return width > 1 and [name for name in names if name] in (
        ["0", *numbered(width - 1)],
        ["0", *numbered(width - 2)],
    )


def _is_sentence(name: str) -> bool:
    return Contents([name]).n_words > 2 or name.endswith((*".?!",))


def header_is_data(table: Table) -> bool:
    """Whether the row that was taken for names is like the rows below it."""
    if _are_positions(table.names) or _text_is_named(table.sample):
        return False
    if likenesses := _likenesses(table.sample):
        return any(likenesses)
    return any(map(_is_sentence, table.names))


def _text_is_named(columns: Mapping[str, Contents]) -> bool:
    """Whether a usual name for the text stands over prose, or over the wordiest column."""
    return any(
        columns[name].n_words >= 3
        or all(columns[name].n_words > columns[other].n_words for other in columns if other != name)
        for name in usual("text", list(columns))
    )


def _likenesses(columns: Mapping[str, Contents]) -> list[bool]:
    """For each column of numbers, lists or repeating values, whether its name is another such."""
    likenesses = []
    for name, contents in columns.items():
        first = Contents([name])
        if contents.numbers:
            likenesses.append(bool(first.numbers))
        elif contents.lists:
            likenesses.append(bool(first.lists))
        elif contents.repeats:
            likenesses.append(name.casefold() in map(str.casefold, contents.values))
    return likenesses
