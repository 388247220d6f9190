"""textblend evaluate"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import textblend
from textblend.cli.figures import MAX_NAME, print_figures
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
    with_answers,
)
from textblend.cli.output import counted, notice, notices, print_json
from textblend.cli.report import start_evidence, write_report
from textblend.data.options import ReadOptions
from textblend.data.reader import Reading, stream_labelled, stream_records
from textblend.errors import ConfigError
from textblend.evaluation import metrics
from textblend.evaluation.bias import BiasTally, choose_positive, with_rated_targets
from textblend.evaluation.report.evidence import Evidence
from textblend.runtime.model import Model
from textblend.runtime.overlap import TextSketch, stored_sketches

_MAX_NAMED = 5
_OVERLAPS = {"training_overlap": "the model's", "against_training_overlap": "the other model's"}

Row = TypeVar("Row")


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
    evidence = start_evidence(report, model, [model_path, against], data, no_texts)
    identities = list(dict.fromkeys(identity_column or ()))
    if positive_label is not None and not identities:
        raise ConfigError("--positive-label is for the bias figures. Pass --identity-column too.")
    positive = choose_positive(model, positive_label) if identities else None

    models = {"training_overlap": model}
    if evidence and evidence.rival:
        models["against_training_overlap"] = evidence.rival
    # Hashing the texts takes time and memory, so it is done only if there is a use for it.
    sketch = TextSketch() if any(map(stored_sketches, models.values())) else None

    reading, figures = _measure(model, data, options, evidence, positive, identities, sketch)
    figures["skipped"] = reading.n_skipped
    for key, one in models.items():
        figures[key] = sketch.share_seen_by(one) if sketch and stored_sketches(one) else None
    reading.report(notices)
    warnings = list(_overlap_warnings(figures))
    for caveat in *_caveats(model, reading, figures), *warnings:
        notice(caveat)
    if report and evidence:
        caveats = list(_caveats(model, reading, figures, may_quote=not no_texts))
        paths = [model_path, against]
        write_report(
            report, evidence, figures, paths, data, reading, caveats=caveats, warnings=warnings
        )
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
    sketch: TextSketch | None,
) -> tuple[Reading, dict[str, Any]]:
    watchers: list[metrics.Watcher] = [evidence] if evidence else []
    if not watchers and positive is None:  # bare rows are quicker to make than records
        reading, rows = stream_labelled(data, options)
        return reading, metrics.evaluate(model, _sketched(rows, itemgetter(0), sketch))
    reading, records = stream_records(data, options, identities)
    records = _sketched(records, lambda record: record.example[0], sketch)
    if positive is None:
        return reading, metrics.evaluate_watched(model, records, watchers)
    bias = BiasTally(model, positive, identities)
    records = with_rated_targets(reading, records, model, positive)
    figures = metrics.evaluate_watched(model, records, [*watchers, bias])
    return reading, figures | {"bias": bias.figures()}


def _sketched(
    rows: Iterator[Row], text_of: Callable[[Row], str], sketch: TextSketch | None
) -> Iterator[Row]:
    """The same rows, whose texts go into `sketch` as they pass."""
    for row in rows:
        if sketch:
            sketch.add([text_of(row)])
        yield row


def _overlap_warnings(figures: Mapping[str, Any]) -> Iterator[str]:
    for key, whose in _OVERLAPS.items():
        if share := figures.get(key):
            yield (
                f"About {max(share, 0.01):.0%} of these texts are {whose} training data, so its "
                "figures are likely to be better than on new texts. Evaluate on rows that were "
                "kept out of training."
            )


def _caveats(
    model: Model, reading: Reading, figures: Mapping[str, Any], *, may_quote: bool = True
) -> Iterator[str]:
    if n_unseen := figures.get("unseen_rows"):
        n_right = figures.get("unseen_abstained", 0)
        right = f" and {n_right:,} where it abstained as right" if n_right else ""
        names = f": {_some(figures['unseen_labels'])}" if may_quote else ""
        yield (
            f"Counted {counted(n_unseen - n_right, 'row')} as wrong{right}, "
            f"for a label that the model never saw{names}."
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
