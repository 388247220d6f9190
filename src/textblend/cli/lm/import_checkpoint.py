"""textblend lm import"""

from pathlib import Path
from typing import Annotated

import typer

from textblend.cli.shared.jobs import require_train_extra
from textblend.cli.shared.options import option
from textblend.cli.shared.output import notice
from textblend.data.output_paths import check_output


def import_checkpoint(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="An archive such as wt103-fwd.tgz, a folder, or a .pth file."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="LM", help="Where to write the model.")
    ],
    vocabulary: Annotated[
        Path | None,
        option("--vocabulary", "FILE", "The pickled list of tokens. Default: SOURCE's .pkl file."),
    ] = None,
    backward: Annotated[
        bool | None,
        typer.Option(
            "--backward/--forward",
            help="Which way the model reads. Default: backward if a name says bwd.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Convert one of fastai's AWD-LSTM language models, running none of its pickled code."""
    check_output(output, {"checkpoint": source, "vocabulary": vocabulary})
    require_train_extra()

    from textblend.lm.fastai import convert, read_checkpoint

    checkpoint = read_checkpoint(source, vocabulary)
    check_output(output, {"checkpoint": checkpoint.paths})
    model = convert(checkpoint, backward=backward)
    if backward is None:
        notice(
            "Assuming a backward model, as its name says. If that is wrong, pass --forward."
            if model.backward
            else "Assuming a forward model, as no name has bwd. If that is wrong, pass --backward."
        )
    model.save(output)
    widths = ", ".join(f"{width:,}" for width in model.sizes.hidden_sizes)
    notice(f"Wrote {output}: {len(model.tokeniser.vocabulary):,} tokens, layers of {widths}.")
