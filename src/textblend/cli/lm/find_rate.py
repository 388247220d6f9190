"""textblend lm find-rate"""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from textblend.cli.lm.shared import (
    LmAssignments,
    LmModel,
    LmPreset,
    LmTokens,
    lm_settings,
)
from textblend.cli.shared import options
from textblend.cli.shared.jobs import require_train_extra
from textblend.cli.shared.options import Device, option
from textblend.cli.shared.output import notice, notices, print_facts, print_json, stage_bars
from textblend.config_files import resolve_settings
from textblend.data.options import ReadOptions
from textblend.data.output_paths import check_output
from textblend.data.reader import corpus_texts, read_labelled
from textblend.data.sources import expand
from textblend.errors import ConfigError

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def find_rate(
    data: Annotated[
        list[str],
        typer.Argument(metavar="DATA", help="Raw texts or, with --teacher, labelled ones."),
    ],
    teacher: Annotated[
        str | None, option("--teacher", "LM", "Test the rates of train --teacher LM instead.")
    ] = None,
    plot: Annotated[Path | None, option("--plot", "FILE", "Draw it as PNG, SVG or PDF.")] = None,
    model: LmModel = None,
    preset: LmPreset = None,
    tokens: LmTokens = None,
    time_budget: Annotated[
        str | None,
        option(
            "--time-budget", "TIME", "Take fewer, larger steps to fit. Default: as in training."
        ),
    ] = None,
    config: Annotated[
        Path | None, option("--config", "FILE", "Settings in TOML or JSON, or a model's plan.")
    ] = None,
    assignments: LmAssignments = None,
    seed: options.Seed = None,
    device: Device = None,
    as_json: options.AsJson = False,
    task: options.TaskName = None,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    soft: options.Soft = False,
    no_header: options.NoHeader = False,
    keep_spellings: options.KeepSpellings = False,
    encoding: options.Encoding = ReadOptions.encoding,
    format: options.Format = None,
) -> None:
    """Raise the learning rate over up to 100 steps, and suggest one to train with."""
    start = time.perf_counter()
    if teacher and (model or tokens):
        raise ConfigError("--teacher has its own model and tokens. Leave out --model and --tokens.")
    if not teacher and (task or label_column or soft or keep_spellings):
        raise ConfigError("Labels are read only with --teacher. Give one, or drop their flags.")
    if plot and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise ConfigError(f"Give --plot a name that ends in {', '.join(_PLOT_SUFFIXES)}.")
    if plot:
        check_output(plot, {"data": expand(data), "teacher": teacher, "config": config})
    require_train_extra()
    read_options = ReadOptions.from_arguments(
        format=format,
        encoding=encoding,
        text_column=text_column,
        label_column=label_column,
        task=task,
        soft=soft,
        no_header=no_header,
        keep_label_spellings=keep_spellings,
    )

    from textblend.lm.range_test import save_plot
    from textblend.lm.rates import pretraining_curves, ulmfit_curves

    flags = {"preset": preset, "time_budget": time_budget, "seed": seed, "device": device}
    if teacher:
        given = options.given_settings(assignments, flags | {"teacher": teacher})
        ulmfit_settings = resolve_settings(config, given, notices)
        reading, examples = read_labelled(data, read_options)
        reading.report(notices)
        with stage_bars() as reporter:
            curves = ulmfit_curves(examples, ulmfit_settings, reporter, time.perf_counter() - start)
    else:
        flags |= {"model": model, "tokens": tokens}
        settings, texts = (
            lm_settings(config, assignments, **flags),
            corpus_texts(data, read_options, notices),
        )
        with stage_bars() as reporter:
            curves = pretraining_curves(texts, settings, reporter, time.perf_counter() - start)
    if as_json:
        print_json(
            {
                key: {"suggested": c.suggested, "steepest": c.steepest, **asdict(c)}
                for key, c in curves.items()
            }
        )
    else:
        print_facts(
            (key, f"try --set {key}={c.suggested:.2g}; the loss fell fastest at {c.steepest:.2g}")
            for key, c in curves.items()
        )
    if plot:
        save_plot(curves, plot)
        notice(f"Wrote {plot}.")
