"""textblend lm train"""

import time
from pathlib import Path
from typing import Annotated

import typer

from textblend.cli import options, torchrun
from textblend.cli.devices import Device
from textblend.cli.inputs import corpus_texts, require_train_extra
from textblend.cli.lm_evaluate import print_fluency
from textblend.cli.options import option
from textblend.cli.output import notice
from textblend.cli.settings import merge_lm_settings
from textblend.data.options import ReadOptions
from textblend.data.outputs import check_output
from textblend.data.reader import expand
from textblend.settings import CONFIG_PARSERS


@torchrun.process_group()
def train(
    corpus: options.Corpus,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="LM", help="The language model to write.")
    ],
    model: options.LmModel = None,
    preset: options.LmPreset = None,
    tokens: options.LmTokens = None,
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
    assignments: options.LmAssignments = None,
    seed: options.Seed = None,
    device: Device = None,
    text_column: options.TextColumn = None,
    no_header: options.NoHeader = False,
    encoding: options.Encoding = ReadOptions.encoding,
    format: options.Format = None,
) -> None:
    """Pretrain a language model on raw text."""
    began = time.perf_counter()
    settings = merge_lm_settings(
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
    is_settings = config and config.suffix.lower() in CONFIG_PARSERS
    inputs = {"corpus": expand(corpus), "validation": expand(valid) if valid else []}
    torchrun.refuse_pipes(name for names in inputs.values() for name in names)
    if torchrun.is_main_process():
        check_output(output, {**inputs, "config": config if is_settings else None})
    require_train_extra(is_shared=True)
    how = ReadOptions(
        format=format, encoding=encoding, text_columns=tuple(text_column or ()), no_header=no_header
    )
    texts = corpus_texts(corpus, how)
    held_out = corpus_texts(valid, how, is_main=False) if valid else []

    from textblend.cli.progress import resumable, stage_bars
    from textblend.lm.pretraining import pretrain

    with resumable(output) as checkpoints:
        with stage_bars() as reporter:
            trained = pretrain(
                texts,
                settings,
                valid=held_out,
                checkpoints=checkpoints,
                reporter=reporter,
                spent=time.perf_counter() - began,
            )
        if torchrun.is_main_process():
            trained.save(output)
    record = trained.training
    print_fluency(record["validation"], "Validation tokens")
    notice(f"Wrote {output} after {record['seconds']:.0f} s and {record['epochs']:g} epochs.")
