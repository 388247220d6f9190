"""The options and output that the lm commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from textblend.cli.shared.options import option
from textblend.cli.shared.output import notice, print_facts
from textblend.lm.settings import LmSettings, load_lm_settings
from textblend.settings import parse_assignments

LmAssignments = Annotated[
    list[str] | None, option("--set", "KEY=VALUE", "Any setting, such as batch_size=20.")
]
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
        "pieces, or words if the text is already split into words. Default: detected.",
    ),
]


def lm_settings(config: Path | None, assignments: Sequence[str] | None, **flags: Any) -> LmSettings:
    """Flags override --set, which overrides --config. A flag that is None was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    settings = load_lm_settings(config, parse_assignments(assignments) | given)
    if config and settings.steps:
        notice(f"Following the steps fixed in {config}, whatever the data and the time they take.")
    return settings


def print_metrics(metrics: Mapping[str, Any], title: str) -> None:
    print_facts(
        [
            (title, f"{metrics['n_tokens']:,}, of which {metrics['unknown']:.1%} unknown"),
            ("Perplexity", f"{metrics['perplexity']:,.1f}"),
            ("Next-word accuracy", f"{metrics['accuracy']:.1%}"),
        ]
    )
