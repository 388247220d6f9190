"""textblend train"""

import dataclasses
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.cli import options, torchrun
from textblend.cli.answers import MinPrecision, describe_abstention
from textblend.cli.inputs import require_train_extra, unlabelled_texts, validation_rows
from textblend.cli.options import option
from textblend.cli.output import counted, notice, report_reading, stdout
from textblend.cli.paths import check_output
from textblend.cli.results import results_table, verdict
from textblend.cli.settings import merge_settings, named_keys, notice_unused
from textblend.config import CONFIG_PARSERS, parse_class_weights
from textblend.data.options import ReadOptions
from textblend.data.reader import expand, read_labelled
from textblend.errors import ConfigError

_BUDGET_TOLERANCE = 1.15
_TOO_FEW_STEPS = 100
_MODELS = f"What to train: {', '.join(ARCHITECTURES)}. Default: cnn."
_TEACHERS = (
    "auto (default), none, any --model, a Hugging Face name or folder, a model file, "
    "or a language model to fine-tune."
)


@torchrun.teamwork()
def train(
    data: Annotated[list[str], typer.Argument(metavar="DATA", help="Texts and their labels.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    model: Annotated[str | None, option("--model", "NAME", _MODELS)] = None,
    teacher: Annotated[str | None, option("--teacher", "NAME", _TEACHERS)] = None,
    backward_teacher: Annotated[
        str | None,
        option("--backward-teacher", "LM", "A backward language model, to teach with --teacher."),
    ] = None,
    preset: options.Preset = None,
    vectors: options.Vectors = None,
    recipe: options.Recipe = None,
    max_size: Annotated[
        str | None, option("--max-size", "SIZE", "Find the best student within, say, 1MB.")
    ] = None,
    max_latency: Annotated[
        str | None, option("--max-latency", "TIME", "Find the best within, say, 5us a text.")
    ] = None,
    min_precision: MinPrecision = None,
    ensemble: Annotated[
        bool, options.switch("--ensemble", "Save the weighted mean of teacher and student.")
    ] = False,
    save_teacher: Annotated[
        Path | None, option("--save-teacher", "FILE", "Keep the teacher, for another student.")
    ] = None,
    start_path: Annotated[
        Path | None, options.model_option("--from", "Train this model further on DATA.")
    ] = None,
    unlabelled: options.Unlabelled = None,
    valid: options.Valid = None,
    time_budget: Annotated[
        str | None, option("--time-budget", "TIME", "Such as 90s, 10m (default) or 1h30m.")
    ] = None,
    config: Annotated[
        Path | None,
        option("--config", "FILE", "Settings in TOML or JSON, or a model whose plan to replay."),
    ] = None,
    assignments: options.Assignments = None,
    seed: options.Seed = None,
    class_weight: Annotated[
        list[str] | None,
        option("--class-weight", "WEIGHT", "balanced, or LABEL=NUMBER once for each label."),
    ] = None,
    balanced_sampling: Annotated[
        bool, options.switch("--balanced-sampling", "Draw every label equally often.")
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
    settings = merge_settings(
        config,
        assignments,
        {},
        recipe=recipe,
        preset=preset,
        vectors=vectors,
        max_size=max_size,
        max_latency=max_latency,
        min_precision=min_precision,
        ensemble=ensemble or None,
        model=model,
        teacher=teacher,
        backward_teacher=backward_teacher,
        seed=seed,
        time_budget=time_budget,
        class_weight=parse_class_weights(class_weight) if class_weight else None,
        balanced_sampling=balanced_sampling or None,
    )
    sources = {"data": data, "validation": valid, "unlabelled": unlabelled}
    inputs: dict[str, Any] = {role: expand(paths) for role, paths in sources.items() if paths}
    torchrun.refuse_pipes(name for names in inputs.values() for name in names)
    inputs |= {"teacher": settings.teacher, "vectors": settings.vectors}
    inputs["backward teacher"] = settings.backward_teacher
    if torchrun.is_leader():
        _check_outputs(output, save_teacher, inputs, config, start_path)
    require_train_extra(is_shared=True)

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
    held_out = validation_rows(valid, how, examples) if valid else None
    extra = unlabelled_texts(unlabelled, how) if unlabelled else []
    named = named_keys(config, assignments)
    is_open = teacher is None and "teacher" not in named
    if is_open and (start or (reading.soft and settings.teacher == "auto")):
        settings = dataclasses.replace(settings, teacher="none", teacher_sizes={})
        if not start:
            notice(
                "The labels are probabilities, so no teacher is trained. For one: --teacher auto"
            )
    notice_unused(named, settings)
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
        if torchrun.is_leader():
            trained.save(output)
    record = trained.info()["training"]
    stdout.print(results_table(record))
    stdout.print(verdict(record))
    if about := describe_abstention(trained):
        stdout.print(about)
    notice(f"Wrote {output} after {record['seconds']:.0f} s.")
    steps = record["plan"]["student_steps"] or record["plan"]["alone_steps"]
    is_late = record["seconds"] > _BUDGET_TOLERANCE * settings.time_budget
    if (is_late or steps < _TOO_FEW_STEPS) and not settings.fixes_steps():
        effect = "it was overrun" if is_late else f"the last student had {counted(steps, 'step')}"
        notice(
            f"The time budget of {settings.time_budget:.0f} s is too short for this data: "
            f"{effect}. Give a longer --time-budget."
        )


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
