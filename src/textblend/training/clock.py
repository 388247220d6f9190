"""Sharing a time budget out among the stages of a run, and telling the user how they go."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class Reporter:
    """Receives a run's progress. This base class shows nothing."""

    def notice(self, message: str) -> None:
        """Something that the user should know."""

    def progress(self, stage: str, done: float, total: float) -> None:
        """How far a stage is. `total` is an estimate and may change."""


@dataclass(frozen=True)
class Stage:
    """One stage's allowance of time."""

    name: str
    seconds: float
    elapsed: Callable[[], float]
    reporter: Reporter

    def report(self, done: int, most: int, *, timed: bool) -> None:
        """Show `done` of `most` units, or of as many as there is time for if `timed`."""
        affordable = done * self.seconds / max(self.elapsed(), 1e-9) if timed else most
        self.reporter.progress(self.name, done, min(most, max(affordable, done + 1)))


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
        self._now = now
        self._start = now() - spent

    def elapsed(self) -> float:
        return self._now() - self._start

    def remaining(self) -> float:
        return max(self.budget - self.elapsed(), 0.0)

    @contextmanager
    def stage(self, name: str, share: float = 1.0, *, reserve: float = 0.0) -> Iterator[Stage]:
        """A stage with `share` of the time left once `reserve` seconds are set aside."""
        start = self._now()
        seconds = share * max(self.remaining() - reserve, 0.0)
        self.reporter.progress(name, 0, 1)
        yield Stage(name, seconds, lambda: self._now() - start, self.reporter)
        self.reporter.progress(name, 1, 1)

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = self._now()
        yield
        self._start += self._now() - start
