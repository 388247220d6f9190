"""textblend train"""

import dataclasses
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.cli import options, torchrun
from textblend.cli.devices import Device
from textblend.cli.inputs import require_train_extra
from textblend.cli.options import MinPrecision, Threshold, describe_abstention, option
from textblend.cli.output import notice, notices, stdout
from textblend.cli.results import results_table, verdict
from textblend.cli.settings import merge_settings, named_keys
from textblend.data.options import ReadOptions
from textblend.data.outputs import check_output
from textblend.data.reader import read_labelled, unlabelled_texts, validation_rows
from textblend.data.sources import expand
from textblend.errors import ConfigError, TrainingError
from textblend.settings import CONFIG_PARSERS, parse_class_weights

_MODELS = f"What to train: {', '.join(ARCHITECTURES)}. Default: cnn."
_TEACHERS = (
    "auto (default), none, any --model, a Hugging Face name or folder, a model file, "
    "or a language model to fine-tune."
)


@torchrun.process_group()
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
    threshold: Threshold = None,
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
    device: Device = None,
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
        threshold=threshold,
        ensemble=ensemble or None,
        model=model,
        teacher=teacher,
        backward_teacher=backward_teacher,
        seed=seed,
        device=device,
        time_budget=time_budget,
        class_weight=parse_class_weights(class_weight) if class_weight else None,
        balanced_sampling=balanced_sampling or None,
    )
    sources = {"data": data, "validation": valid, "unlabelled": unlabelled}
    inputs: dict[str, Any] = {role: expand(paths) for role, paths in sources.items() if paths}
    torchrun.refuse_pipes(name for names in inputs.values() for name in names)
    inputs |= {"teacher": settings.teacher, "vectors": settings.vectors}
    inputs["backward teacher"] = settings.backward_teacher
    if torchrun.is_main_process():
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
    reading.report(notices)
    held_out = validation_rows(valid, how, examples, notices) if valid else None
    extra = unlabelled_texts(unlabelled, how, notices) if unlabelled else []
    named = named_keys(config, assignments)
    is_open = teacher is None and "teacher" not in named
    if is_open and (start or (reading.soft and settings.teacher == "auto")):
        settings = dataclasses.replace(settings, teacher="none", teacher_sizes={})
        if not start:
            notice(
                "The labels are probabilities, so no teacher is trained. For one: --teacher auto"
            )

    from textblend.cli.progress import resumable, stage_bars
    from textblend.distil import recipe as pipeline
    from textblend.distil.unused import unused_settings

    for message in unused_settings(named, settings):
        notice(message)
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
        record = trained.info()["training"]
        failure = record.get("failure")
        path = _rejected_path(output, is_usable=failure["is_usable"]) if failure else output
        if path and torchrun.is_main_process():
            trained.save(path)
    stdout.print(results_table(record))
    if not failure or failure["is_usable"]:
        stdout.print(verdict(record))
    if failure:
        where = f"The model is in {path}" if path else "Nothing was written"
        where += ", and labels every text" if path and failure["is_usable"] else ""
        where += f"; {output} is unchanged" if path and path != output and output.exists() else ""
        raise TrainingError(f"{failure['message']} {where}.")
    if about := describe_abstention(trained):
        stdout.print(about)
    notice(f"Wrote {output} after {record['seconds']:.0f} s.")


def _rejected_path(output: Path, *, is_usable: bool) -> Path | None:
    """Where a failed run's model goes. It never replaces an earlier model, or fills a pipe."""
    if output.exists() and not output.is_file():
        return None
    if is_usable and not output.exists():
        return output
    return output.with_name(f"{output.stem}.rejected.tblend")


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
