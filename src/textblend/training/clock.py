"""Divide a run's time budget among its stages, report their progress and checkpoint them."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from textblend.errors import ConfigError
from textblend.progress import Reporter
from textblend.training import distributed
from textblend.training.checkpoints import Checkpoints, State, has_checkpoints

_MIN_CHECKPOINT_SECONDS = 10.0  # between two checkpoints
_CHECKPOINT_SHARE = 0.02  # the largest share of the time that writing checkpoints may take
_START_UP_SHARE = 0.05  # of the budget, at most, for each import of a large library
_TOLERANCE = 1.15  # work that takes up to this many times its time is not worth a notice


def excused(seconds: float, budget: float) -> float:
    """How many of these `seconds`, spent on importing and loading, are left out of the budget."""
    return max(seconds - _START_UP_SHARE * budget, 0.0)


class Clock:
    """The time budget of a run, in seconds, of which `spent` were used before the clock was made.

    Each stage gets a share of the time that is left when it starts, so later stages make up for
    one that overran. In distributed training, every rank reads the time of rank 0.
    """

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
        """Save the stages in `folder`, and resume from what a run with this `key` left there."""
        if not distributed.all_true(key == distributed.broadcast(key)):
            raise ConfigError(
                "The processes differ in their data, settings, versions or teacher's files. "
                "Give each the same, and copy files with their modification times."
            )
        self.checkpoints = Checkpoints(folder, key)
        if self.checkpoints.is_resumed:
            self.reporter.notice(f"Resuming from the checkpoint in {folder}.")
        elif has_checkpoints(folder):
            self.reporter.notice(f"{folder} is for other data or settings. Starting afresh.")

    def elapsed(self) -> float:
        return distributed.broadcast(float(self._now() - self._start))

    def remaining(self) -> float:
        return max(self.budget - self.elapsed(), 0.0)

    def is_overrun(self) -> bool:
        return self.elapsed() > _TOLERANCE * self.budget

    def advance(self, seconds: float) -> None:
        """Count `seconds` more as spent. A negative number gives time back."""
        self._start -= seconds

    @contextmanager
    def stage(
        self, name: str, share: float = 1.0, *, reserve: float = 0.0, key: str = ""
    ) -> Iterator["Stage"]:
        """Run a stage that gets `share` of the time left, after `reserve` seconds are set aside.

        If timings decide what the stage works on, a resumed run may decide differently. Describe
        the work in `key` then, so that a checkpoint of other work is not loaded.
        """
        stage = Stage(name, share * max(self.remaining() - reserve, 0.0), self, key)
        self.reporter.progress(name, 0, 1)
        yield stage
        self.reporter.progress(name, 1, 1)

    def decide(self, name: str, question: Callable[[], bool]) -> bool:
        """Answer a question about the time. A resumed run gets the answer that it had before."""
        stage = Stage(f"Deciding {name}", 0.0, self)
        return bool(stage.cached(lambda: {"answer": bool(question())})["answer"])

    @contextmanager
    def starting_up(self) -> Iterator[None]:
        """Count little of this block's time: importing libraries must not starve a short run."""
        start, own_start = self._now(), self._start
        yield
        self.advance(-excused(self._now() - start - (self._start - own_start), self.budget))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time of this block, such as a download, out of the budget."""
        start = self._now()
        yield
        self.advance(start - self._now())


class Stage:
    """One part of a run, such as training the teacher: the time it may take, and its checkpoint."""

    def __init__(self, name: str, seconds: float, clock: Clock, key: str = "") -> None:
        self._checkpoint_name = name + key
        self.name, self.seconds, self.reporter = name, seconds, clock.reporter
        self.was_finished = False  # by an earlier, interrupted run; set by `restore`
        self._clock, self._start = clock, clock.elapsed()
        self._next_save = _MIN_CHECKPOINT_SECONDS
        self._restored_at = 0.0
        self._has_save_failed = False

    def elapsed(self) -> float:
        return self._clock.elapsed() - self._start

    def is_overrun(self) -> bool:
        return self.elapsed() > _TOLERANCE * self.seconds

    def leave_at_least(self, share: float) -> None:
        """Lengthen the stage, if need be, so that this `share` of its time is still to come."""
        self.seconds = max(self.seconds, self.elapsed() + share * self.seconds)

    def substage(self, name: str) -> AbstractContextManager["Stage"]:
        """A stage within this one, with its own checkpoint. The caller must limit its length."""
        self.reporter.progress(self.name, self.elapsed(), max(self.seconds, self.elapsed() + 1))
        return self._clock.stage(name)

    def report(self, done: int, total: int, *, timed: bool) -> None:
        """Report progress. If `timed`, the total is cut to as many units as fit in the time."""
        affordable = done * self.seconds / max(self.elapsed(), 1e-9) if timed else total
        self.reporter.progress(self.name, done, min(total, max(affordable, done + 1)))

    def restore(self) -> State | None:
        """The state that an interrupted run saved, if any. The time it took counts as spent."""
        checkpoint = self._clock.checkpoints and self._clock.checkpoints.load(self._checkpoint_name)
        if not checkpoint:
            return None
        self.seconds, self.was_finished = checkpoint["seconds"], checkpoint["finished"]
        self._restored_at = checkpoint["elapsed"]
        self.restore_time()
        self._next_save += checkpoint["elapsed"]
        state: State = checkpoint["state"]
        return state

    def restore_time(self) -> None:
        """Set the clock to the checkpoint's time, so that the work of resuming is not counted."""
        self._clock.advance(self._restored_at - self.elapsed())

    def save(self, state: Callable[[], State], *, finished: bool = False) -> None:
        """Write `state()` as a checkpoint, if one is due or the stage is finished."""
        checkpoints, start = self._clock.checkpoints, self.elapsed()
        if not checkpoints or self.was_finished or not (finished or start >= self._next_save):
            return
        checkpoint = {
            "seconds": self.seconds,
            "elapsed": start,
            "finished": finished,
            "state": state(),
        }
        try:
            checkpoints.save(self._checkpoint_name, checkpoint)
        except OSError as error:
            if not self._has_save_failed:
                self.reporter.notice(
                    f"Cannot write a checkpoint in {checkpoints.folder}: {error.strerror}. "
                    "Training goes on."
                )
            self._has_save_failed = True
        gap = max((self.elapsed() - start) / _CHECKPOINT_SHARE, _MIN_CHECKPOINT_SECONDS)
        self._next_save = self.elapsed() + gap

    def cached(self, compute: Callable[[], State]) -> State:
        """The result of `compute` on rank 0, or the one that an interrupted run saved."""
        state = self.restore() or distributed.broadcast(compute())
        self.save(lambda: state, finished=True)
        return state
