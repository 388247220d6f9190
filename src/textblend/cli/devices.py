"""The option that chooses where torch runs."""

from typing import Annotated

from textblend.cli.options import option

Device = Annotated[
    str | None, option("--device", "NAME", "cpu, cuda or mps. Default: a GPU, if one works.")
]
