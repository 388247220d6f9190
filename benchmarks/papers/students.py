"""Measure how a student's accuracy depends on its teacher and on its depth.

Run benchmarks.papers.blending and benchmarks.sizes first: they train the teachers.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import textblend
from benchmarks.common.cache import MODEL_FILE, CachedRun, Result
from benchmarks.common.datasets import SETS, TEST_FILE, TRAIN_FILE, read_examples, read_rows
from benchmarks.common.measuring import training_hardware
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import make_table, notice, percents, publish
from benchmarks.papers.blending import VECTORS, finished_model
from benchmarks.sizes import DEFAULT, TEACHER_FILE
from textblend.compare.cache import ModelFolder, read_json
from textblend.settings import Settings

if TYPE_CHECKING:
    from textblend.distil.student import StudentTrainer, Teaching
    from textblend.distil.word_vectors import WordVectors

# Fixed amounts of work, so that only the teacher or the student's shape differs between rows.
SETTINGS = {"vectors": VECTORS, "n_scored": 50_000, "student_steps": 2000, "time_budget": 1e6}
_ROWS_A_STEP = 4  # a large set gets a step for so many rows, which is eight passes over them
TRANSFORMER = "transformer"
STUDENTS: dict[str, dict[str, Any]] = {
    "kim-cnn": {"model": "kim-cnn"},
    "kim-cnn-published": {"model": "kim-cnn", "preset": "published"},
    **{f"deep-cnn-{n}": {"model": "deep-cnn", "n_layers": n} for n in (1, 2, 4)},
}
PAIRS = (
    *((teacher, "kim-cnn") for teacher in ("fasttext", "bilstm", "ulmfit")),
    ("bilstm", "kim-cnn-published"),
    *((TRANSFORMER, student) for student in STUDENTS if student != "kim-cnn-published"),
)


def student_run(work: Path, set_name: str, seed: int, teacher: str, student: str) -> CachedRun:
    return CachedRun(work / set_name / f"student-{student}-of-{teacher}-seed{seed}")


def _teacher_file(work: Path, set_name: str, seed: int, name: str) -> Path | None:
    """Find a teacher trained with this seed. Any other has seen this seed's validation rows."""
    if name == TRANSFORMER:
        found = sorted((work / set_name).glob(f"size-{DEFAULT}-*/{TEACHER_FILE}"))
        return found[-1] if found and seed == 0 else None
    finished = finished_model(work, set_name, seed, name)
    return finished[0] if finished else None


@cache
def _vectors(name: str) -> "WordVectors":
    from textblend.distil.word_vectors import open_vectors
    from textblend.progress import Reporter

    return open_vectors(name, Reporter())


class SharedTeacher:
    """Trains several students from one teacher, which labels the transfer set only once."""

    def __init__(self, source: Path, teacher: Path, seed: int) -> None:
        self._examples = read_examples(source / TRAIN_FILE)
        self._test = read_rows(source / TEST_FILE)
        steps = max(SETTINGS["student_steps"], len(self._examples) // _ROWS_A_STEP)
        given = {"teacher": str(teacher), "seed": seed, "student_steps": steps}
        self._config = Settings.of(**SETTINGS | given)
        self._taught = cache(self._teach)

    def train(self, student: str, folder: Path) -> Result:
        students, taught, teacher_scores = self._taught()
        plan = self._config.changed(**STUDENTS[student])
        trained = students.train(plan, student, 1, taught)
        trained.model.save(folder / MODEL_FILE)
        result = {
            **teacher_scores,
            "validation": trained.result["accuracy"],
            "test": self._test.accuracy(trained.model.predict(self._test.texts)),
            "microseconds": trained.result["microseconds"],
        }
        notice(f"{folder.name}: {result}")
        return result | {"hardware": training_hardware()}

    def _teach(self) -> tuple["StudentTrainer", "Teaching", Result]:
        from textblend.distil import recipe
        from textblend.distil.teaching import score_teacher
        from textblend.progress import Reporter
        from textblend.supervised.holdout import hold_out
        from textblend.training.clock import Clock
        from textblend.training.device import best_device

        config = self._config.changed(**STUDENTS["kim-cnn"])
        clock, vectors = Clock(config.time_budget, Reporter()), _vectors(config.vectors)
        splits = hold_out(self._examples, None, seed=config.seed, reporter=Reporter())
        setup = recipe.set_up(*splits, [], config, clock, best_device(), vectors=vectors)
        labeller = recipe.fit_teacher(setup, 1)
        scored = score_teacher(labeller, setup.dataset, None, clock, export=False)
        validation, taught = scored.result["accuracy"], recipe.teach(setup, labeller)[0]
        test = read_json(ModelFolder(Path(config.teacher).parent).result).get("test")
        if test is None:
            test = self._test.accuracy(textblend.load(config.teacher).predict(self._test.texts))
        return setup.students, taught, {"teacher_validation": validation, "teacher_test": test}


def run_missing(options: argparse.Namespace, set_name: str) -> None:
    source = options.data / set_name
    require_data([source / TRAIN_FILE, source / TEST_FILE])
    for seed in options.seeds or SETS[set_name].seeds:
        for teacher in options.teachers:
            path = _teacher_file(options.work, set_name, seed, teacher)
            if not path:
                notice(f"{set_name}, seed {seed}: there is no finished {teacher} to learn from.")
                continue
            shared = SharedTeacher(source, path, seed)
            for student in (name for name in options.students if (teacher, name) in PAIRS):
                cached = student_run(options.work, set_name, seed, teacher, student)
                cached.read_or_compute(partial(shared.train, student))


def _finished(work: Path, set_name: str) -> Iterator[tuple[str, str, list[Result]]]:
    for pair in PAIRS:
        runs = (student_run(work, set_name, seed, *pair) for seed in SETS[set_name].seeds)
        if results := [result for cached in runs if (result := cached.read())]:
            yield *pair, results


def _row(teacher: str, student: str, results: Sequence[Result]) -> list[str]:
    def scores(*keys: str) -> list[str]:
        return [percents([result[key] for result in results]) for key in keys]

    return [
        *(teacher, *scores("teacher_validation", "teacher_test")),
        *(student, *scores("validation", "test"), f"{results[0]['microseconds']:.1f}"),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("papers.students", __doc__, ["trec6"])
    teachers = list(dict(PAIRS))
    parser.add_argument(
        "--seeds", type=int, nargs="+", help="default: 0 1 2 for trec6, otherwise 0"
    )
    parser.add_argument("--teachers", nargs="+", choices=teachers, default=teachers)
    parser.add_argument("--students", nargs="+", choices=STUDENTS, default=list(STUDENTS))
    parser.add_argument("--finished", action="store_true", help="only print the cached results")
    options = parser.parse_args(arguments)
    tables = []
    for name in options.sets:
        if not options.finished:
            run_missing(options, name)
        finished = list(_finished(options.work, name))
        machines = sorted({result["hardware"] for *_, results in finished for result in results})
        table = make_table(
            ["Teacher", "Validation", "Test", "Student", "Validation", "Test", "µs per text"],
            [_row(*entry) for entry in finished],
            f"{name}. Accuracy in %; with several seeds, the mean and then each seed.",
            machines,
        )
        tables.append(table)
    publish(options, *tables)


if __name__ == "__main__":
    main()
