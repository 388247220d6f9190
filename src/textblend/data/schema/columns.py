"""Decide which columns hold the text, the label and the weight."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from textblend.data.formats.header import header_is_certain, header_is_data
from textblend.data.formats.table import Table
from textblend.data.options import ReadOptions
from textblend.data.schema.contents import Contents
from textblend.data.schema.names import (
    KEPT_PREFIX,
    Wanted,
    fold,
    is_bookkeeping,
    listed,
    named,
    numbered,
    usual,
)
from textblend.data.schema.spellings import spelling_key
from textblend.errors import DataError

_ID = re.compile(r"(id|idx|index)\Z", re.I)  # as in label_id


class OneColumn(DataError):
    """A file cannot have labels, whichever flags are given."""


class Columns(NamedTuple):
    """The chosen names, spelt as in the file."""

    text: tuple[str, ...]
    labels: tuple[str, ...] = ()
    weight: str | None = None
    by_content: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [*self.text, *self.labels, *([] if self.weight is None else [self.weight])]


class _Found(NamedTuple):
    names: Sequence[str]
    by_content: bool = False
    together: bool = False  # they are all meant, and are not rivals
    missing: Sequence[str] = ()  # names that were asked for in vain

    @property
    def is_clear(self) -> bool:
        return not self.missing and (len(self.names) == 1 or self.together)

    def problem(self, role: str) -> str:
        if self.missing:
            return f"no column named {listed(self.missing)}"
        if self.names:
            return f"more than one column that could be the {role} ({listed(self.names)})"
        return f"no column that is clearly the {role}"


def choose_columns(table: Table, wanted: Wanted, where: str, *, is_live: bool = False) -> Columns:
    """Pick the columns, or raise an error that lists them and names the flag to pass."""
    options, names = wanted.options, table.names
    if table.is_fixed:
        if wanted.labelled and options.weight_column is not None:
            raise DataError(f"{where} has no columns, so it cannot have a --weight-column.")
        return Columns(("text",), ("label",) if wanted.labelled else ())
    if wanted.labelled and len(names) == 1:
        raise OneColumn(f"{where} has only one column, {listed(names)}, not a text and a label.")
    is_doubtful = table.has_header and not wanted.is_unmistakable(names)
    is_checked = is_doubtful and not (is_live and wanted.is_found(names))
    if is_checked and header_is_data(table):
        raise _headless(table, wanted, where, "seems to")

    found = _find(table, wanted)
    chosen = [name for f in found.values() for name in f.names]
    if twice := [name for name in dict.fromkeys(chosen) if names.count(name) > 1]:
        raise DataError(f"{where} has several columns named {twice[0]!r}. Rename one.")
    if unclear := {role: f for role, f in found.items() if not f.is_clear}:
        raise _unclear(table, wanted, where, unclear)
    if twice := [name for name in chosen if chosen.count(name) > 1]:
        raise DataError(f"Column {twice[0]!r} is chosen twice. It cannot have both uses.")

    if is_checked and wanted.every_row and not header_is_certain(table):
        raise _headless(table, wanted, where, "may")
    if is_doubtful and not wanted.n_found(names):
        table.notes.append("took the first row for column names. If it is data, pass --no-header")
    labels = tuple(found["label"].names) if wanted.labelled else ()
    if not options.label_columns and any(
        labels == (f"label{s}",) and f"confidence{s}" in names for s in ("", "s")
    ):
        table.notes.append(
            f"{listed(labels)} may hold predictions, as it has a confidence beside it. "
            "If the true labels are elsewhere, pass --label-column"
        )
    return Columns(
        tuple(found["text"].names),
        labels,
        found["weight"].names[0] if "weight" in found else None,
        tuple(name for f in found.values() if f.by_content for name in f.names),
    )


def share_column(known: Sequence[str]) -> str | None:
    """`toxic` for the labels that one column of probabilities gives: `not toxic` and `toxic`."""
    pair = known if len(known) == 2 else ()
    return next((label for label in pair if f"not {label}" in pair), None)


def _find(table: Table, wanted: Wanted) -> dict[str, _Found]:
    """The columns for each role: those asked for, or else the candidates among the rest."""
    options, names = wanted.options, table.names
    if wanted.any_sole_column and len(names) == 1 and not wanted.has_text(names):
        return {"text": _Found(names, by_content=True)}
    asked = {"text": options.text_columns}
    if wanted.labelled:
        asked["label"] = options.label_columns
        if options.weight_column:
            asked["weight"] = (options.weight_column,)
    found = {
        role: _Found(
            [n for name in wished for n in named(name, names)],
            together=bool(wished),
            missing=[name for name in wished if not named(name, names)],
        )
        for role, wished in asked.items()
    }
    for role in (role for role, wished in asked.items() if not wished):
        taken = {name for f in found.values() if f.is_clear for name in f.names}
        free = [name for name in names if name not in taken]
        found[role] = _text(table, free) if role == "text" else _labels(table, free, options)
        # `predict --keep-columns` moves a file's own labels aside, and either may be meant.
        if role == "label" and found[role].is_clear:
            kept = named(KEPT_PREFIX + found[role].names[0], free)
            found[role] = _Found([*kept, *found[role].names]) if kept else found[role]
    return found


def _headless(table: Table, wanted: Wanted, where: str, verb: str) -> DataError:
    """Name every flag that it takes to read the first row as data."""
    rows = chain([(0, table.names, None)], table.rows)
    found = _find(Table(names=numbered(len(table.names)), rows=rows), wanted)
    flags = "".join(f" --{role}-column N" for role, f in found.items() if not f.is_clear)
    return DataError(
        f"{where} {verb} start with data, not column names: {listed(table.names)}. If so, pass "
        f"--no-header{flags}{', counting columns from 1' * bool(flags)}. "
        "If it does have a header, give the text's column with --text-column NAME."
    )


def _unclear(table: Table, wanted: Wanted, where: str, unclear: dict[str, _Found]) -> DataError:
    problems = " and ".join(found.problem(role) for role, found in unclear.items())
    is_choice = any(found.names and not found.missing for found in unclear.values())
    advice = " Repeat a flag to take several." if is_choice else ""
    if table.has_header and not wanted.n_found(table.names):
        advice += " If the first row is data, pass --no-header and choose by number."
        if not wanted.labelled and table.unit == "line":
            advice += " If each line is a text, pass --format lines."
    return DataError(
        f"{where} has {problems}. Its columns are: {listed(table.names)}. "
        f"Choose with {' and '.join(f'--{role}-column' for role in unclear)}.{advice}"
    )


def _candidates(table: Table, free: Sequence[str]) -> dict[str, Contents]:
    return {name: table.sample[name] for name in free if not is_bookkeeping(name)}


def _text(table: Table, free: Sequence[str]) -> _Found:
    if by_name := usual("text", free):
        return _Found(by_name)
    if len(table.names) == 1 and not usual("label", free):
        return _Found(free, by_content=True)
    columns = _candidates(table, [name for name in free if not usual("label", [name])])
    possible = [name for name, contents in columns.items() if contents.could_be_text]
    prose = [name for name in possible if columns[name].n_words >= 3]
    return _Found(prose or possible, by_content=True)


def _labels(table: Table, free: Sequence[str], options: ReadOptions) -> _Found:
    columns = _candidates(table, free)
    by_name = usual("label", free)
    if options.task == "score":
        return _score(columns, [n for name in options.known_labels for n in named(name, free)])
    if options.known_labels and (found := _known(columns, by_name, options)):
        return found
    others = [name for name in columns if name not in by_name]
    shares = [name for name in others if columns[name].shares]
    fractions = [name for name in shares if columns[name].has_fractions]
    # A flag can ask for more than the column with the usual name holds.
    is_better = fractions or (shares and not any(columns[name].shares for name in by_name))
    if options.soft and is_better and not any(columns[name].has_fractions for name in by_name):
        return _together(columns, shares)
    has_lists = any(columns[name].has_several_labels for name in by_name)
    if options.task == "multi" and len(shares) > 1 and not has_lists:
        return _together(columns, shares)
    if by_name:
        return _Found(by_name)
    possible = [name for name in others if columns[name].could_be_label]
    ids = [name for name in free if usual("label", [_ID.sub("", name)])]
    possible = possible or [name for name in ids if table.sample[name].repeats]
    return _together(columns, shares) if shares == possible else _Found(possible, by_content=True)


def _together(columns: Mapping[str, Contents], names: list[str]) -> _Found:
    """Columns of one kind go together. 0/1 beside fractions may be a label and its confidence."""
    kinds = {columns[name].has_fractions for name in names if any(columns[name].shares)}
    return _Found(names, by_content=True, together=len(names) > 1 and len(kinds) < 2)


def _score(columns: Mapping[str, Contents], known: list[str]) -> _Found:
    numeric = [name for name, contents in columns.items() if contents.numbers]
    if by_name := known or usual("score", numeric) or usual("label", numeric):
        return _Found(by_name)
    return _Found([name for name in numeric if columns[name].could_be_score], by_content=True)


def _known(
    columns: Mapping[str, Contents], by_name: list[str], options: ReadOptions
) -> _Found | None:
    """The columns that are named after the known labels, or the one that holds them."""
    known = options.known_labels
    keys = set(map(spelling_key, known))
    by_fold = {fold(name): name for name in columns}
    own: list[str] = []
    for labels in known, [share_column(known) or ""]:
        names = [label if label in columns else by_fold.get(fold(label), "") for label in labels]
        if all(name and (columns[name].shares or not columns[name].values) for name in names):
            own = own or names
    held = {name: columns[name].share_known(keys) for name in by_name}
    if own and (options.task == "multi" or 1 not in held.values()):
        more = _completing(columns, own) if options.task == "single" and len(own) > 1 else []
        return _Found([*own, *more], together=True)
    if len(by_name) == 1 and held[by_name[0]]:
        return _Found(by_name)
    holders = [name for name, contents in columns.items() if contents.share_known(keys) > 0.5]
    # Any column of counts holds the labels 0 and 1, so it does not outrank a usual name.
    if len(holders) == 1 and not (by_name and columns[holders[0]].numbers):
        return _Found(holders, by_content=True)
    return None


def _completing(columns: Mapping[str, Contents], own: list[str]) -> list[str]:
    """The columns of labels that the model lacks: they mark only rows that `own` leave unmarked."""
    taken = {row for name in own for row in _marked_rows(columns[name])}
    others = {name: _marked_rows(c) for name, c in columns.items() if name not in own and c.shares}
    return [name for name, rows in others.items() if rows and not rows & taken]


def _marked_rows(contents: Contents) -> set[int]:
    return {row for row, cell in enumerate(contents.cells) if any(Contents([cell]).shares)}
