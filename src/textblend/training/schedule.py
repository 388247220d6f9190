"""Learning-rate schedules, most with a length that can be settled while training runs."""

from textblend.training.clock import Stage

_MAX_WARMUP = 50
_RISING_SHARE, _PEAK_RATIO = 0.1, 32  # Howard and Ruder (2018)


class Schedule:
    """Warm up, hold until half way, then fall linearly to zero.

    The first half does not depend on the length. So an open schedule measures throughput on the
    real run, and when half its time is gone it fixes the length at twice the steps taken. A
    schedule given that length from the start yields the same rates, which is what makes a plan
    replay exactly.
    """

    def __init__(
        self, stage: Stage, *, max_steps: int, steps: int | None = None, effort: float = 1.0
    ) -> None:
        """`effort` is the share of `max_steps` that an open schedule may take."""
        self.n_steps = steps or max(int(effort * max_steps), 1)
        self.stage = stage
        self.is_open = steps is None
        self.half_time = 0.0
        self._warmup = min(max(max_steps // 10, 1), _MAX_WARMUP)

    def factor(self, step: int) -> float | None:
        """The share of the peak rate for this step, counted from 0; None once training is over."""
        if step == 0:  # setting up is not training
            self.half_time = (self.stage.elapsed() + self.stage.seconds) / 2
        if self.is_open and 2 * step >= self.n_steps:
            self.is_open = False
        elif self.is_open and step > 0 and self.stage.elapsed() >= self.half_time:
            self.n_steps, self.is_open = 2 * step, False
        self.stage.report(step, self.n_steps, timed=self.is_open)
        if step >= self.n_steps:
            return None
        return min((step + 1) / self._warmup, 1.0, 2 * (self.n_steps - step) / self.n_steps)

    def end_at(self, step: int) -> None:
        self.n_steps, self.is_open = step, False


class Constant(Schedule):
    """The peak rate throughout. An open one ends with the first step that starts out of time."""

    def factor(self, step: int) -> float | None:
        if self.is_open and step < self.n_steps and self.stage.elapsed() >= self.stage.seconds:
            self.end_at(step + 1)
        self.stage.report(step, self.n_steps, timed=self.is_open)
        return 1.0 if step < self.n_steps else None


class SlantedTriangle(Schedule):
    """A short rise and a long fall. Every rate depends on the length, so that must be given."""

    def __init__(self, stage: Stage, steps: int) -> None:
        super().__init__(stage, max_steps=steps, steps=steps)

    def factor(self, step: int) -> float | None:
        self.stage.report(step, self.n_steps, timed=False)
        if step >= self.n_steps:
            return None
        cut = max(int(_RISING_SHARE * self.n_steps), 1)
        # The paper divides the fall by 9 * cut, which can take a short run below zero.
        height = step / cut if step < cut else 1 - (step - cut) / (self.n_steps - cut)
        return (1 + (_PEAK_RATIO - 1) * height) / _PEAK_RATIO
