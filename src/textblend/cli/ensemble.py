"""textblend ensemble"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table

import textblend
from textblend.cli.shared.options import (
    Encoding,
    Format,
    KeepSpellings,
    LabelColumn,
    NoHeader,
    Soft,
    TextColumn,
    WeightColumn,
    model_file,
)
from textblend.cli.shared.output import notice, notices, stdout
from textblend.data.options import ReadOptions
from textblend.data.output_paths import check_output
from textblend.data.reader import read_labelled
from textblend.data.sources import expand
from textblend.data.split import without_repeats
from textblend.errors import ConfigError
from textblend.extras import require_extra
from textblend.inference.ensemble import check_compatible, ensemble_model, normalise_weights
from textblend.runtime.model import Model
from textblend.runtime.overlap import TextSketch
from textblend.tasks import HEADLINES, TASKS
from textblend.text.escaping import printable
from textblend.units import counted


def ensemble(
    model_paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL",
            parser=model_file,
            help="Two or more models with the same task and labels.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the ensemble.")
    ],
    weights: Annotated[
        str | None,
        typer.Option(
            "--weights", metavar="LIST", help="One for each model, such as 0.4,0.6. Default: equal."
        ),
    ] = None,
    valid: Annotated[
        list[str] | None,
        typer.Option(
            "--valid",
            metavar="FILE",
            help="Tune the weights and thresholds on these labelled texts.",
        ),
    ] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    weight_column: WeightColumn = None,
    soft: Soft = False,
    no_header: NoHeader = False,
    keep_spellings: KeepSpellings = False,
    format: Format = None,
    encoding: Encoding = ReadOptions.encoding,
) -> None:
    """Join models into one that gives the weighted mean of their probabilities or scores."""
    if len(model_paths) < 2:
        raise ConfigError("An ensemble needs two or more models.")
    if weights is not None and valid:
        raise ConfigError("Give either --weights or --valid, not both.")
    if not valid and any(
        [text_column, label_column, weight_column, soft, no_header, keep_spellings, format]
    ):
        raise ConfigError("The flags that say how to read data go with --valid.")
    shares = _parse_weights(weights, len(model_paths))
    check_output(output, {"model": model_paths, "validation": expand(valid) if valid else None})
    if valid:
        require_extra("train", "--valid", "torch", "sklearn", "scipy")
    names, models = list(map(str, model_paths)), list(map(textblend.load, model_paths))
    check_compatible(models, names)
    first = models[0]
    task = TASKS[first.task]
    if not task.has_labels and any(model.labels != first.labels for model in models):
        notice(f"The models' scores have different names. The ensemble's is {first.labels[0]!r}.")

    if valid:
        if soft and not task.has_labels:
            raise ConfigError("These models give a score, not probabilities. Leave out --soft.")
        options = ReadOptions.from_arguments(
            text_column=text_column,
            label_column=label_column,
            weight_column=weight_column,
            task=first.task,
            soft=soft,
            no_header=no_header,
            keep_label_spellings=keep_spellings,
            known_labels=first.labels,
            format=format,
            encoding=encoding,
        )
        joined, shares, scores = _tune(models, names, valid, options)
    else:
        joined, scores = ensemble_model(models, shares), {}
        if task.has_labels:
            notice("Without --valid the ensemble is not calibrated, and has no --min-precision.")
    joined.save(output)
    rows = zip([*names, "ensemble"], [*models, joined], [*shares, 1.0], strict=True)
    _print_table(
        [(name, model.architecture, f"{share:.3f}") for name, model, share in rows], scores
    )
    if valid and task.has_labels:
        notice("The weights minimise cross-entropy, so the most accurate may not weigh the most.")
    for name, share in zip(names, shares, strict=True):
        if not share:
            notice(f"Left out {name}, whose weight is 0.")
    notice(f"Wrote {output}.")


def _parse_weights(weights: str | None, n_models: int) -> list[float]:
    try:
        numbers = [1.0] * n_models if weights is None else list(map(float, weights.split(",")))
    except ValueError:
        raise ConfigError(f"--weights takes numbers such as 0.4,0.6, not {weights!r}.") from None
    return normalise_weights(numbers, n_models)


def _tune(
    models: Sequence[Model], names: Sequence[str], valid: list[str], options: ReadOptions
) -> tuple[Model, list[float], dict[str, list[str]]]:
    """The ensemble, its weights, and a column of the models' scores and then its own."""
    reading, examples = read_labelled(valid, options)
    reading.report(notices)
    if TASKS[reading.task].has_labels:
        known, found = set(options.known_labels), set(map(str, examples.labels()))
        if unknown := sorted(found - known):
            more = f" and {counted(len(unknown) - 1, 'other')}" if unknown[1:] else ""
            notice(f"The models never saw the label {unknown[0]!r:.60}{more}.")
    sketch = TextSketch(examples.texts)
    for model, name in zip(models, names, strict=True):
        if share := sketch.share_seen_by(model):
            notice(
                f"{name} was trained on about {share:.0%} of the validation texts, "
                "which flatters its score and its weight."
            )
    from textblend.supervised.ensembles import tune_ensemble

    tuned = tune_ensemble(models, without_repeats(examples, notice))
    metric, spec = HEADLINES[tuned.metric]
    scores = [f"{score:{spec}}" for score in (*tuned.member_scores, tuned.score)]
    return tuned.model, tuned.weights, {f"Validation {metric}": scores}


def _print_table(rows: Sequence[tuple[str, str, str]], scores: dict[str, list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Model", overflow="fold")
    table.add_column("Architecture")
    for heading in ("Weight", *scores):
        table.add_column(heading, justify="right")
    for row, *cells in zip(rows, *scores.values(), strict=True):
        table.add_row(*map(printable, row), *cells)
    stdout.print(table)
