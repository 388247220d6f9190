"""textblend evaluate"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from textblend import api
from textblend.cli.options import (
    AsJson,
    Encoding,
    Format,
    KeepSpellings,
    LabelColumn,
    MinPrecision,
    ModelPath,
    NoHeader,
    Soft,
    TextColumn,
    Threshold,
    model_option,
    option,
    switch,
    with_abstention,
)
from textblend.cli.output import notice, notices, print_facts, print_json, stdout
from textblend.data.options import ReadOptions
from textblend.data.output_paths import check_output
from textblend.data.sources import Files, expand
from textblend.errors import ConfigError
from textblend.evaluation.metrics import (
    BIAS_METRICS,
    IDENTITY_METRICS,
    LABEL_METRICS,
    Figures,
    Metric,
    metrics_in,
)
from textblend.evaluation.result import require_report_packages
from textblend.text.escaping import printable
from textblend.units import counted

_MAX_LABELS = 30
_MAX_NAME = 60  # characters


def evaluate(
    model_path: ModelPath,
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA",
            help="Labelled texts: files, folders, patterns, or - for standard input.",
        ),
    ],
    as_json: AsJson = False,
    report: Annotated[
        Path | None, option("--report", "FILE", "Also write an HTML page, which quotes some rows.")
    ] = None,
    no_texts: Annotated[
        bool, switch("--no-texts", "Leave every text of the data out of the report.")
    ] = False,
    against: Annotated[
        Path | None, model_option("--against", "Another model to compare with in the report.")
    ] = None,
    identity_column: Annotated[
        list[str] | None,
        option(
            "--identity-column",
            "NAME",
            "Column that marks a subgroup, for Jigsaw's bias figures. Repeat it for several.",
        ),
    ] = None,
    positive_label: Annotated[
        str | None,
        option("--positive-label", "LABEL", "The label to detect, for the bias figures."),
    ] = None,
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
    model = with_abstention(api.load(model_path), min_precision, threshold)
    if report:
        check_output(report, {"model": model_path, "other model": against, "input": expand(data)})
        if report.suffix.lower() not in ("", ".html", ".htm"):
            raise ConfigError(
                f"A report is a web page, not {report.suffix}. End its name in .html."
            )
        require_report_packages()
    elif against:
        raise ConfigError("--against adds to the report. Pass --report FILE too.")
    elif no_texts:
        raise ConfigError("--no-texts is for the report. Pass --report FILE too.")

    result = api.evaluate(
        model,
        Files(data),
        against=against,
        positive_label=positive_label,
        identity_column=identity_column,
        text_column=text_column,
        label_column=label_column,
        soft=soft,
        no_header=no_header,
        keep_label_spellings=keep_spellings,
        encoding=encoding,
        format=format,
        keep_errors=False,
        keep_report=report is not None,
        progress=notices,
    )

    if report:
        result.to_html(report, texts=not no_texts, model_name=model_path.name)
        if result.report_quotes_rows and not no_texts:
            notice(f"Wrote {report}. It quotes rows of the data. --no-texts leaves them out.")
        else:
            notice(f"Wrote {report}. It quotes no row of the data.")
    if as_json:
        print_json(result.to_dict())
    else:
        _print_figures(result.to_dict())


def _print_figures(figures: Figures) -> None:
    facts = [("Rows", f"{figures['n']:,}")]
    if share := figures["training_overlap"]:  # among the figures, so that it is copied with them
        facts.append(("Training data", f"about {max(share, 0.01):.0%} of these texts"))
    print_facts(facts + _shown(figures, metrics_in(figures)))
    if per_label := figures.get("labels"):
        commonest = sorted(per_label.items(), key=lambda item: -item[1]["n"])
        _print_table("Label", commonest[:_MAX_LABELS], LABEL_METRICS)
        if (n_more := len(per_label) - _MAX_LABELS) > 0:
            stdout.print(f"and {counted(n_more, 'more label')}, which --json lists")
    if bias := figures.get("bias"):
        stdout.print()
        positive = "Positive label", bias["positive_label"][:_MAX_NAME]
        print_facts([positive, *_shown(bias, BIAS_METRICS)])
        _print_table("Identity", bias["identities"].items(), IDENTITY_METRICS)


def _shown(figures: Figures, metrics: Mapping[str, Metric]) -> list[tuple[str, str]]:
    """Each metric's title and formatted value."""
    return [(metric.title, metric.show(figures[key])) for key, metric in metrics.items()]


def _print_table(
    subject: str, rows: Iterable[tuple[str, Figures]], metrics: Mapping[str, Metric]
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(subject, overflow="fold")
    for metric in metrics.values():
        table.add_column(metric.title, justify="right", overflow="fold")
    for name, figures in rows:
        table.add_row(printable(name[:_MAX_NAME]), *(cell for _, cell in _shown(figures, metrics)))
    stdout.print()
    stdout.print(table)
