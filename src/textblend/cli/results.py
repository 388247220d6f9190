"""The table that shows what blending bought."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from textblend.evaluation.metrics import HEADLINES
from textblend.text.escaping import printable
from textblend.units import show_size

_FEW_VALIDATION_ROWS = 200


def results_table(record: Mapping[str, Any]) -> Table:
    """Teacher, lone student and blended student, from a model's training record."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("")
    metric, weighted = record["metric"], "weighted " if record["weighted"] else ""
    title, spec = HEADLINES[metric]
    for heading in (f"Validation {weighted}{title}", "Size", "µs per text"):
        table.add_column(heading, justify="right")
    for result in record["results"]:
        kept, microseconds = result["name"] == record["kept"], result["microseconds"]
        table.add_row(
            Text(printable(result["name"]) + (" (kept)" if kept else "")),
            format(result[metric], spec),
            show_size(result["bytes"]),
            f"{microseconds:,.{0 if microseconds >= 100 else 1}f}",
            style="bold" if kept else None,
        )
    return table


def verdict(record: Mapping[str, Any]) -> str:
    """The table's conclusion in words."""
    metric, n_valid = record["metric"], record["plan"]["n_valid"]
    scores = {result["name"]: result[metric] for result in record["results"]}
    name = HEADLINES[metric].title

    def amount(gain: float) -> str:
        return f"{100 * gain:.2f} points" if metric == "accuracy" else f"{gain:.4f} in {name}"

    if "before" in scores:
        gain = scores["trained further"] - scores["before"]
        words = f"On these rows, training further {'cost' if gain < 0 else 'bought'} "
        words += f"{amount(abs(gain))}."
    elif "blended student" not in scores:
        words = "There was no teacher, so the student was trained alone."
    elif "student alone" not in scores:
        words = "No student was trained alone, so what blending bought is unknown."
    elif (gain := scores["blended student"] - scores["student alone"]) > 0:
        words = f"Blending bought {amount(gain)} over the student alone."
    elif gain == 0:
        words = f"Blending bought no {name}. The student with the lower loss was taken."
    else:
        words = "Blending bought nothing, so the student trained alone was kept."
    if record.get("cut_short") and "Blending bought no" in words:
        words = "The blended student had too few steps to show what blending buys."
    if record["kept"].startswith("trial"):
        words = f"No finished student proved to fit the limits, so {record['kept']} was kept."
    if "ensemble" in scores:
        weight = record["results"][-1]["teacher_weight"]
        words += f" The ensemble gives the teacher a weight of {weight:.2f}."
    if n_valid < _FEW_VALIDATION_ROWS:
        words += f" Validation is small: one row is {1 / n_valid:.1%} of its {n_valid}."
    return words
