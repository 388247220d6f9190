"""textblend evaluate"""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

import textblend
from textblend.cli.answers import MinPrecision, Threshold, with_answers
from textblend.cli.options import (
    AsJson,
    Encoding,
    Format,
    KeepSpellings,
    LabelColumn,
    ModelPath,
    NoHeader,
    Soft,
    TextColumn,
)
from textblend.cli.output import (
    counted,
    notice,
    print_facts,
    print_json,
    report_reading,
    stdout,
)
from textblend.data.options import ReadOptions
from textblend.data.reader import stream_labelled
from textblend.errors import ConfigError
from textblend.evaluation import metrics
from textblend.text.escaping import printable

_MAX_NAMED = 5
_MAX_TABLE_ROWS = 30
_MAX_NAME = 60

# A figure's key, and its name and format on a terminal.
_FIGURES = {
    "n": ("Rows", ","),
    "accuracy": ("Accuracy", ".2%"),
    "macro_f1": ("Macro F1", ".2%"),
    "micro_f1": ("Micro F1", ".2%"),
    "roc_auc": ("Mean ROC-AUC", ".4f"),
    "ece": ("Calibration error", ".2%"),
    "coverage": ("Coverage", ".2%"),
    "precision": ("Precision of its answers", ".2%"),
    "cross_entropy": ("Cross-entropy", ".4f"),
    "spearman": ("Spearman correlation", ".4f"),
    "top_overlap": ("Top 10% overlap", ".2%"),
    "rmse": ("Root mean squared error", ",.5g"),
    "mae": ("Mean absolute error", ",.5g"),
}
_LABEL_FIGURES = {
    "n": ("Rows", ","),
    "threshold": ("Threshold", ".3f"),
    "precision": ("Precision", ".1%"),
    "recall": ("Recall", ".1%"),
    "f1": ("F1", ".1%"),
    "roc_auc": ("ROC-AUC", ".4f"),
}


def evaluate(
    model_path: ModelPath,
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...",
            help="Labelled texts: files, folders, globs, or - for standard input.",
        ),
    ],
    as_json: AsJson = False,
    min_precision: MinPrecision = None,
    threshold: Threshold = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    soft: Soft = False,
    no_header: NoHeader = False,
    keep_spellings: KeepSpellings = False,
    format: Format = None,
    encoding: Encoding = ReadOptions.encoding,
) -> None:
    """Measure a model on labelled texts, with the figures that suit its task."""
    model = with_answers(textblend.load(model_path), min_precision, threshold)
    if soft and model.task == "score":
        raise ConfigError(f"{model_path} gives a score, not probabilities. Leave out --soft.")
    labels = tuple(map(str, model.labels))
    options = ReadOptions(
        text_columns=tuple(text_column or ()),
        label_columns=tuple(label_column or ()),
        task=model.task,
        soft=soft,
        no_header=no_header,
        merge_labels=not keep_spellings,
        known_labels=labels,
        format=format,
        encoding=encoding,
    )
    reading, rows = stream_labelled(data, options)
    figures = metrics.evaluate(model, rows)
    report_reading(reading)
    if n_unseen := figures.get("unseen_rows"):
        notice(
            f"Counted {counted(n_unseen, 'row')} as wrong, "
            f"for a label that the model never saw: {_some(figures['unseen_labels'])}."
        )
    named = set(reading.label_names) if model.task == "multi" else None
    if named and (absent := [label for label in labels if label not in named]):
        notice(f"Took as false in every row the labels that have no column: {_some(absent)}.")
    if figures.get("approximate"):
        estimated = "ROC-AUC is" if model.task == "multi" else "Correlation and overlap are"
        notice(f"{estimated} estimated, since there are too many rows to rank in memory.")
    if as_json:
        print_json({**figures, "skipped": reading.n_skipped})
    else:
        _print_figures(figures)


def _print_figures(figures: Mapping[str, Any]) -> None:
    per_label = figures.get("labels")
    shown = _FIGURES | ({"accuracy": ("Exact match", ".2%")} if per_label else {})
    print_facts(
        (name, _number(figures[key], spec)) for key, (name, spec) in shown.items() if key in figures
    )
    if not per_label:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column("Label", overflow="fold")
    for heading, _ in _LABEL_FIGURES.values():
        table.add_column(heading, justify="right", overflow="fold")
    for label in sorted(per_label, key=lambda label: -per_label[label]["n"])[:_MAX_TABLE_ROWS]:
        cells = (_number(per_label[label][key], spec) for key, (_, spec) in _LABEL_FIGURES.items())
        table.add_row(printable(label[:_MAX_NAME]), *cells)
    stdout.print()
    stdout.print(table)
    if (n_more := len(per_label) - _MAX_TABLE_ROWS) > 0:
        stdout.print(f"and {counted(n_more, 'more label')}, which --json lists")


def _number(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec)


def _some(labels: Collection[str]) -> str:
    names = ", ".join(repr(label[:_MAX_NAME]) for label in islice(labels, _MAX_NAMED))
    return names + (f" and {len(labels) - _MAX_NAMED:,} more" if len(labels) > _MAX_NAMED else "")
