"""The layouts in which labelling tools and help desks export their rows.

A layout is recognised by the names of its columns. It says where the text and the label are, and
which rows to skip. To add one, give it a line in `_LAYOUTS`. Exports that need only the usual names
and nested fields have no line, and nor does Rasa's YAML, which is a format.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from textblend.data.field_paths import nested_fields, value_at
from textblend.data.formats.table import Guide, Table
from textblend.data.names import fold, listed, named
from textblend.data.reading import NO_LABEL
from textblend.data.schema.cells import BadCell
from textblend.data.schema.label_lists import as_choices, as_list, split_at
from textblend.data.schema.usual_names import usual
from textblend.errors import DataError

# A row's cells by their folded names. Columns that share a name give a list.
Record = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Export:
    """How to read one tool's rows. Whatever it leaves open is decided as for any other table."""

    tool: str = ""
    text: tuple[str, ...] = ()  # the first of these columns that exists
    renamed_text: str = ""  # the tool's name for the text column, whatever the user calls it
    labels: tuple[str, ...] = ()  # if there are several, the user must choose
    ignored: str = "(?!)"  # a pattern for the tool's own columns, which are never guessed at
    # Label columns that are worked out from the row. One may raise `BadCell` to skip it.
    computed: Mapping[str, Callable[[Record], Any]] = field(default_factory=dict)
    why_skipped: Callable[[Record], str | None] | None = None
    note: str = ""

    def ignores(self, name: str) -> bool:
        return bool(re.fullmatch(self.ignored, name, re.IGNORECASE))


PLAIN = Export()
# From `audit` or `suggest`. The raw texts that are read beside it keep their own column's name.
_OWN_SHEET = Export(renamed_text="text")


def record_reader(table: Table) -> Callable[[Any], Record]:
    positions = defaultdict(list)
    for at, name in enumerate(table.names):
        positions[fold(name)].append(at)

    def record(cells: Any) -> Record:
        row = table.cells(cells)
        return {n: [row[i] for i in at] if at[1:] else row[at[0]] for n, at in positions.items()}

    return record


def _first_records(table: Table) -> list[Record]:
    record = record_reader(table)
    return [record(cells) for _, cells, problem in table.first_rows() if problem is None]


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


# Label Studio


def _label_studio(table: Table, guide: Guide) -> Export | None:
    """The full export. Each control of the labelling form is a column, as in the CSV export."""
    if not table.may_nest:
        return None
    records = _first_records(table)
    if not any(isinstance(record["data"], dict) for record in records):
        return None
    annotations = [one for record in records for one in _dicts(record["annotations"])]
    if not all("result" in annotation for annotation in annotations):
        return None
    controls = list(dict.fromkeys(name for one in annotations for name, _ in _answers(one)))
    computed = {name: partial(_agreed_answer, name) for name in controls}
    imported = [str(keys[-1]) for r in records for keys in nested_fields({"data": r["data"]})]
    if not controls and not usual("label", imported):  # only later tasks can have been annotated
        computed = {"annotations": partial(_agreed_answer, None)}
    return Export(labels=tuple(computed), computed=computed, ignored=r"(?!data\.).*")


