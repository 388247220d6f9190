"""A learning-rate schedule whose length can be settled while training runs."""

from textblend.training.clock import Stage

_MAX_WARMUP = 50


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
