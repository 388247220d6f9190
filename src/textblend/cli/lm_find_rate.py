"""textblend lm find-rate"""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from textblend.cli import options
from textblend.cli.devices import Device
from textblend.cli.inputs import corpus_texts, require_train_extra
from textblend.cli.options import option
from textblend.cli.output import notice, print_facts, print_json, report_reading
from textblend.cli.settings import merge_lm_settings, merge_settings
from textblend.data.options import ReadOptions
from textblend.data.outputs import check_output
from textblend.data.reader import expand, read_labelled
from textblend.errors import ConfigError

_PICTURES = (".png", ".svg", ".pdf")


def find_rate(
    data: Annotated[
        list[str],
        typer.Argument(metavar="DATA", help="Raw texts or, with --teacher, labelled ones."),
    ],
    teacher: Annotated[
        str | None, option("--teacher", "LM", "Test the rates of train --teacher LM instead.")
    ] = None,
    plot: Annotated[Path | None, option("--plot", "FILE", "Draw it as PNG, SVG or PDF.")] = None,
    model: options.LmModel = None,
    preset: options.LmPreset = None,
    tokens: options.LmTokens = None,
    config: Annotated[
        Path | None, option("--config", "FILE", "Settings in TOML or JSON, or a model's.")
    ] = None,
    assignments: options.LmAssignments = None,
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
    """Raise the learning rate over 100 steps, and suggest one to train with."""
    if teacher and (model or tokens):
        raise ConfigError("--teacher has its own model and tokens. Leave out --model and --tokens.")
    if not teacher and (task or label_column or soft or keep_spellings):
        raise ConfigError("Labels are read only with --teacher. Give one, or drop their flags.")
    if plot and plot.suffix.lower() not in _PICTURES:
        raise ConfigError(f"Give --plot a name that ends in {', '.join(_PICTURES)}.")
    if plot:
        check_output(plot, {"data": expand(data), "teacher": teacher, "config": config})
    require_train_extra()
    how = ReadOptions(
        format=format,
        encoding=encoding,
        text_columns=tuple(text_column or ()),
        label_columns=tuple(label_column or ()),
        task=task,
        soft=soft,
        no_header=no_header,
        merge_labels=not keep_spellings,
    )

    from textblend.cli.progress import stage_bars
    from textblend.lm.rate_plot import save_plot
    from textblend.lm.rates import pretraining_curves, ulmfit_curves

    flags = {"preset": preset, "seed": seed, "device": device}
    if teacher:
        plan = merge_settings(config, assignments, {}, teacher=teacher, **flags)
        reading, examples = read_labelled(data, how)
        report_reading(reading)
        with stage_bars() as reporter:
            curves = ulmfit_curves(examples, plan, reporter)
    else:
        flags |= {"model": model, "tokens": tokens}
        settings, texts = merge_lm_settings(config, assignments, **flags), corpus_texts(data, how)
        with stage_bars() as reporter:
            curves = pretraining_curves(texts, settings, reporter)
    if as_json:
        print_json(
            {
                key: {"suggested": c.suggested, "steepest": c.steepest, **dataclasses.asdict(c)}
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
