"""Short runs that measure something. They spoil the network, so give them one to throw away."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from textblend.errors import TextBlendError
from textblend.training.clock import Stage
from textblend.training.loop import Objective, TrainingSetup, minimise
from textblend.training.schedule import Schedule

HIGHEST_RATE = 10.0

_LOWEST_RATE, _N_RATES = 1e-7, 100
_SMOOTHING, _DIVERGENCE = 0.98, 4
_UNSETTLED = 10  # steps, over which the smoothed loss is mostly noise
_DESCENT = 1000  # at rates so many times below the best, a fall in the loss is only noise


@dataclass(frozen=True)
class RateCurve:
    rates: list[float]
    losses: list[float]  # smoothed

    @property
    def suggested(self) -> float:
        """A tenth of the rate at the least loss, where training is on the edge of diverging."""
        return self.rates[self._least] / 10

    @property
    def steepest(self) -> float:
        """The rate at which the loss fell fastest, on its way down to the least."""
        lowest = self.rates[self._least] / _DESCENT
        start = max(int(np.searchsorted(self.rates, lowest)), _UNSETTLED)
        return self.rates[start + int(np.gradient(self.losses)[start : self._least + 1].argmin())]

    @property
    def _least(self) -> int:
        return _UNSETTLED + int(np.argmin(self.losses[_UNSETTLED:]))


class _Diverged(Exception):
    pass


class _Watched(Objective[Any]):
    def __init__(self, objective: Objective[Any]) -> None:
        super().__init__(objective.network)
        self._objective, self.max_gradient_norm = objective, objective.max_gradient_norm
        self._mean = 0.0
        self.losses: list[float] = []

    def before_step(self, step: int, batch: Any) -> float:
        return self._objective.before_step(step, batch)

    def loss(self, batch: Any) -> Tensor:
        loss = self._objective.loss(batch)
        self._mean = _SMOOTHING * self._mean + (1 - _SMOOTHING) * loss.item()
        smoothed = self._mean / (1 - _SMOOTHING ** (len(self.losses) + 1))
        least = min(self.losses[_UNSETTLED:], default=math.inf)
        if not math.isfinite(smoothed) or smoothed > _DIVERGENCE * least:
            raise _Diverged
        self.losses.append(smoothed)
        return loss

    def after_backward(self) -> None:
        self._objective.after_backward()

    def after_step(self) -> None:
        self._objective.after_step()


class _Rising(Schedule):
    def __init__(self, stage: Stage, rates: list[float], peak: float) -> None:
        super().__init__(stage, max_steps=len(rates))
        self._factors = [rate / peak for rate in rates]

    def factor(self, step: int) -> float | None:
        self.stage.report(step, self.n_steps, timed=False)
        return self._factors[step] if step < self.n_steps else None


def range_test(exercise: TrainingSetup, stage: Stage, highest: float = HIGHEST_RATE) -> RateCurve:
    """The loss as the rate rises (Smith 2017). Slower groups of weights keep their ratios."""
    objective, batches, optimisers = exercise
    peak = max(group["lr"] for optimiser in optimisers for group in optimiser.param_groups)
    rates, watched = np.geomspace(_LOWEST_RATE, highest, _N_RATES).tolist(), _Watched(objective)
    with suppress(_Diverged):
        minimise(watched, batches, optimisers, _Rising(stage, rates, peak))
    if len(watched.losses) <= _UNSETTLED:
        raise TextBlendError("The loss is not finite even at the lowest rates.")
    return RateCurve(rates[: len(watched.losses)], watched.losses)
