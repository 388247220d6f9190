"""textblend predict"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

import textblend
from textblend.cli.answers import MinPrecision, top_cut, with_answers
from textblend.cli.options import Encoding, Format, ModelPath, NoHeader, TextColumn, option
from textblend.cli.output import counted, notice, report_columns
from textblend.cli.paths import check_output
from textblend.data.options import ReadOptions
from textblend.data.reader import Reading, expand, stream_texts
from textblend.data.source import STANDARD_INPUT
from textblend.data.writers.answers import Answers
from textblend.data.writers.destination import WRITERS, choose_destination, open_writer
from textblend.data.writers.layout import plan_layout
from textblend.data.writers.results import Batcher, Row
from textblend.errors import ConfigError
from textblend.units import parse_share


def predict(
    model_path: ModelPath,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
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
        bool, typer.Option("--keep-columns", help="Write the input's columns too.")
    ] = False,
    min_precision: MinPrecision = None,
    threshold: Annotated[
        float | None,
        option("--threshold", "NUMBER", "The least probability of a label, or score to keep."),
    ] = None,
    top_k: Annotated[
        int | None,
        typer.Option("--top-k", metavar="K", min=1, help="List the K most probable labels."),
    ] = None,
    keep_top: Annotated[
        str | None, option("--keep-top", "SHARE", "Such as 10%: mark the best scores to keep.")
    ] = None,
    text_column: TextColumn = None,
    no_header: NoHeader = False,
    format: Format = None,
    encoding: Encoding = ReadOptions.encoding,
) -> None:
    """Label or score texts. Writes one row for each input row, in order."""
    if text and files:
        raise ConfigError("Give either a file or --text, not both.")
    if not text and not files:
        if sys.stdin.isatty():
            raise ConfigError('Give a file, --text "...", or - to type one text on each line.')
        files = [STANDARD_INPUT]
    if output == Path("-"):
        output = None
    inputs = expand(files) if files else []
    check_output(output, {"model": model_path, "input": inputs})
    destination = choose_destination(output, output_format)
    model = textblend.load(model_path)
    options = ReadOptions(
        text_columns=tuple(text_column or ()), no_header=no_header, format=format, encoding=encoding
    )
    if model.task != "score":
        if keep_top is not None:
            raise ConfigError(f"--keep-top is for scores, and {model_path} gives labels.")
        answers = Answers(with_answers(model, min_precision, threshold), top_k)
    elif top_k or min_precision is not None:
        raise ConfigError(f"{model_path} gives a score. Cut it with --keep-top or --threshold.")
    elif keep_top is None:
        answers = Answers(model, cut=threshold)
    elif threshold is None:
        answers = Answers(model, cut=top_cut(model, parse_share(keep_top), text, inputs, options))
    else:
        raise ConfigError("Give either --keep-top or --threshold, not both.")

    batcher = Batcher(answers)
    rows: Iterable[Row]
    if files:
        reading, rows = stream_texts(
            files, options, keep_columns=keep_columns, before_wait=batcher.flush
        )
        if text_column and reading.format == "lines":
            raise ConfigError(
                f"{reading.source} is read as plain lines, which have no columns. "
                "Drop --text-column, or give another --format."
            )
        report_columns(reading)
    else:
        reading = Reading(source="--text", format="lines", columns=("text",))
        rows = [(given, {"text": given}) for given in text or ()]

    layout = plan_layout(answers, destination.format, reading if keep_columns else None, inputs)
    with open_writer(destination, layout) as write:
        batcher.run(rows, layout, write)

    for phrase in reading.describe_skipped():
        notice(f"{reading.source}: no prediction for {phrase}.")
    for name, new_name in layout.kept.renamed.items() if layout.kept else ():
        notice(f"The input's column {name!r} is kept as {new_name!r}.")
    if (answers.cut is not None or answers.model.abstention) and batcher.n_written:
        notice(
            f"{'Labelled' if answers.cut is None else 'Marked to keep'} {batcher.n_passed:,} of "
            f"{counted(batcher.n_written, 'row')} ({batcher.n_passed / batcher.n_written:.1%})."
        )
    if output is not None:
        notice(f"Wrote {counted(batcher.n_written, 'result')} to {output}.")
