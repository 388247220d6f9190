"""textblend export"""

from pathlib import Path
from typing import Annotated

import typer

import textblend
from textblend.cli.shared.options import MinPrecision, ModelPath, Threshold, with_abstention
from textblend.cli.shared.output import notice
from textblend.data.output_paths import check_output, refuse_standard_output
from textblend.errors import ConfigError
from textblend.extras import require_extra
from textblend.units import show_size


def export(
    model_path: ModelPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="The folder to write into.")
    ],
    min_precision: MinPrecision = None,
    threshold: Threshold = None,
) -> None:
    """Write a model as ONNX, with its tokeniser and labels, to run on ONNX Runtime."""
    require_extra("onnx", "Exporting")

    from textblend.integrations.onnx.export import FILES, export_model

    refuse_standard_output(output)
    if output.is_dir():
        for name in FILES:
            check_output(output / name, {"model": model_path})
    elif output.exists() or output.suffix.lower() == ".onnx":
        raise ConfigError(f"{output} is not a folder. An export is several files.")
    model = with_abstention(textblend.load(model_path), min_precision, threshold)
    difference = export_model(model, output)
    size = sum((output / name).stat().st_size for name in FILES)
    notice(f"Wrote {', '.join(FILES)} to {output}: {show_size(size)}.")
    notice(f"On ONNX Runtime, its outputs were within {difference:.1g} of the model's.")
