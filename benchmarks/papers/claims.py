"""Test the three claims of Pahwa (2018), each with a 95% interval and a verdict.

Run benchmarks.papers.blending and benchmarks.papers.students first: this trains nothing.
"""

import argparse
import math
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy import stats

import textblend
from benchmarks.common.cache import MODEL_FILE
from benchmarks.common.datasets import SETS, TEST_FILE, Rows, read_rows
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import Table, make_table, percent, publish
from benchmarks.papers.blending import finished_model
from benchmarks.papers.students import student_run
from textblend.compare.cache import ModelFolder
from textblend.compare.lineup import ULMFIT
from textblend.compare.timing import as_network, time_functions
from textblend.evaluation.intervals import Estimate, mean
from textblend.progress import Reporter

CNN = "kim-cnn"
TEACHERS = ("fasttext", "lstm", "bilstm", "awd-lstm", ULMFIT)
CLAIMED_SPEED_UP = 15

Hits = dict[int, NDArray[np.bool_]]  # for each seed, whether each test row was predicted right


def gain(ours: Hits, other: Hits) -> Estimate | None:
    """The difference in accuracy, paired by test row and averaged over the seeds that both have."""
    seeds = sorted(ours.keys() & other.keys())
    if not seeds:
        return None
    differences = np.array([ours[seed].astype(float) - other[seed] for seed in seeds])
    centre, low, _ = mean(differences.mean(axis=0))
    margin = math.hypot(centre - low, _seed_margin(differences))
    return Estimate(centre, centre - margin, centre + margin)


def _seed_margin(differences: NDArray[np.float64]) -> float:
    """The half-width of a 95% interval for the effect of the seeds. differences: (seeds, rows).

    Two seeds also differ by luck on single rows, which the rows' own interval already covers. So
    that part of their variance is taken away, as in a two-way analysis of variance.
    """
    n_seeds, n_rows = differences.shape
    if n_seeds == 1:
        return 0.0
    by_seed = differences.mean(axis=1)
    residuals = differences - differences.mean(axis=0) - by_seed[:, None] + by_seed.mean()
    luck = np.square(residuals).sum() / ((n_seeds - 1) * (n_rows - 1) * n_rows)
    variance = max(by_seed.var(ddof=1) - luck, 0) / n_seeds
    return float(stats.t.ppf(0.975, n_seeds - 1) * math.sqrt(variance))


def verdict(found: Estimate, claimed: float = 0) -> str:
    if found.low > claimed:
        return "Holds"
    return "Fails" if found.high < claimed else "Not shown"


def _points(found: Estimate) -> str:
    value, low, high = (f"{100 * share:+z.1f}".replace("-", "−") for share in found)
    return f"{value} ({low} to {high})"


class Runs:
    """The finished models of one dataset."""

    def __init__(self, options: argparse.Namespace, name: str) -> None:
        self.name, self._work = name, options.work
        self.test: Rows = read_rows(options.data / name / TEST_FILE)

    def model(self, row: str) -> textblend.Model | None:
        finished = finished_model(self._work, self.name, 0, row)
        return textblend.load(finished[0]) if finished else None

    def hits(self, row: str, beside: str | None = None) -> Hits:
        """For a row of the paper's table, such as `lstm` or `blended-lstm`.

        It is the longest run, or the one with the same time budget as the row `beside`.
        """
        found = {}
        for seed in SETS[self.name].seeds:
            finished = finished_model(self._work, self.name, seed, beside or row)
            if finished and (saved := ModelFolder(finished[0].parent.with_name(row))).read():
                labels = np.array(textblend.load(saved.model).labels, str)
                with np.load(saved.outputs) as outputs:
                    found[seed] = labels[outputs["test"].argmax(axis=1)] == self.test.labels
        return found

    def students(self, teacher: str) -> dict[str, Hits]:
        """The teacher's students, by how they were taught."""
        transferred = {}
        for seed in SETS[self.name].seeds:
            run = student_run(self._work, self.name, seed, teacher, CNN)
            if run.read():
                predicted = textblend.load(run.folder / MODEL_FILE).predict(self.test.texts)
                transferred[seed] = np.array(predicted, str) == self.test.labels
        return {"The paper's": self.hits(f"blended-{teacher}"), "Transfer set": transferred}


