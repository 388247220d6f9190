"""The clock and the schedules, on simulated time."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textblend.progress import Reporter
from textblend.training.checkpoints import Checkpoints
from textblend.training.clock import Clock
from textblend.training.schedule import Constant, Schedule, SlantedTriangle


class Time:
    now = 0.0

    def __call__(self):
        return self.now


def run(budget, step_seconds, **lengths):
    time, factors = Time(), []
    with Clock(budget, Reporter(), now=time).stage("test") as stage:
        schedule = Schedule(stage, **lengths)
        while (factor := schedule.factor(len(factors))) is not None:
            factors.append(factor)
            time.now += step_seconds
    assert schedule.n_steps == len(factors)
    return factors, time.now


@settings(derandomize=True, deadline=None)
@given(st.floats(0, 100), st.floats(0.05, 5), st.integers(1, 3000))
def test_a_timed_schedule_keeps_its_time_and_replays(budget, step_seconds, max_steps):
    factors, seconds = run(budget, step_seconds, max_steps=max_steps)
    assert 1 <= len(factors) <= max_steps
    assert all(0 < factor <= 1 for factor in factors)
    assert seconds <= budget + 2.001 * step_seconds
    assert len(factors) == max_steps or seconds >= budget - 1e-6
    assert run(0, 99, max_steps=max_steps, steps=len(factors))[0] == factors


def test_setting_up_does_not_count_as_training():
    time = Time()
    with Clock(100, Reporter(), now=time).stage("test") as stage:
        time.now, step, schedule = 60, 0, Schedule(stage, max_steps=1000)
        while schedule.factor(step) is not None:
            time.now, step = time.now + 1, step + 1
    assert (step, time.now) == (40, 100)


def test_the_rate_rises_holds_and_falls():
    factors, _ = run(1e6, 1, max_steps=20)
    assert factors == pytest.approx([0.5] + [1] * 10 + [n / 10 for n in range(9, 0, -1)])


def test_a_constant_rate_ends_a_step_after_its_time():
    now = [0.0]
    with Clock(10, Reporter(), now=lambda: now[0]).stage("") as stage:
        schedule, factors = Constant(stage, max_steps=99), []
        while (factor := schedule.factor(len(factors))) is not None:
            factors.append(factor)
            now[0] += 3
    assert factors == [1] * 5 and schedule.n_steps == 5


def slanted_factors(steps):
    with Clock(1, Reporter()).stage("") as stage:
        schedule, step = SlantedTriangle(stage, steps), count()
        return list(iter(lambda: schedule.factor(next(step)), None))


def test_the_slanted_triangle_rises_for_a_tenth_from_a_32nd_of_its_peak():
    found = slanted_factors(100)
    assert len(found) == 100
    assert [found[step] for step in (0, 5, 10, 55)] == [1 / 32, 33 / 64, 1, 33 / 64]


def test_no_run_is_too_short_for_the_slanted_triangle():
    assert all(1 / 32 <= factor <= 1 for steps in range(1, 40) for factor in slanted_factors(steps))


def test_a_resumed_run_has_what_was_left_of_its_budget(tmp_path):
    for attempt in range(2):
        time = Time()
        clock = Clock(100, Reporter(), now=time)
        clock.checkpoints = Checkpoints(tmp_path, "key")
        with clock.stage("first", 0.5) as stage:
            time.now += 0 if attempt else 20
            assert stage.cached(lambda attempt=attempt: {"by": attempt}) == {"by": 0}
        with clock.stage("second", 0.5) as stage:
            assert stage.restore() == ({"step": 1} if attempt else None)
            for step in range(1, 0 if attempt else 3):  # the second save is not yet due
                time.now += 15 / step**2
                stage.save(lambda step=step: {"step": step})
    assert (stage.seconds, stage.elapsed(), clock.remaining()) == (40, 15, 65)


def test_stages_share_what_is_left_and_downloads_are_free():
    time = Time()
    clock = Clock(110, Reporter(), spent=10, now=time)
    with clock.stage("first", 0.5) as stage:
        assert stage.seconds == 50
        time.now += 70
    with clock.paused():
        time.now += 1000
    with clock.stage("second", 0.5, reserve=10) as stage:
        assert stage.seconds == 10
        time.now += 70
    with clock.stage("third") as stage:
        assert stage.seconds == 0
