"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from textblend.data.reader import FORMATS

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A .tblend model file.")]
TextColumn = Annotated[
    str | None,
    typer.Option(
        "--text-column", metavar="NAME", help="Column with the text, if not found by its name."
    ),
]
LabelColumn = Annotated[
    str | None,
    typer.Option(
        "--label-column", metavar="NAME", help="Column with the label, if not found by its name."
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
