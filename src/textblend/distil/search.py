"""Choosing a student's shape, and λ, by short trials on one set of teacher scores."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from textblend.distil.run import Run
from textblend.distil.search_space import Point, Shape, Shapes
from textblend.distil.student import Students
from textblend.supervised.finishing import Candidate, microseconds
from textblend.training import distributed
from textblend.units import show_size

_SHARE = 0.5  # of the time left
_TRIALS_PER_AXIS = 2  # as a rule
_EFFORT = 0.15  # of full training, at most
_N_TIMINGS = 5
_NAMES = {
    "embedding_size": "embedding {}",
    "widths": "widths {}",
    "n_filters": "{} filters",
    "n_layers": "{} layers",
    "student_vocabulary_size": "{:,} entries",
    "ngram_bits": "2^{} n-grams",
    "soft_weight": "λ {}",
}


class Search:
    """Moves along one axis after another, for as long as validation loss falls.

    Loss tells close trials apart better than accuracy does. Every trial takes the same steps.
    """

    def __init__(self, students: Students, run: Run) -> None:
        """Refuses at once if no student can fit."""
        self._students, self._run = students, run
        self._shapes = Shapes(students, run.plan)
        self._trials: dict[str, Candidate] = {}
        self._steps: int | None = None
        self._start: Point | None = None
        if run.plan.chosen and (limit := run.plan.max_size):
            with run.clock.stage("Measuring the planned student"):
                n_bytes = self._shapes.n_bytes(students.untrained(run.plan.settled()))
            if n_bytes > limit:
                run.clock.reporter.notice("The planned student is too large here. Searching anew.")
                run.decide(chosen=None)
        if self._shapes.axes and not run.plan.chosen:
            with run.clock.stage("Measuring students"):
                self._start = self._shapes.start()

    def run(self) -> list[Candidate]:
        """Puts the best trial's settings in the plan. Returns every trial."""
        best, clock = self._start, self._run.clock
        if best is None:
            return []
        deadline = clock.elapsed() + _SHARE * clock.remaining()
        merit = self._merit(best)
        for key, values in self._shapes.axes.items():
            origin = values.index(best[key])
            for onward in (values[:origin][::-1], values[origin + 1 :]):
                for value in onward:
                    point = best | {key: value}
                    if clock.elapsed() > deadline or (found := self._merit(point)) < merit:
                        break
                    if found > merit:  # an equal one is the same student again
                        best, merit = point, found
                if best[key] != values[origin]:
                    break
        shape = self._shapes.fitting(best)
        assert shape
        self._run.decide(chosen=_plain(shape))
        clock.reporter.notice(f"Chose: {_describe(shape)}.")
        if shape.settings.get("model") and not self._run.plan.model:
            clock.reporter.notice("A deep-cnn needs torch to predict. To rule it out: --model cnn")
        return list(self._trials.values())

    def best_within_limits(
        self, finished: Sequence[Candidate], trials: Sequence[Candidate]
    ) -> Candidate:
        """The best finished student that proves to fit, or failing that the best such trial.

        Every shape's size was measured beforehand, so only a timing can have changed.
        """
        for group in (finished, trials):
            for student in sorted(group, key=lambda student: student.merit, reverse=True):
                if self._fits(student):
                    return student
        quickest = min([*finished, *trials], key=lambda student: student.result["microseconds"])
        self._run.clock.reporter.notice(
            f"Once trained, the student took {quickest.result['microseconds']:.1f} µs a text, "
            "which is over the limit. If the machine was not busy, train again without --config."
        )
        return quickest

    def _fits(self, student: Candidate) -> bool:
        plan, result = self._run.plan, student.result
        for _ in range(_N_TIMINGS):  # other work on the machine only ever adds to a timing
            if not plan.max_latency or result["microseconds"] <= plan.max_latency:
                return True
            result["microseconds"] = microseconds(student.model, self._students.dataset.valid.texts)
        return False

    def _merit(self, point: Point) -> float:
        shape, run = self._shapes.fitting(point), self._run
        if not shape:
            return float("-inf")
        name = _describe(shape)
        if name not in self._trials:
            steps = dict.fromkeys(("alone_steps", "student_steps"), self._steps)
            title = f"Trial {len(self._trials) + 1}"
            trial, self._steps = self._students.train(
                run.plan.changed(shape.settings | steps),
                title,
                _SHARE / (1 + _TRIALS_PER_AXIS * len(self._shapes.axes)),
                blend=self._students.transfer is not None,
                effort=_EFFORT,
            )
            result: dict[str, Any] = trial.result | {"name": title.lower()}
            self._trials[name] = dataclasses.replace(trial, result=result)
            run.clock.reporter.notice(
                f"{title}: {name}. {show_size(result['bytes'])}, {result['microseconds']:.1f} µs, "
                f"validation loss {-trial.merit[1] / len(trial.outputs):.3f}."
            )
        return distributed.broadcast(self._trials[name].merit[1])


def _plain(shape: Shape) -> dict[str, object]:
    items = shape.settings.items()
    return {key: list(value) if isinstance(value, tuple) else value for key, value in items}


def _describe(shape: Shape) -> str:
    settings = _plain(shape)
    return ", ".join(name.format(settings[key]) for key, name in _NAMES.items() if key in settings)
