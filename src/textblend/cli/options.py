"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from textblend.cli.output import notice
from textblend.data.paths import FORMATS
from textblend.errors import TextBlendError
from textblend.inference.hub import local_path


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help, show_default=False)


def model_file(given: str) -> Path:
    """Fetches a reference to the Hub while it is still text: a `Path` would lose its `//`."""
    try:
        return Path(local_path(given))
    except TextBlendError as error:
        notice(f"Error: {error}")
        raise typer.Exit(1) from None


def model_option(name: str, help: str) -> Any:
    return typer.Option(name, metavar="MODEL", parser=model_file, help=help, show_default=False)


ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        parser=model_file,
        help="A .tblend model file, or hf://owner/repo/file.tblend.",
    ),
]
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
Soft = Annotated[bool, switch("--soft", "The label columns hold probabilities.")]
NoHeader = Annotated[
    bool, switch("--no-header", "The first row is data. Columns are named 1, 2, ...")
]
KeepSpellings = Annotated[
    bool,
    switch(
        "--keep-label-spellings",
        "Do not merge labels such as 1 and 1.0, or a stray Spam into spam.",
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
Valid = Annotated[
    list[str] | None, option("--valid", "FILE", "Validation rows. Default: a tenth of DATA.")
]
Unlabelled = Annotated[
    list[str] | None, option("--unlabelled", "FILE", "More texts for a teacher to label.")
]
Recipe = Annotated[
    str | None, option("--recipe", "NAME", "default, or paper: the set-up of Pahwa (2018).")
]
Preset = Annotated[
    str | None,
    option("--preset", "NAME", "Sizes: small (default on a CPU) or published (on a GPU)."),
]
Vectors = Annotated[
    str | None,
    option("--vectors", "NAME", "A file of word vectors, or an encoder to derive them from."),
]
Assignments = Annotated[
    list[str] | None,
    option("--set", "KEY=VALUE", "Any setting, such as n_filters=100 or widths=3,4,5."),
]
LmAssignments = Annotated[
    list[str] | None, option("--set", "KEY=VALUE", "Any setting, such as batch_size=20.")
]
Seed = Annotated[int | None, option("--seed", "N", "Seeds every choice. Default: 0.")]
LmPath = Annotated[Path, typer.Argument(metavar="LM", help="A language model's file.")]
Corpus = Annotated[
    list[str], typer.Argument(metavar="CORPUS", help="Raw texts: one a line, or one a row.")
]
LmModel = Annotated[str | None, option("--model", "NAME", "awd-lstm (default) or on-lstm.")]
LmPreset = Annotated[
    str | None,
    option("--preset", "NAME", "small (default), or published: the paper's recipe."),
]
LmTokens = Annotated[
    str | None,
    option(
        "--tokens",
        "KIND",
        "pieces, or words if the text is cut into words already. Default: told from the text.",
    ),
]
AsJson = Annotated[bool, switch("--json", "Print one JSON object.")]
