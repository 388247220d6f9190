"""textblend train"""

import dataclasses
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from textblend.cli.options import Encoding, Format, LabelColumn, TextColumn
from textblend.cli.output import notice, report_reading, stdout
from textblend.cli.paths import check_output
from textblend.cli.results import results_table, verdict
from textblend.config import CONFIG_PARSERS, TrainConfig, parse_duration, read_config
from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled, read_texts
from textblend.data.source import DEFAULT_ENCODING
from textblend.errors import TextBlendError

_TRAIN_EXTRA = ("torch", "transformers", "sklearn", "scipy")
_BUDGET_TOLERANCE = 1.15


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def train(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A file of texts and labels.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    model: Annotated[str | None, _option("--model", "NAME", "What to train: cnn.")] = None,
    teacher: Annotated[
        str | None,
        _option(
            "--teacher", "NAME", "auto (default), bilstm, none, or a Hugging Face name or folder."
        ),
    ] = None,
    unlabelled: Annotated[
        Path | None, _option("--unlabelled", "FILE", "More texts for the teacher to label.")
    ] = None,
    valid: Annotated[
        Path | None, _option("--valid", "FILE", "Validation rows. Default: a tenth of DATA.")
    ] = None,
    time_budget: Annotated[
        str | None, _option("--time-budget", "TIME", "Such as 90s, 10m (default) or 1h30m.")
    ] = None,
    config: Annotated[
        Path | None,
        _option("--config", "FILE", "Settings in TOML or JSON, or a model whose plan to replay."),
    ] = None,
    seed: Annotated[int | None, _option("--seed", "N", "Seeds every choice. Default: 0.")] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = DEFAULT_ENCODING,
    format: Format = None,
) -> None:
    """Train a teacher and blend it into a small, fast model."""
    start = time.perf_counter()
    seconds = None if time_budget is None else parse_duration(time_budget)
    settings = _settings(config, model=model, teacher=teacher, seed=seed, time_budget=seconds)
    inputs = {"data": data, "validation": valid, "unlabelled": unlabelled}
    if config and config.suffix.lower() in CONFIG_PARSERS:  # a model may be trained again in place
        inputs["config"] = config
    check_output(output, inputs)
    if missing := [name for name in _TRAIN_EXTRA if find_spec(name) is None]:
        raise TextBlendError(
            f"Training needs {missing[0]}, which comes with the train extra. "
            'In textblend\'s folder, run: pip install ".[train]"'
        )

    def examples(path: Path, format: str | None) -> list[tuple[str, str]]:
        options = ReadOptions(
            text_columns=tuple(text_column or ()),
            label_columns=tuple(label_column or ()),
            encoding=encoding,
            format=format,
        )
        reading, rows = read_labelled([path], options)
        report_reading(reading)
        return list(zip(rows.texts, map(str, rows.targets), strict=True))

    labelled = examples(data, format)
    held_out = examples(valid, format) if valid else None
    extra = _unlabelled_texts(unlabelled, text_column, encoding) if unlabelled else []

    from textblend.blending import pipeline
    from textblend.cli.progress import stage_bars

    with stage_bars() as reporter:
        trained = pipeline.train(
            labelled,
            settings,
            valid=held_out,
            unlabelled=extra,
            reporter=reporter,
            spent=time.perf_counter() - start,
        )
    trained.save(output)
    record = trained.info()["training"]
    stdout.print(results_table(record))
    stdout.print(verdict(record))
    notice(f"Wrote {output} after {record['seconds']:.0f} s.")
    if record["seconds"] > _BUDGET_TOLERANCE * settings.time_budget and not settings.fixes_steps():
        notice(f"The time budget of {settings.time_budget:.0f} s is too short for this data.")


def _settings(config: Path | None, **flags: Any) -> TrainConfig:
    stored = read_config(config) if config else TrainConfig()
    settings = dataclasses.replace(stored, **{k: v for k, v in flags.items() if v is not None})
    is_model = config is not None and config.suffix.lower() not in CONFIG_PARSERS
    same_teacher = settings.teacher == stored.teacher
    if is_model and not (same_teacher and settings.time_budget == stored.time_budget):
        notice(f"The plan in {config} is for another teacher or time budget. Making a new one.")
        return settings.without_plan()
    if settings.fixes_steps():
        notice(f"Following the steps fixed in {config}, whatever the data and the time they take.")
    return settings


def _unlabelled_texts(path: Path, text_column: list[str] | None, encoding: str) -> list[str]:
    options = ReadOptions(text_columns=tuple(text_column or ()), encoding=encoding)
    reading, texts = read_texts([path], options)
    report_reading(reading)
    notice(f"{path}: read {len(texts):,} unlabelled texts.")
    return texts
