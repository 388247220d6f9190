"""Decide which columns hold the text, the label and the weight.

For each role, a column that the user names comes first, then the one that a known export uses, then
one with a usual name, then a nested field with a usual name, and then one whose first cells suit
the role. If none or several fit, the user is asked to choose.
"""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from textblend.data.formats.table import Table
from textblend.data.names import KEPT_PREFIX, listed, named, numbered
from textblend.data.schema.candidates import Candidates, label_candidates, text_candidates
from textblend.data.schema.exports import PLAIN, Export
from textblend.data.schema.header import Request, header_is_certain, header_is_data
from textblend.data.schema.sample import Sample
from textblend.data.schema.usual_names import last_key
from textblend.errors import DataError, NoLabelsError


class OneColumnError(NoLabelsError):
    """A table has one column, so no flag could find labels in it."""


class Columns(NamedTuple):
    """The chosen columns, named as the table spells them."""

    text: tuple[str, ...]
    labels: tuple[str, ...] = ()
    weight: str | None = None
    by_content: tuple[str, ...] = ()
    export: Export = PLAIN

    @property
    def names(self) -> list[str]:
        return [*self.text, *self.labels, *([] if self.weight is None else [self.weight])]


def choose_columns(sample: Sample, request: Request, where: str) -> Columns:
    """Pick the columns, or raise an error that lists them and names the flag to pass."""
    table = sample.table
    options, names = request.options, sample.names
    if table.roles:
        if request.labelled and options.weight_column is not None:
            raise DataError(f"{where} has no columns, so it cannot have a --weight-column.")
        text, labels = table.roles
        return Columns((text,), labels if request.labelled else ())
    if request.labelled and len(names) == 1 and not sample.fields:
        raise OneColumnError(
            f"{where} has only one column, {listed(names)}, not a text and a label."
        )
    may_lack_header = table.has_header and not request.is_unmistakable(names)
    checks_header = may_lack_header and not (table.is_live and request.has_all(names))
    if checks_header and header_is_data(sample):
        raise _missing_header_error(sample, request, where, "seems to")

    found = _find(sample, request)
    chosen = [name for f in found.values() for name in f.names]
    if twice := [name for name in dict.fromkeys(chosen) if names.count(name) > 1]:
        raise DataError(f"{where} has several columns named {twice[0]!r}. Rename one.")
    if unclear := {role: f for role, f in found.items() if not f.is_clear}:
        raise _unclear_error(sample, request, where, unclear)
    if twice := [name for name in chosen if chosen.count(name) > 1]:
        raise DataError(f"Column {twice[0]!r} is chosen twice. It cannot have both uses.")

    for name in filter(sample.holds_objects, found["text"].names):
        fields = sample.describe_fields("text", inside=name)
        raise DataError(
            f"{where}: column {name!r} holds a list or object, not a text. "
            f"Choose a field with --text-column: {fields or sample.describe_fields('text')}."
        )

    if checks_header and request.every_row and not header_is_certain(sample):
        raise _missing_header_error(sample, request, where, "may")
    if may_lack_header and not request.n_found(names):
        table.notes.append("took the first row for column names. If it is data, pass --no-header")
    labels = tuple(found["label"].names) if request.labelled else ()
    has_answers = "suggested" in names or "predicted" in names  # the confidence is theirs
    if not (options.label_columns or has_answers) and any(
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
        sample.export,
    )


def asking_for(first: Columns, request: Request) -> Request:
    """The request for a later file of a dataset, which names the columns chosen in the first."""
    options = replace(request.options, text_columns=first.text, label_columns=first.labels)
    return replace(request, options=options)


def choose_same_columns(sample: Sample, first: Columns, request: Request, where: str) -> Columns:
    """The columns of a later file of a dataset. One usual name may stand in for another."""
    table, like_first = sample.table, asking_for(first, request)
    mismatch = DataError(f"{where} does not have the columns {listed(first.labels)}.")
    if table.roles and len(first.labels) > 1:
        raise mismatch
    is_renamed = not like_first.has_all(table.names) and request.has_all(table.names)
    if (
        table.roles
        or not is_renamed
        or not request.has_all([*first.names, *map(last_key, first.names)])
    ):
        return choose_columns(sample, like_first, where)
    columns = choose_columns(sample, request, where)
    if len(columns.labels) != len(first.labels):
        raise mismatch
    table.notes.append(f"took the columns {listed(columns.names)}")
    return columns