def _blending_rows(runs: Runs) -> Iterator[list[str]]:
    for teacher in TEACHERS:
        alone = runs.hits(CNN, beside=teacher)
        lead = gain(runs.hits(teacher), alone)
        for recipe, student in runs.students(teacher).items():
            if lead and (found := gain(student, alone)):
                accuracy = percent(np.mean(list(student.values())))
                cells = _points(lead), accuracy, _points(found), verdict(found)
                yield [runs.name, teacher, recipe, *cells]


def _teacher_rows(runs: Runs) -> Iterator[list[str]]:
    """Only pairs in which one teacher is measurably the better can test the claim."""
    hits = {teacher: runs.hits(teacher) for teacher in TEACHERS}
    students = {teacher: runs.students(teacher) for teacher in TEACHERS}
    for better, worse in permutations(TEACHERS, 2):
        lead = gain(hits[better], hits[worse])
        for recipe, student in students[better].items():
            if lead and lead.low > 0 and (found := gain(student, students[worse][recipe])):
                cells = _points(lead), _points(found), verdict(found)
                yield [runs.name, f"{better} over {worse}", recipe, *cells]


def speed_up(fast: Sequence[float], slow: Sequence[float]) -> Estimate:
    """The geometric mean ratio of two models' times, which are paired by round."""
    logs = np.log(slow) - np.log(fast)
    bounds = stats.ttest_1samp(logs, 0).confidence_interval()
    return Estimate(*np.exp([logs.mean(), *bounds]).tolist())


def _speed_rows(runs: Runs) -> Iterator[list[str]]:
    for name in TEACHERS:
        teacher, student = runs.model(name), runs.model(f"blended-{name}")
        if teacher and student:
            runtimes = {"PyTorch": as_network(student, CNN), "Tables": student.outputs}
            functions = {name: teacher.outputs, **runtimes}
            times, _ = time_functions(functions, runs.test.texts, seed=0, reporter=Reporter())
            for runtime in runtimes:
                found = speed_up(times[runtime], times[name])
                ratio = "{:,.1f} ({:,.1f} to {:,.1f})".format(*found)
                yield [runs.name, name, runtime, ratio, verdict(found, CLAIMED_SPEED_UP)]


def tables(sets: Sequence[Runs]) -> list[Table]:
    return [
        make_table(
            ["Set", "Teacher", "Recipe", "Teacher less CNN", "Student", "Less CNN", "Verdict"],
            (row for runs in sets for row in _blending_rows(runs)),
            "**Blending beats the CNN alone.** Test accuracy in %, and differences in points with "
            "95% intervals, paired by test row. On a set with several seeds, the intervals cover "
            "the choice of seed too.",
        ),
        make_table(
            ["Set", "Teachers", "Recipe", "Teachers' gap", "Students' gap", "Verdict"],
            (row for runs in sets for row in _teacher_rows(runs)),
            "**A better teacher gives a better student.** Every pair of teachers of which one is "
            "measurably the better, with intervals as above.",
        ),
        make_table(
            ["Set", "Teacher", "Student's runtime", "Speed-up", "Verdict"],
            (row for runs in sets for row in _speed_rows(runs)),
            f"**The student is {CLAIMED_SPEED_UP} times as fast.** A sample of the test texts on "
            "one thread, with a 95% interval over rounds in which the models take turns. The "
            "teacher runs under PyTorch.",
        ),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    sets = ["trec6", "ag_news", "imdb"]
    options = make_parser("papers.claims", __doc__, sets).parse_args(arguments)
    require_data(options.data / name / TEST_FILE for name in options.sets)
    found = [table for table in tables([Runs(options, n) for n in options.sets]) if table.rows]
    if not found:
        raise SystemExit("No student is finished. Run python -m benchmarks.papers.blending first.")
    publish(options, *found)


if __name__ == "__main__":
    main()
