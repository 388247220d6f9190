"""Showing a training run's stages on standard error, and how to take it up again."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from textblend.cli.output import notice, stderr
from textblend.errors import ModelFileError
from textblend.progress import ConsoleReporter, Reporter
from textblend.training import distributed
from textblend.training.checkpoints import checkpoint_folder, has_checkpoints, remove_checkpoints


@contextmanager
def resumable(output: Path) -> Iterator[Path | None]:
    """The folder for checkpoints, which goes once the block has saved the model."""
    folder = distributed.broadcast(checkpoint_folder(output))
    try:
        yield folder
    except (KeyboardInterrupt, ModelFileError, OSError):
        if folder and has_checkpoints(folder):
            notice(f"Stopped. The same command will resume from {folder}.")
        raise
    if folder and distributed.is_main_process():
        remove_checkpoints(folder)


@contextmanager
def stage_bars() -> Iterator[Reporter]:
    """Bars on a terminal, and plain lines in a log."""
    with closing(ConsoleReporter(stderr)) as reporter:
        yield reporter
