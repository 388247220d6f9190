"""textblend lm import"""

from pathlib import Path
from typing import Annotated

import typer

from textblend.cli.inputs import require_train_extra
from textblend.cli.options import option
from textblend.cli.output import notice
from textblend.data.outputs import check_output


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
    from textblend.lm.fastai_files import read_checkpoint
    from textblend.lm.fastai_import import convert

    checkpoint = read_checkpoint(source, vocabulary)
    check_output(output, {"checkpoint": checkpoint.paths})
    model = convert(checkpoint, backward=backward)
    if backward is None:
        notice(
            "Took it to read backward, as its name says. If it does not, pass --forward."
            if model.backward
            else "Took it to read forward, as no name says bwd. If it does not, pass --backward."
        )
    model.save(output)
    widths = ", ".join(f"{width:,}" for width in model.sizes.hidden_sizes)
    notice(f"Wrote {output}: {len(model.tokeniser.vocabulary):,} tokens, layers of {widths}.")
