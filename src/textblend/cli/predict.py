"""textblend predict"""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from textblend.cli.answers import (
    KeepTop,
    LabelOrScoreThreshold,
    MinPrecision,
    TopK,
    load_answers,
    report_passed,
    top_cut,
)
from textblend.cli.inputs import check_given, check_text_column
from textblend.cli.options import Encoding, Format, ModelPath, NoHeader, TextColumn, option, switch
from textblend.cli.output import counted, notice, report_columns
from textblend.cli.paths import check_output
from textblend.data.formats.source import STANDARD_INPUT, can_read_again
from textblend.data.formats.table import Run
from textblend.data.options import ReadOptions
from textblend.data.reader import Reading, expand, stream_runs
from textblend.data.spool import open_spool
from textblend.data.writers.answers import Answers
from textblend.data.writers.destination import WRITERS, choose_destination, open_writer
from textblend.data.writers.layout import plan_layout
from textblend.data.writers.results import Batcher, Row, spool_rows
from textblend.errors import ConfigError


def predict(
    model_path: ModelPath,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE",
            help="Files, folders or patterns with the texts. Standard input if - or absent.",
        ),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option("--text", metavar="TEXT", help="Label this text instead. Can be repeated."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    output_format: Annotated[
        str | None,
        typer.Option(
            "--output-format",
            metavar="NAME",
            help=f"{', '.join(WRITERS)}. Default: by the extension of -o, or else jsonl.",
        ),
    ] = None,
    keep_columns: Annotated[
        bool, switch("--keep-columns", "Write the input's columns too.")
    ] = False,
    min_precision: MinPrecision = None,
    threshold: LabelOrScoreThreshold = None,
    top_k: TopK = None,
    keep_top: KeepTop = None,
    engine: Annotated[
        str,
        option("--engine", "NAME", "local (default), or ray: -o is a folder, with a file a shard."),
    ] = "local",
    ray_address: Annotated[
        str | None,
        option("--ray-address", "HOST:PORT", "The Ray cluster to join. Default: start one here."),
    ] = None,
    text_column: TextColumn = None,
    no_header: NoHeader = False,
    format: Format = None,
    encoding: Encoding = ReadOptions.encoding,
) -> None:
    """Label or score texts. Writes one row for each input row, in order."""
    options = ReadOptions(
        text_columns=tuple(text_column or ()), no_header=no_header, format=format, encoding=encoding
    )
    check_given(text, files, options)
    if output == Path("-"):
        output = None
    _check_engine(engine, ray_address, files, output)
    if not text and not files:
        if sys.stdin.isatty():
            raise ConfigError('Give a file, --text "...", or - to type one text on each line.')
        files = [STANDARD_INPUT]
    inputs = expand(files) if files else []
    if engine == "local":
        check_output(output, {"model": model_path, "input": inputs})
    destination = choose_destination(output, output_format)
    answers, top_share = load_answers(model_path, min_precision, threshold, top_k, keep_top)

    if engine == "ray":
        from textblend.cli.predict_ray import predict_on_ray

        return predict_on_ray(
            answers,
            files or [],
            options,
            destination,
            keep_columns=keep_columns,
            top_share=top_share,
            address=ray_address,
        )
    batcher = Batcher(answers)
    rows: Iterable[Row | Run]
    if files:
        before_wait = batcher.flush if top_share is None else None  # a cut needs every row first
        reading, rows = stream_runs(
            files, options, keep_columns=keep_columns, before_wait=before_wait
        )
        check_text_column(reading, options)
        report_columns(reading)
    else:
        reading, rows = _given_rows(text or [])

    with ExitStack() as stack:
        if top_share is not None:
            if files and all(map(can_read_again, inputs)):
                first_pass: Iterable[Row | Run] = stream_runs(files, options)[1]
            else:
                spool = stack.enter_context(open_spool(destination.scratch))
                spool_rows(rows, spool)
                first_pass = rows = spool
            answers = Answers(answers.model, cut=top_cut(answers.model, top_share, first_pass))
            batcher = Batcher(answers)
        layout = plan_layout(answers, destination.format, reading if keep_columns else None, inputs)
        batcher.run(rows, layout, stack.enter_context(open_writer(destination, layout)))
        if 0 < batcher.n_written == reading.n_skipped:
            raise reading.no_text_error()

    for phrase in reading.describe_skipped():
        notice(f"{reading.source}: no prediction for {phrase}.")
    for sentence in layout.kept.describe_renamed() if layout.kept else ():
        notice(sentence)
    report_passed(answers, batcher.n_passed, batcher.n_written)
    if output is not None:
        notice(f"Wrote {counted(batcher.n_written, 'result')} to {output}.")


def _given_rows(texts: list[str]) -> tuple[Reading, list[Row]]:
    """The rows of --text. An empty one, as from a variable that is not set, has no text."""
    reading = Reading(source="--text", format="lines", columns=("text",))
    for number, text in enumerate(texts, 1):
        if not text.strip():
            reading.skip("no text", "", "item", number)
    return reading, [(text if text.strip() else None, {"text": text}) for text in texts]


def _check_engine(
    engine: str, address: str | None, files: list[str] | None, output: Path | None
) -> None:
    if engine not in ("local", "ray"):
        raise ConfigError(f"Unknown --engine {engine!r}. Choose from local, ray.")
    if engine == "local" and address is not None:
        raise ConfigError("--ray-address goes with --engine ray.")
    if engine == "ray" and not (files and output):
        raise ConfigError("--engine ray needs files to read, and -o with a folder for the results.")