def _answers(annotation: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The name of each control that labels the whole text, and its labels or its number."""
    for result in _dicts(annotation.get("result")):
        value = result.get("value")
        if isinstance(value, dict) and value.get("start") is None:  # otherwise it is for a span
            numbers = [value[key] for key in ("rating", "number") if value.get(key) is not None]
            answer = str(numbers[0]) if numbers else as_choices(value)
            if answer is not None:
                yield str(result.get("from_name") or "annotations"), answer


def _agreed_answer(control: str | None, record: Record) -> Any:
    """The ground truth if there is one, or else the answer of the most annotators."""
    done = [one for one in _dicts(record["annotations"]) if not one.get("was_cancelled")]
    votes: Counter[Any] = Counter()
    for annotation in [one for one in done if one.get("ground_truth")] or done:
        answers = [found for name, found in _answers(annotation) if control in (name, None)]
        if answers[1:]:
            raise BadCell("answers to several questions")
        answer = answers[0] if answers else ()
        votes[tuple(sorted(answer)) if isinstance(answer, tuple) else answer] += 1
    if not votes:
        raise BadCell(NO_LABEL)
    (answer, n_votes), *others = votes.most_common(2)
    if others and others[0][1] == n_votes:
        raise BadCell("annotators who disagree")
    return list(answer) if isinstance(answer, tuple) else answer


def _flat_label_studio(table: Table, guide: Guide) -> Export:
    """The CSV, TSV and JSON-MIN exports, which have a row for each annotation."""
    return Export(
        ignored=r"annotator|lead.time|(created|updated).at|agreement",
        why_skipped=lambda record: NO_LABEL if record["annotationid"] in (None, "") else None,
    )


# Prodigy

_PRODIGY_SIGNS = set(map(fold, ("_input_hash", "_task_hash", "_view_id", "cats")))
_WHY_NOT_ACCEPTED = {"reject": "rejected in Prodigy", "ignore": "ignored in Prodigy", "": NO_LABEL}


def _answer(record: Record) -> str:
    return str(record["answer"] or "").strip().lower()


def _prodigy(table: Table, guide: Guide) -> Export | None:
    """A row is a question and its answer: either about one `label`, or a choice to `accept`."""
    choices, label = named("accept", table.names), named("label", table.names)
    has_own_columns = bool(choices or label) or not _PRODIGY_SIGNS.isdisjoint(
        map(fold, table.names)
    )
    records = _first_records(table) if guide.labelled and has_own_columns else []
    answers = set(map(_answer, records)) - {""}
    if not answers or not answers <= {"accept", "reject", "ignore"}:
        return None
    options = guide.options
    cats = named("cats", table.names)
    has_labels = choices or cats or usual("label", table.names) or options.label_columns
    if named("answer", options.label_columns):
        return Export(why_skipped=partial(_why_unanswered, None))
    if not has_labels:  # the question was the same throughout, and is not in the rows
        return Export(
            labels=tuple(named("answer", table.names)),
            why_skipped=partial(_why_unanswered, None),
            note="the rows name no label, so Prodigy's answers are the labels",
        )
    asked = {str(record.get("label")) for record in records}
    if options.known_labels:
        is_yes_or_no = {"accept", "reject"} == set(options.known_labels)
    else:
        is_yes_or_no = "reject" in answers
    if is_yes_or_no and label and len(asked) == 1 and not (choices or options.label_columns):
        return Export(
            labels=tuple(named("answer", table.names)),
            why_skipped=partial(_why_unanswered, min(asked)),
            note=f"Prodigy asked only about {listed(list(asked))}, so its answers are the labels",
        )
    return Export(
        labels=tuple(choices or label or cats),
        computed=dict.fromkeys(choices, _chosen_or_asked),
        why_skipped=lambda record: _WHY_NOT_ACCEPTED.get(_answer(record)),
        note="took only the rows that were accepted in Prodigy" if answers != {"accept"} else "",
    )


def _chosen_or_asked(record: Record) -> Any:
    return record.get("label") if record.get("accept") in (None, "") else record["accept"]


def _why_unanswered(label: str | None, record: Record) -> str | None:
    if label is not None and _answer(record) and (other := str(record.get("label"))) != label:
        raise DataError(
            f"Prodigy's first rows ask only about {listed([label])}, but later ones about "
            f"{listed([other])}. To train on the accepted rows, pass --label-column label."
        )
    return None if _answer(record) == "reject" else _WHY_NOT_ACCEPTED.get(_answer(record))


# Layouts whose label column only needs another reading


def _converting(
    convert: Callable[[Any], Any], *columns: str, text: tuple[str, ...] = ()
) -> Callable[[Table, Guide], Export]:
    """`convert` gives the labels in a cell of any of these columns."""

    def labels(name: str, record: Record) -> Any:
        return convert(record.get(name)) or ""  # these tools also list none for an unread text

    def export(table: Table, guide: Guide) -> Export:
        found = [name for column in columns for name in named(column, table.names)]
        return Export(text=text, computed={name: partial(labels, fold(name)) for name in found})

    return export


def _joined_by(separator: str, cell: Any) -> Any:
    if (items := as_list(cell)) is not None:
        return list(items)
    return split_at(cell.strip(), [separator]) if isinstance(cell, str) else cell


def _filled(cells: Any) -> list[Any]:
    return [cell for cell in (cells if isinstance(cells, list) else [cells]) if cell]


def _names(cell: Any) -> Any:
    return value_at(cell, "name") or cell


def _spacy(table: Table, guide: Guide) -> Export | None:
    return None if usual("label", table.names) else Export(labels=tuple(named("cats", table.names)))


class _Layout(NamedTuple):
    tool: str
    columns: tuple[str, ...]  # all of these must be present
    export: Callable[[Table, Guide], Export | None]  # None if the cells say that it is not


_LAYOUTS = (
    _Layout("Label Studio", ("data", "annotations"), _label_studio),
    _Layout("Label Studio", ("annotation_id", "annotator"), _flat_label_studio),
    _Layout("Prodigy", ("answer",), _prodigy),
    _Layout("spaCy", ("text", "cats"), _spacy),
    _Layout(
        "doccano",
        ("id", "text", "label", "Comments"),
        _converting(partial(_joined_by, "#"), "label"),
    ),
    _Layout(
        "Zendesk",
        ("Subject", "Tags", "Via"),
        _converting(partial(_joined_by, " "), "Tags", text=("Description", "Subject")),
    ),
    _Layout(
        "Jira",
        ("Issue key", "Summary"),
        _converting(
            _filled, "Labels", "Components", "Component/s", text=("Description", "Summary")
        ),
    ),
    _Layout(
        "GitHub",
        ("number", "title", "body", "labels"),
        _converting(_names, "labels", text=("body",)),
    ),
)


def recognise(table: Table, guide: Guide, earlier: Export = PLAIN) -> Export:
    """The layout of a table. A later file from the same tool is read as the `earlier` one was."""
    if ["row", "text"] in (table.names[:2], table.names[1:3]):
        return _OWN_SHEET  # its edited labels outrank those of the tool that the rows came from
    names = set(map(fold, table.names))
    for tool, columns, make in () if table.roles else _LAYOUTS:
        if names.issuperset(map(fold, columns)) and (export := make(table, guide)):
            if not guide.labelled:  # every row gets a prediction, whatever its label
                return Export(tool=tool, text=export.text, ignored=export.ignored)
            if tool == earlier.tool and earlier.labels and export.ignored == earlier.ignored:
                return replace(earlier, note="")
            return replace(export, tool=tool)
    return PLAIN
