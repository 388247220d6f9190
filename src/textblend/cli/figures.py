"""`evaluate`'s figures on a terminal."""

from collections.abc import Iterable, Mapping
from typing import Any

from rich import box
from rich.table import Table

from textblend.cli.output import counted, print_facts, stdout
from textblend.evaluation.report.figures import (
    BIAS_FIGURES,
    IDENTITY_FIGURES,
    LABEL_FIGURES,
    headlines,
    number,
)
from textblend.text.escaping import printable

MAX_NAME = 60
_MAX_LABELS = 30

Figures = Mapping[str, Any]
Formats = Mapping[str, tuple[str, str]]


def print_figures(figures: Figures) -> None:
    facts = _facts(figures, headlines(figures))
    if share := figures.get("training_overlap"):  # beside the figures, wherever they are copied to
        facts.insert(1, ("Training data", f"about {max(share, 0.01):.0%} of these texts"))
    print_facts(facts)
    if per_label := figures.get("labels"):
        commonest = sorted(per_label.items(), key=lambda item: -item[1]["n"])
        _print_table("Label", commonest[:_MAX_LABELS], LABEL_FIGURES)
        if (n_more := len(per_label) - _MAX_LABELS) > 0:
            stdout.print(f"and {counted(n_more, 'more label')}, which --json lists")
    if bias := figures.get("bias"):
        stdout.print()
        positive = "Positive label", bias["positive_label"][:MAX_NAME]
        print_facts([positive, *_facts(bias, BIAS_FIGURES)])
        _print_table("Identity", bias["identities"].items(), IDENTITY_FIGURES)


def _facts(figures: Figures, formats: Formats) -> list[tuple[str, str]]:
    return [(name, number(figures[key], spec)) for key, (name, spec) in formats.items()]


def _print_table(subject: str, rows: Iterable[tuple[str, Figures]], formats: Formats) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(subject, overflow="fold")
    for heading, _ in formats.values():
        table.add_column(heading, justify="right", overflow="fold")
    for name, figures in rows:
        table.add_row(printable(name[:MAX_NAME]), *(cell for _, cell in _facts(figures, formats)))
    stdout.print()
    stdout.print(table)
