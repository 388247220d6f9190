"""textblend predict"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

import textblend
from textblend.cli.options import Encoding, Format, ModelPath, NoHeader, TextColumn
from textblend.cli.output import counted, notice, report_columns
from textblend.cli.paths import check_output
from textblend.data.options import ReadOptions
from textblend.data.reader import Reading, expand, stream_texts
from textblend.data.source import STANDARD_INPUT
from textblend.data.writers.destination import WRITERS, choose_destination, open_writer
from textblend.data.writers.layout import plan_layout
from textblend.data.writers.results import Batcher, Row
from textblend.errors import ConfigError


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

    batcher = Batcher(model)
    rows: Iterable[Row]
    if files:
        options = ReadOptions(
            text_columns=tuple(text_column or ()),
            no_header=no_header,
            format=format,
            encoding=encoding,
        )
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

    layout = plan_layout(model, destination.format, reading if keep_columns else None, inputs)
    with open_writer(destination, layout) as write:
        batcher.run(rows, layout, write)

    for phrase in reading.describe_skipped():
        notice(f"{reading.source}: no prediction for {phrase}.")
    for name, new_name in layout.kept.renamed.items() if layout.kept else ():
        notice(f"The input's column {name!r} is kept as {new_name!r}.")
    if output is not None:
        notice(f"Wrote {counted(batcher.n_written, 'result')} to {output}.")
