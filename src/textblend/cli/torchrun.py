"""Running a command in the several processes that torchrun starts.

The rank and the world size come from the environment here, so that checking them needs no torch.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from textblend.cli.output import notice, stderr, stdout
from textblend.data.formats.files import STANDARD_INPUT
from textblend.errors import ConfigError


def world_size() -> int:
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def is_main_process() -> bool:
    """Whether this is rank 0, the only process that writes files and prints."""
    return world_size() == 1 or os.environ["RANK"] == "0"


def refuse_pipes(names: Iterable[str]) -> None:
    for name in names if world_size() > 1 else ():
        if name == STANDARD_INPUT or not Path(name).is_file():
            raise ConfigError(
                f"Under torchrun every process reads the data, so {name} must be a file."
            )


@contextmanager
def process_group() -> Iterator[None]:
    """Within this block, the processes train one model together and only rank 0 prints."""
    if world_size() == 1:
        yield
        return
    from textblend.training import distributed

    stdout.quiet = stderr.quiet = not is_main_process()
    try:
        with distributed.process_group():
            notice(f"Training in {distributed.world_size()} processes.")
            yield
    finally:
        stdout.quiet = stderr.quiet = False  # an error may occur on this rank alone
