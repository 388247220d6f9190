"""textblend train"""

import dataclasses
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

import textblend
from textblend.cli import options
from textblend.cli.output import notice, report_reading, stdout
from textblend.cli.paths import check_output
from textblend.cli.results import results_table, verdict
from textblend.config import (
    CONFIG_PARSERS,
    TrainConfig,
    parse_class_weights,
    parse_duration,
    read_config,
)
from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import expand, read_labelled, read_texts
from textblend.errors import ConfigError, TextBlendError

_TRAIN_EXTRA = ("torch", "transformers", "sklearn", "scipy")
_BUDGET_TOLERANCE = 1.15
_TOO_FEW_STEPS = 100
_BALANCE: dict[str, Any] = {"class_weight": {}, "balanced_sampling": False}
_TEACHERS = "auto (default), bilstm, none, a Hugging Face name or folder, or a saved teacher."


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def train(
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Texts and their labels.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    model: Annotated[str | None, _option("--model", "NAME", "What to train: cnn.")] = None,
    teacher: Annotated[str | None, _option("--teacher", "NAME", _TEACHERS)] = None,
    save_teacher: Annotated[
        Path | None, _option("--save-teacher", "FILE", "Keep the teacher, for another student.")
    ] = None,
    start_path: Annotated[
        Path | None, _option("--from", "MODEL", "Train this model further on DATA.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, _option("--unlabelled", "FILE", "More texts for the teacher to label.")
    ] = None,
    valid: Annotated[
        list[str] | None, _option("--valid", "FILE", "Validation rows. Default: a tenth of DATA.")
    ] = None,
    time_budget: Annotated[
        str | None, _option("--time-budget", "TIME", "Such as 90s, 10m (default) or 1h30m.")
    ] = None,
    config: Annotated[
        Path | None,
        _option("--config", "FILE", "Settings in TOML or JSON, or a model whose plan to replay."),
    ] = None,
    seed: Annotated[int | None, _option("--seed", "N", "Seeds every choice. Default: 0.")] = None,
    class_weight: Annotated[
        list[str] | None,
        _option("--class-weight", "WEIGHT", "balanced, or LABEL=NUMBER once for each label."),
    ] = None,
    balanced_sampling: Annotated[
        bool, typer.Option("--balanced-sampling", help="Draw every label equally often.")
    ] = False,
    task: options.TaskName = None,
    soft: options.Soft = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    weight_column: options.WeightColumn = None,
    no_header: options.NoHeader = False,
    keep_spellings: options.KeepSpellings = False,
    encoding: options.Encoding = ReadOptions.encoding,
    format: options.Format = None,
) -> None:
    """Train a teacher and blend it into a small, fast model."""
    began = time.perf_counter()
    settings = _settings(
        config,
        model=model,
        teacher=teacher,
        seed=seed,
        time_budget=None if time_budget is None else parse_duration(time_budget),
        class_weight=parse_class_weights(class_weight) if class_weight else None,
        balanced_sampling=balanced_sampling or None,
    )
    sources = {"data": data, "validation": valid, "unlabelled": unlabelled}
    inputs: dict[str, Any] = {role: expand(paths) for role, paths in sources.items() if paths}
    _check_outputs(output, save_teacher, inputs | {"teacher": settings.teacher}, config, start_path)
    if missing := [name for name in _TRAIN_EXTRA if find_spec(name) is None]:
        raise TextBlendError(
            f"Training needs {missing[0]}, which comes with the train extra. "
            'In textblend\'s folder, run: pip install ".[train]"'
        )

    start = textblend.load(start_path) if start_path else None
    how = ReadOptions(
        format=format,
        encoding=encoding,
        text_columns=tuple(text_column or ()),
        label_columns=tuple(label_column or ()),
        weight_column=weight_column,
        task=task or (start.task if start else None),
        soft=soft,
        no_header=no_header,
        merge_labels=not keep_spellings,
        known_labels=tuple(map(str, start.labels)) if start else (),
    )
    reading, examples = read_labelled(data, how)
    report_reading(reading)
    held_out = _validation_rows(valid, how, examples) if valid else None
    extra = _unlabelled_texts(unlabelled, how) if unlabelled else []
    if teacher is None and (start or (reading.soft and settings.teacher == "auto")):
        settings = dataclasses.replace(settings, teacher="none")
        if not start:
            notice(
                "The labels are probabilities, so no teacher is trained. For one: --teacher auto"
            )
    if extra and settings.teacher == "none" and not start:
        notice("With no teacher to label them, the unlabelled texts only shape the vocabulary.")

    from textblend.blending import pipeline
    from textblend.cli.progress import resumable, stage_bars

    with resumable(output) as checkpoints:
        with stage_bars() as reporter:
            trained = pipeline.train(
                examples,
                settings,
                valid=held_out,
                unlabelled=extra,
                start=start,
                teacher_output=save_teacher,
                checkpoints=checkpoints,
                reporter=reporter,
                spent=time.perf_counter() - began,
            )
        trained.save(output)
    record = trained.info()["training"]
    stdout.print(results_table(record))
    stdout.print(verdict(record))
    notice(f"Wrote {output} after {record['seconds']:.0f} s.")
    steps = record["plan"][
        "student_steps" if record["kept"] == "blended student" else "alone_steps"
    ]
    is_late = record["seconds"] > _BUDGET_TOLERANCE * settings.time_budget
    if (is_late or steps < _TOO_FEW_STEPS) and not settings.fixes_steps():
        notice(f"The time budget of {settings.time_budget:.0f} s is too short for this data.")


def _settings(config: Path | None, **flags: Any) -> TrainConfig:
    stored = read_config(config) if config else TrainConfig()
    given = {name: value for name, value in flags.items() if value is not None}
    if given.keys() & _BALANCE.keys():  # either flag replaces the config's choice of the other
        given = _BALANCE | given
    settings = dataclasses.replace(stored, **given)
    is_model = config is not None and config.suffix.lower() not in CONFIG_PARSERS
    same_teacher = settings.teacher == stored.teacher
    if is_model and not (same_teacher and settings.time_budget == stored.time_budget):
        notice(f"The plan in {config} is for another teacher or time budget. Making a new one.")
        return settings.without_plan()
    if settings.fixes_steps():
        notice(f"Following the steps fixed in {config}, whatever the data and the time they take.")
    return settings


def _check_outputs(
    output: Path,
    teacher_output: Path | None,
    inputs: dict[str, Any],
    config: Path | None,
    start: Path | None,
) -> None:
    """The model that is replayed or trained further may be replaced, but only by a model."""
    is_settings = config and config.suffix.lower() in CONFIG_PARSERS
    check_output(output, inputs | {"config": config if is_settings else None})
    if teacher_output:
        check_output(
            teacher_output, inputs | {"config": config, "model": [output, start or output]}
        )
        if teacher_output.resolve() == output.resolve():
            raise ConfigError("Give -o and --save-teacher different names.")


def _validation_rows(paths: list[str], how: ReadOptions, examples: Examples) -> Examples:
    known = tuple(dict.fromkeys([*how.known_labels, *map(str, examples.labels())]))
    how = dataclasses.replace(how, task=examples.task, known_labels=known, weight_column=None)
    reading, rows = read_labelled(paths, how)
    report_reading(reading)
    return rows


def _unlabelled_texts(paths: list[str], how: ReadOptions) -> list[str]:
    how = ReadOptions(text_columns=how.text_columns, encoding=how.encoding, no_header=how.no_header)
    reading, texts = read_texts(paths, how)
    report_reading(reading)
    notice(f"{reading.source}: read {len(texts):,} unlabelled texts.")
    return texts
