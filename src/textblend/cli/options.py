"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from textblend.data.formats import FORMATS

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A .tblend model file.")]
TextColumn = Annotated[
    list[str] | None,
    typer.Option(
        "--text-column", metavar="NAME", help="Column with the text. Repeat it to join several."
    ),
]
LabelColumn = Annotated[
    list[str] | None,
    typer.Option(
        "--label-column",
        metavar="NAME",
        help="Column with the label. Repeat it if each label has a column of its own.",
    ),
]
WeightColumn = Annotated[
    str | None,
    typer.Option("--weight-column", metavar="NAME", help="Column with each row's weight."),
]
TaskName = Annotated[
    str | None,
    typer.Option(
        "--task",
        metavar="NAME",
        help="single (one label a text), multi (any number) or score (a number). "
        "Default: told from the data.",
    ),
]
Soft = Annotated[bool, typer.Option("--soft", help="The label columns hold probabilities.")]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="The first row is data. Columns are named 1, 2, ...")
]
KeepSpellings = Annotated[
    bool,
    typer.Option(
        "--keep-label-spellings",
        help="Do not merge labels that differ only in case, width or a final full stop.",
    ),
]
Encoding = Annotated[
    str,
    typer.Option("--encoding", metavar="NAME", help="Encoding of the data, such as cp1252."),
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="NAME",
        help=f"Format of the data, if its extension does not say: {', '.join(FORMATS)}.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
