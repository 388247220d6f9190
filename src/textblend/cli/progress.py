"""Showing a training run's stages on standard error, and how to take it up again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from textblend.cli.output import notice, stderr
from textblend.errors import ModelFileError
from textblend.training import distributed
from textblend.training.checkpoints import checkpoint_folder, has_checkpoints, remove_checkpoints
from textblend.training.clock import Reporter

_LOG_SECONDS = 30.0  # between lines, where there is no terminal to redraw


class _StageBars(Reporter):
    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}
        self._starts: dict[str, float] = {}
        self._last_line = time.perf_counter()

    def notice(self, message: str) -> None:
        notice(message)

    def progress(self, stage: str, done: float, total: float) -> None:
        now = time.perf_counter()
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(stage, total=1, timing="")
        if stage not in self._starts or (done, total) == (0, 1):  # a stage can come again
            self._starts[stage] = self._last_line = now
        task, start = self._tasks[stage], self._starts[stage]
        share, finished = done / total, done == total == 1
        if finished:
            timing = f"took {_clock(now - start)}"
        else:
            timing = f"{_clock((now - start) * (1 / share - 1))} left" if share else ""
        self._bars.update(task, completed=share, timing=timing)
        if self._bars.disable and (finished or now - self._last_line >= _LOG_SECONDS):
            self._last_line = now
            notice(f"{stage}: {timing}" if finished else f"{stage}: {share:.0%}, {timing}")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def resumable(output: Path) -> Iterator[Path | None]:
    """The folder for checkpoints, which goes once the block has saved the model."""
    folder = distributed.agreed(checkpoint_folder(output))
    try:
        yield folder
    except (KeyboardInterrupt, ModelFileError, OSError):
        if folder and has_checkpoints(folder):
            notice(f"Stopped. The same command will resume from {folder}.")
        raise
    if folder and distributed.is_leader():
        remove_checkpoints(folder)


@contextmanager
def stage_bars() -> Iterator[Reporter]:
    """Bars on a terminal, and plain lines in a log."""
    columns = [
        TextColumn("{task.description}"),
        BarColumn(bar_width=26),
        TaskProgressColumn(),
        TextColumn("{task.fields[timing]}"),
    ]
    with Progress(
        *columns, console=stderr, refresh_per_second=2, disable=not stderr.is_interactive
    ) as bars:
        yield _StageBars(bars)
