"""Sharing a time budget out among the stages of a run, and telling the user how they go."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from textblend.errors import ConfigError
from textblend.progress import Reporter
from textblend.training import distributed
from textblend.training.checkpoints import Checkpoints, State

_MIN_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.02  # of the time, at most


class Clock:
    """Gives each stage a share of the time then left, so later stages absorb any drift."""

    def __init__(
        self,
        budget: float,
        reporter: Reporter,
        *,
        spent: float = 0.0,
        now: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.budget = budget
        self.reporter = reporter
        self.checkpoints: Checkpoints | None = None
        self._now = now
        self._start = now() - spent

    def keep_checkpoints(self, folder: Path, key: str) -> None:
        """`key` tells this run's checkpoints from those of any other."""
        if not distributed.all_true(key == distributed.broadcast(key)):
            raise ConfigError(
                "The processes differ in their data, settings, versions or teacher's files. "
                "Give each the same, and copy files with their modification times."
            )
        self.checkpoints = Checkpoints(folder, key)
        if self.checkpoints.is_resumed:
            self.reporter.notice(f"Resuming from the checkpoint in {folder}.")
        elif folder.exists():
            self.reporter.notice(f"{folder} is for other data or settings. Starting afresh.")

    def elapsed(self) -> float:
        return distributed.broadcast(float(self._now() - self._start))

    def remaining(self) -> float:
        return max(self.budget - self.elapsed(), 0.0)

    def advance(self, seconds: float) -> None:
        self._start -= seconds

    @contextmanager
    def stage(
        self, name: str, share: float = 1.0, *, reserve: float = 0.0, key: str = ""
    ) -> Iterator["Stage"]:
        """A stage with `share` of the time left once `reserve` seconds are set aside.

        Where timings decide what a stage works on, `key` tells its checkpoint from another's.
        """
        stage = Stage(name, share * max(self.remaining() - reserve, 0.0), self, key)
        self.reporter.progress(name, 0, 1)
        yield stage
        self.reporter.progress(name, 1, 1)

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = self._now()
        yield
        self.advance(start - self._now())


class Stage:
    """One stage's allowance of time, and its checkpoint."""

    def __init__(self, name: str, seconds: float, clock: Clock, key: str = "") -> None:
        self._file = name + key
        self.name, self.seconds, self.reporter = name, seconds, clock.reporter
        self.was_finished = False  # by an earlier attempt; `restore` finds out
        self._clock, self._start = clock, clock.elapsed()
        self._next_save = _MIN_CHECKPOINT_SECONDS
        self._restored_at = 0.0
        self._has_failed = False

    def elapsed(self) -> float:
        return self._clock.elapsed() - self._start

    def substage(self, name: str) -> AbstractContextManager["Stage"]:
        """A stage within this one, with a checkpoint of its own. Its caller decides its length."""
        self.reporter.progress(self.name, self.elapsed(), max(self.seconds, self.elapsed() + 1))
        return self._clock.stage(name)

    def report(self, done: int, most: int, *, timed: bool) -> None:
        """Show `done` of `most` units, or of as many as there is time for if `timed`."""
        affordable = done * self.seconds / max(self.elapsed(), 1e-9) if timed else most
        self.reporter.progress(self.name, done, min(most, max(affordable, done + 1)))

    def restore(self) -> State | None:
        """What an earlier attempt saved, if anything. The time that it took counts as spent."""
        record = self._clock.checkpoints and self._clock.checkpoints.load(self._file)
        if not record:
            return None
        self.seconds, self.was_finished = record["seconds"], record["finished"]
        self._restored_at = record["elapsed"]
        self.restore_time()
        self._next_save += record["elapsed"]
        state: State = record["state"]
        return state

    def restore_time(self) -> None:
        """Set the clock to the checkpoint's time: getting back there was paid for once already."""
        self._clock.advance(self._restored_at - self.elapsed())

    def save(self, state: Callable[[], State], *, finished: bool = False) -> None:
        """Keep the state, if the stage is finished or a checkpoint is due."""
        checkpoints, start = self._clock.checkpoints, self.elapsed()
        if not checkpoints or self.was_finished or not (finished or start >= self._next_save):
            return
        record = {"seconds": self.seconds, "elapsed": start, "finished": finished, "state": state()}
        try:
            checkpoints.save(self._file, record)
        except OSError as error:
            if not self._has_failed:
                self.reporter.notice(
                    f"Cannot write a checkpoint in {checkpoints.folder}: {error.strerror}. "
                    "Training goes on."
                )
            self._has_failed = True
        gap = max((self.elapsed() - start) / _CHECKPOINT_SHARE, _MIN_CHECKPOINT_SECONDS)
        self._next_save = self.elapsed() + gap

    def cached(self, compute: Callable[[], State]) -> State:
        """For work that has no checkpoints on the way: its result, now or from before."""
        state = self.restore() or distributed.broadcast(compute())
        self.save(lambda: state, finished=True)
        return state
