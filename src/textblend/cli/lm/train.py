"""textblend lm train"""

import time
from pathlib import Path
from typing import Annotated

import typer

from textblend.cli.lm.shared import (
    Corpus,
    LmAssignments,
    LmModel,
    LmPreset,
    LmTokens,
    lm_settings,
    print_metrics,
)
from textblend.cli.shared import jobs, options
from textblend.cli.shared.jobs import require_train_extra, resumable
from textblend.cli.shared.options import Device, option
from textblend.cli.shared.output import notice, notices, stage_bars
from textblend.data.options import ReadOptions
from textblend.data.output_paths import check_output
from textblend.data.reader import corpus_texts
from textblend.data.sources import expand
from textblend.settings import CONFIG_PARSERS


@jobs.process_group()
def train(
    corpus: Corpus,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="LM", help="The language model to write.")
    ],
    model: LmModel = None,
    preset: LmPreset = None,
    tokens: LmTokens = None,
    backward: Annotated[
        bool, options.switch("--backward", "Read from the end, for train --backward-teacher.")
    ] = False,
    valid: Annotated[
        list[str] | None, option("--valid", "FILE", "Validation texts. Default: the end of CORPUS.")
    ] = None,
    time_budget: Annotated[
        str | None,
        option("--time-budget", "TIME", "Such as 1h30m. Default: 10m, or none if published."),
    ] = None,
    config: Annotated[
        Path | None,
        option("--config", "FILE", "Settings in TOML or JSON, or a language model to replay."),
    ] = None,
    assignments: LmAssignments = None,
    seed: options.Seed = None,
    device: Device = None,
    text_column: options.TextColumn = None,
    no_header: options.NoHeader = False,
    encoding: options.Encoding = ReadOptions.encoding,
    format: options.Format = None,
) -> None:
    """Pretrain a language model on raw text."""
    start = time.perf_counter()
    settings = lm_settings(
        config,
        assignments,
        model=model,
        preset=preset,
        tokens=tokens,
        backward=backward or None,
        time_budget=time_budget,
        seed=seed,
        device=device,
    )
    is_settings_file = config and config.suffix.lower() in CONFIG_PARSERS
    inputs = {"corpus": expand(corpus), "validation": expand(valid) if valid else []}
    jobs.refuse_pipes(name for names in inputs.values() for name in names)
    if jobs.is_main_process():
        check_output(output, {**inputs, "config": config if is_settings_file else None})
    require_train_extra(is_shared=True)
    read_options = ReadOptions.from_arguments(
        format=format, encoding=encoding, text_column=text_column, no_header=no_header
    )
    texts = corpus_texts(corpus, read_options, notices)
    held_out = corpus_texts(valid, read_options, notices, is_main=False) if valid else []

    from textblend.lm.pretraining import pretrain

    with resumable(output) as checkpoints:
        with stage_bars() as reporter:
            trained = pretrain(
                texts,
                settings,
                valid=held_out,
                checkpoints=checkpoints,
                reporter=reporter,
                spent=time.perf_counter() - start,
            )
        if jobs.is_main_process():
            trained.save(output)
    record = trained.training
    print_metrics(record["validation"], "Validation tokens")
    notice(f"Wrote {output} after {record['seconds']:.0f} s and {record['epochs']:g} epochs.")