def extra_column(sample: Sample, columns: Columns, name: str, where: str) -> str:
    """The table's spelling of a column that is wanted beside the text and the label."""
    found = [] if sample.table.roles else sample.find(name)
    if not found:
        others = "" if sample.table.roles else f" {_describe_columns(sample, 'text')}"
        raise DataError(f"{where} has no column named {listed([name])}.{others}")
    if len(found) > 1:
        raise DataError(f"{where} has several columns named {listed([name])}. Rename one.")
    if found[0] in columns.names:
        role = "text" if found[0] in columns.text else "label"
        raise DataError(
            f"{where}: column {listed(found)} was taken for the {role}, and cannot have both "
            f"uses. Choose another with --{role}-column."
        )
    return found[0]


def _find(sample: Sample, request: Request) -> dict[str, Candidates]:
    """The columns for each role: those asked for, or else the candidates among the rest."""
    options, names = request.options, sample.names
    is_sole = len(names) == 1 and not request.has_text(names)
    if request.any_sole_column and is_sole and not sample.holds_objects(names[0]):
        return {"text": Candidates(names, by_content=True)}
    asked = {"text": options.text_columns}
    if request.labelled:
        asked["label"] = options.label_columns
        renamed = sample.export.renamed_text
        if renamed and options.text_columns and not any(map(sample.find, options.text_columns)):
            asked["text"] = (renamed,)
        if options.weight_column:
            asked["weight"] = (options.weight_column,)
    found = {
        role: Candidates(
            [n for name in given for n in sample.find(name)],
            together=bool(given),
            missing=[name for name in given if not sample.find(name)],
        )
        for role, given in asked.items()
    }
    for role in (role for role, given in asked.items() if not given):
        taken = {name for f in found.values() if f.is_clear for name in f.names}
        unused = [name for name in names if name not in taken and not sample.export.ignores(name)]
        found[role] = (
            text_candidates(sample, unused, taken)
            if role == "text"
            else label_candidates(sample, unused, taken, options)
        )
        # `predict --keep-columns` renames a file's own label column, and either may be meant.
        if role == "label" and found[role].is_clear:
            kept = named(KEPT_PREFIX + found[role].names[0], unused)
            found[role] = Candidates([*kept, *found[role].names]) if kept else found[role]
    return found


def _missing_header_error(sample: Sample, request: Request, where: str, verb: str) -> DataError:
    """An error that names every flag needed to read the first row as data."""
    table = sample.table
    rows = chain([(0, table.names, None)], table.rows)
    found = _find(Sample(Table(names=numbered(len(table.names)), rows=rows)), request)
    flags = "".join(f" --{role}-column N" for role, f in found.items() if not f.is_clear)
    return DataError(
        f"{where} {verb} start with data, not column names: {listed(table.names)}. If so, pass "
        f"--no-header{flags}{', counting columns from 1' * bool(flags)}. "
        "If it does have a header, give the text's column with --text-column NAME."
    )


def _unclear_error(
    sample: Sample, request: Request, where: str, unclear: dict[str, Candidates]
) -> DataError:
    table = sample.table
    problems = " and ".join(found.problem(role) for role, found in unclear.items())
    is_choice = any(found.names and not found.missing for found in unclear.values())
    advice = " Repeat a flag to take several." if is_choice else ""
    if table.has_header and not request.n_found(table.names):
        advice += " If the first row is data, pass --no-header and choose by number."
        if not request.labelled and table.unit == "line":
            advice += " If each line is a text, pass --format lines."
    is_unlabelled = list(unclear) == ["label"] and unclear["label"].by_content
    return (NoLabelsError if is_unlabelled else DataError)(
        f"{where} has {problems}. {_describe_columns(sample, next(iter(unclear)))} "
        f"Choose with {' and '.join(f'--{role}-column' for role in unclear)}.{advice}"
    )


def _describe_columns(sample: Sample, role: str) -> str:
    export = sample.export
    names = [name for name in sample.names if name in export.labels or not export.ignores(name)]
    parts = {"columns": listed(names), "nested fields": sample.describe_fields(role)}
    return " ".join(f"Its {kind} are: {found}." for kind, found in parts.items() if found)
