"""textblend evaluate"""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

import textblend
from textblend.cli.answers import MinPrecision, Threshold, with_answers
from textblend.cli.figures import MAX_NAME, print_figures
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
    model_option,
    option,
)
from textblend.cli.output import counted, notice, print_json, report_reading
from textblend.cli.report import start_evidence, write_report
from textblend.data.options import ReadOptions
from textblend.data.reader import Reading, stream_labelled, stream_records
from textblend.errors import ConfigError
from textblend.evaluation import metrics
from textblend.evaluation.bias import BiasTally, choose_positive, with_rated_targets
from textblend.report.evidence import Evidence
from textblend.runtime.model import Model

_MAX_NAMED = 5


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
        Path | None, option("--report", "FILE", "Also write a self-contained HTML page.")
    ] = None,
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
    model = with_answers(textblend.load(model_path), min_precision, threshold)
    if soft and model.task == "score":
        raise ConfigError(f"{model_path} gives a score, not probabilities. Leave out --soft.")
    options = ReadOptions(
        text_columns=tuple(text_column or ()),
        label_columns=tuple(label_column or ()),
        task=model.task,
        soft=soft,
        no_header=no_header,
        merge_labels=not keep_spellings,
        known_labels=tuple(map(str, model.labels)),
        format=format,
        encoding=encoding,
    )
    evidence = start_evidence(report, model, [model_path, against], data)
    identities = list(dict.fromkeys(identity_column or ()))
    if positive_label is not None and not identities:
        raise ConfigError("--positive-label is for the bias figures. Pass --identity-column too.")
    positive = choose_positive(model, positive_label) if identities else None

    reading, figures = _measure(model, data, options, evidence, positive, identities)
    figures["skipped"] = reading.n_skipped
    report_reading(reading)
    caveats = list(_caveats(model, reading, figures))
    for caveat in caveats:
        notice(caveat)
    if report and evidence:
        write_report(report, evidence, figures, [model_path, against], reading, caveats)
    if as_json:
        print_json(figures)
    else:
        print_figures(figures)


def _measure(
    model: Model,
    data: list[str],
    options: ReadOptions,
    evidence: Evidence | None,
    positive: str | None,
    identities: list[str],
) -> tuple[Reading, dict[str, Any]]:
    watchers: list[metrics.Watcher] = [evidence] if evidence else []
    if not watchers and positive is None:  # bare rows are quicker to make than records
        reading, rows = stream_labelled(data, options)
        return reading, metrics.evaluate(model, rows)
    reading, records = stream_records(data, options, identities)
    if positive is None:
        return reading, metrics.evaluate_watched(model, records, watchers)
    bias = BiasTally(model, positive, identities)
    records = with_rated_targets(reading, records, model, positive)
    figures = metrics.evaluate_watched(model, records, [*watchers, bias])
    return reading, figures | {"bias": bias.figures()}


def _caveats(model: Model, reading: Reading, figures: Mapping[str, Any]) -> Iterator[str]:
    if n_unseen := figures.get("unseen_rows"):
        yield (
            f"Counted {counted(n_unseen, 'row')} as wrong, "
            f"for a label that the model never saw: {_some(figures['unseen_labels'])}."
        )
    named = set(reading.label_names) if model.task == "multi" else None
    if named and (absent := [label for label in map(str, model.labels) if label not in named]):
        yield f"Took as false in every row the labels that have no column: {_some(absent)}."
    if figures.get("approximate"):
        estimated = "ROC-AUC is" if model.task == "multi" else "Correlation and overlap are"
        yield f"{estimated} estimated, since there are too many rows to rank in memory."
    if bias := figures.get("bias"):
        if bias["approximate"]:
            yield "The bias figures are estimated, since there are too many rows to rank in memory."
        if lacking := [name for name, row in bias["identities"].items() if None in row.values()]:
            yield (
                "There is no Jigsaw score, since it needs positive and negative rows both with and "
                f"without each identity. These lack some: {_some(lacking)}."
            )


def _some(labels: Collection[str]) -> str:
    names = ", ".join(repr(label[:MAX_NAME]) for label in islice(labels, _MAX_NAMED))
    return names + (f" and {len(labels) - _MAX_NAMED:,} more" if len(labels) > _MAX_NAMED else "")
