"""The table that shows what blending bought."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from textblend.cli.output import printable

_FEW_VALIDATION_ROWS = 200


def results_table(record: Mapping[str, Any]) -> Table:
    """Teacher, lone student and blended student, from a model's training record."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("")
    for heading in ("Validation accuracy", "Size", "µs per text"):
        table.add_column(heading, justify="right")
    for result in record["results"]:
        kept, microseconds = result["name"] == record["kept"], result["microseconds"]
        table.add_row(
            Text(printable(result["name"]) + (" (kept)" if kept else "")),
            f"{result['accuracy']:.1%}",
            f"{result['bytes'] / 1e6:,.1f} MB",
            f"{microseconds:,.{0 if microseconds >= 100 else 1}f}",
            style="bold" if kept else None,
        )
    return table


def verdict(record: Mapping[str, Any]) -> str:
    """The table's conclusion in words."""
    accuracy = {result["name"]: result["accuracy"] for result in record["results"]}
    if "blended student" not in accuracy:
        words = "There was no teacher, so the student was trained alone."
    elif (gain := accuracy["blended student"] - accuracy["student alone"]) > 0:
        words = f"Blending bought {100 * gain:.2f} points over the student alone."
    elif gain == 0:
        words = f"Blending bought no accuracy. Kept the {record['kept']}, whose loss is lower."
    else:
        words = "Blending bought nothing, so the student trained alone was kept."
    if (n_valid := record["plan"]["n_valid"]) < _FEW_VALIDATION_ROWS:
        words += f" Validation is small: one row of its {n_valid} is {100 / n_valid:.1f} points."
    return words
