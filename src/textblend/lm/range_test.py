"""The learning-rate range test (Smith 2017): raise the rate at every step and watch the loss."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from textblend.errors import TextBlendError
from textblend.files import replacing
from textblend.training.clock import Stage
from textblend.training.loop import Objective, TrainingSetup, minimise
from textblend.training.schedule import Schedule

HIGHEST_RATE = 10.0

_LOWEST_RATE, _N_RATES = 1e-7, 100
_MAX_STRIDE = 4  # a test that is short of time takes every so many of the rates, at most
_SMOOTHING = 0.98  # of the loss's exponential moving average, from one of the rates to the next
_DIVERGENCE = 4  # the test stops once the smoothed loss is this many times its minimum
_NOISY_STEPS = 10  # at the start, over which the smoothed loss is mostly noise
_SLOPE_RANGE = 1000  # at rates this many times below the minimum's, a fall is only noise


@dataclass(frozen=True)
class RateCurve:
    """The smoothed training loss at each learning rate that was tried."""

    rates: list[float]
    losses: list[float]

    @property
    def suggested(self) -> float:
        """A tenth of the rate with the lowest loss, since that rate is on the edge of diverging."""
        return self.rates[self._best_step] / 10

    @property
    def steepest(self) -> float:
        """The rate at which the loss fell fastest, on its way down to the minimum."""
        lowest_rate = self.rates[self._best_step] / _SLOPE_RANGE
        start = max(int(np.searchsorted(self.rates, lowest_rate)), _NOISY_STEPS)
        slopes = np.gradient(self.losses, np.log(self.rates))[start : self._best_step + 1]
        return self.rates[start + int(slopes.argmin())]

    @property
    def _best_step(self) -> int:
        return _NOISY_STEPS + int(np.argmin(self.losses[_NOISY_STEPS:]))


def range_test(setup: TrainingSetup, stage: Stage, highest: float = HIGHEST_RATE) -> RateCurve:
    """Train while the rate rises to `highest`. This ruins the network, so pass a disposable one.

    The rates are those of the fastest parameter group. Slower groups keep their ratio to it.
    If the stage's time is too short for every rate, some are skipped.
    """
    objective, batches, optimisers = setup
    peak = max(group["lr"] for optimiser in optimisers for group in optimiser.param_groups)
    schedule = _RisingSchedule(stage, np.geomspace(_LOWEST_RATE, highest, _N_RATES).tolist(), peak)
    recorder = _LossRecorder(objective, schedule)
    with suppress(_Diverged):
        minimise(recorder, batches, optimisers, schedule)
    if len(recorder.losses) <= _NOISY_STEPS:
        raise TextBlendError("The loss is not finite even at the lowest rates.")
    if stage.is_overrun():
        stage.reporter.notice(
            f"The time budget was overrun, as the test needed {len(schedule.tried)} steps. "
            "A longer --time-budget also gives a finer curve."
        )
    return RateCurve(schedule.tried[: len(recorder.losses)], recorder.losses)


def save_plot(curves: Mapping[str, RateCurve], path: Path) -> None:
    """Draw a panel for each setting's curve. The extension of `path` chooses the format."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context("default"), replacing(path) as draft:  # a user's style may ask for TeX
        figure = Figure(figsize=(6 * len(curves), 4), dpi=150, layout="constrained")
        panels = figure.subplots(ncols=len(curves), squeeze=False)[0]
        for axes, (key, curve) in zip(panels, curves.items(), strict=True):
            axes.semilogx(curve.rates, curve.losses, color="#475569")
            axes.axvline(
                curve.suggested, color="#c2410c", label=f"Suggested: {curve.suggested:.2g}"
            )
            axes.axvline(
                curve.steepest, color="#0369a1", ls=":", label=f"Steepest: {curve.steepest:.2g}"
            )
            # Crop the diverging end, which would flatten the rest of the curve.
            lowest, first = min(curve.losses), curve.losses[0]
            axes.set_ylim(top=min(axes.get_ylim()[1], 3 * first - 2 * lowest + first / 10))
            axes.set_ylim(bottom=lowest - (axes.get_ylim()[1] - lowest) / 20)
            axes.set(xlabel=key, ylabel="Smoothed training loss")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(loc="lower left", frameon=False)
        figure.savefig(draft, format=path.suffix[1:].lower())


class _Diverged(Exception):
    pass


class _RisingSchedule(Schedule):
    """Goes through `rates`, in strides that reach the last one within the stage's time."""

    def __init__(self, stage: Stage, rates: list[float], peak: float) -> None:
        super().__init__(stage, max_steps=len(rates))
        self.tried: list[float] = []
        self.stride = 1
        self._rates, self._peak, self._index = rates, peak, -1
        self._warm_at = 0.0  # after the first step, which pays for setting up

    def factor(self, step: int) -> float | None:
        n_left, elapsed = len(self._rates) - 1 - self._index, self.stage.elapsed()
        self.stage.report(self._index + 1, len(self._rates), timed=False)
        if not n_left:
            return None
        if step == 1:
            self._warm_at = elapsed
        elif step > 1:
            needed = n_left * (elapsed - self._warm_at) / (step - 1)
            stride = math.ceil(needed / max(self.stage.seconds - elapsed, 1e-9))
            self.stride = min(max(stride, 1), _MAX_STRIDE, n_left)
        self._index += self.stride
        self.tried.append(self._rates[self._index])
        return self.tried[-1] / self._peak


class _LossRecorder(Objective[Any]):
    """Wraps an objective to record its smoothed loss, and raises `_Diverged` when that blows up."""

    def __init__(self, objective: Objective[Any], schedule: _RisingSchedule) -> None:
        super().__init__(objective.network)
        self._objective, self.max_gradient_norm = objective, objective.max_gradient_norm
        self._schedule, self._mean, self._weight = schedule, 0.0, 0.0
        self.losses: list[float] = []

    def before_step(self, step: int, batch: Any) -> float:
        return self._objective.before_step(step, batch)

    def loss(self, batch: Any) -> Tensor:
        loss = self._objective.loss(batch)
        kept = _SMOOTHING**self._schedule.stride
        self._mean = kept * self._mean + (1 - kept) * loss.item()
        self._weight = kept * self._weight + (1 - kept)
        smoothed = self._mean / self._weight  # bias correction
        lowest = min(self.losses[_NOISY_STEPS:], default=math.inf)
        if not math.isfinite(smoothed) or smoothed > _DIVERGENCE * lowest:
            raise _Diverged
        self.losses.append(smoothed)
        return loss

    def after_backward(self) -> None:
        self._objective.after_backward()

    def after_step(self) -> None:
        self._objective.after_step()
