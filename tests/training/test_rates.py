from itertools import count, repeat

import numpy as np
import pytest
import torch

from textblend.lm.range_test import RateCurve, range_test
from textblend.progress import Reporter
from textblend.training.clock import Clock
from textblend.training.loop import Objective, TrainingSetup
from textblend.training.schedule import SlantedTriangle


def factors(steps):
    with Clock(1, Reporter()).stage("") as stage:
        schedule, step = SlantedTriangle(stage, steps), count()
        return list(iter(lambda: schedule.factor(next(step)), None))


def test_the_slanted_triangle_rises_for_a_tenth_from_a_32nd_of_its_peak():
    found = factors(100)
    assert len(found) == 100
    assert [found[step] for step in (0, 5, 10, 55)] == [1 / 32, 33 / 64, 1, 33 / 64]


def test_no_run_is_too_short_for_the_slanted_triangle():
    assert all(1 / 32 <= factor <= 1 for steps in range(1, 40) for factor in factors(steps))


class Bowl(Objective):
    """Gradient descent shrinks its loss below a rate of 0.01, and blows it up above."""

    max_gradient_norm = 1e30

    def loss(self, batch):
        self.network.weight.data += 0.01
        return 1 + 100 * self.network.weight.square().sum()


def test_the_range_test_stops_at_divergence_and_suggests_a_rate_below_it():
    layer = torch.nn.Linear(1, 1, bias=False)
    layer.weight.data.fill_(10)
    exercise = TrainingSetup(
        Bowl(layer), repeat(None), [torch.optim.SGD(layer.parameters(), lr=0.3)]
    )
    with Clock(1, Reporter()).stage("") as stage:
        curve = range_test(exercise, stage)
    assert curve.rates[1] == pytest.approx(1e-7 * 1e8 ** (1 / 99))
    assert curve.losses[0] == pytest.approx(1 + 100 * 10.01**2)
    assert 0.01 < curve.rates[-1] < 0.2
    assert 1e-3 < curve.suggested < 0.01 and 1e-4 < curve.steepest < 0.01


def test_an_easy_batch_at_a_tiny_rate_is_not_the_steepest_fall():
    rates = [10.0**power for power in np.linspace(-7, 1, 81)]
    losses = np.interp(np.log10(rates), [-7, -3, -2, -1, 1], [7, 7, 5, 4.5, 9])
    losses[12:] -= 1
    assert 1e-3 <= RateCurve(rates, losses.tolist()).steepest <= 1e-2
