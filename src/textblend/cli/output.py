"""Results go to standard output and notices to standard error. Users' text stays text."""

import json
from collections.abc import Iterable
from itertools import islice

from rich.console import Console
from rich.table import Table

from textblend.data.reading import Reading
from textblend.data.schema.names import listed
from textblend.text.escaping import printable

stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)

_MAX_MERGES_LISTED = 5
_TASKS = {"single": "one label", "multi": "any number of labels", "score": "a score"}


def notice(message: str) -> None:
    stderr.print(printable(message), soft_wrap=True)


def report_reading(reading: Reading) -> None:
    """Say which columns and task were taken, and what was merged or left out."""
    report_columns(reading)
    if reading.is_labelled:
        soft = ", given as probabilities" if reading.soft else ""
        meaning = f"each text has {_TASKS[reading.task]}{soft}"
        notice(f"{reading.source}: the task is {reading.task}: {meaning}.")
    if reading.merged:
        pairs = islice(reading.merged.items(), _MAX_MERGES_LISTED)
        merges = ", ".join(f"{listed([spelling])} as {listed([kept])}" for spelling, kept in pairs)
        n_more = len(reading.merged) - _MAX_MERGES_LISTED
        more = f" and {counted(n_more, 'more spelling')}" if n_more > 0 else ""
        notice(
            f"{reading.source}: read the label {merges}{more}. "
            "To keep them apart, pass --keep-label-spellings."
        )
    for phrase in reading.describe_skipped():
        notice(f"{reading.source}: skipped {phrase}.")


def report_columns(reading: Reading) -> None:
    """Say how the files are being read. Notes on files still to be opened follow as they arise."""
    weights = () if reading.weight_column is None else (reading.weight_column,)
    roles = {"text": reading.text_columns, "label": reading.label_columns, "weight": weights}
    phrases = [
        f"{role} from column{'s' * (len(names) > 1)} {listed(names)}"
        + (" (judged by content)" if names[0] in reading.by_content else "")
        for role, names in roles.items()
        if names
    ]
    if phrases:
        notice(f"{reading.source}: {', '.join(phrases)}.")
    for note in reading.notes:
        notice(note)
    reading.on_note = notice


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    """Print names and values in two columns."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts:
        table.add_row(printable(name), printable(value))
    stdout.print(table)
