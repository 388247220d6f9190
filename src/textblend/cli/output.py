"""Results go to standard output and notices to standard error. Users' text stays text."""

import json
import re
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

from textblend.data.reader import Reading

stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey. The escapes are valid JSON."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def notice(message: str) -> None:
    stderr.print(printable(message), soft_wrap=True)


def report_reading(data: Reading) -> None:
    """Say which columns were taken and which rows were left out."""
    report_columns(data)
    for phrase in data.describe_skipped():
        notice(f"{data.source}: skipped {phrase}.")


def report_columns(data: Reading) -> None:
    if data.text_columns:
        label = "".join(f", label from {name!r}" for name in data.label_columns)
        notice(f"{data.source}: text from column {data.text_columns[0]!r}{label}.")
    if data.n_title_rows:
        notice(f"{data.source}: ignored {counted(data.n_title_rows, 'row')} above the header.")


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
