"""Add the parts of the training recipe one at a time, and score each step on validation rows."""

import argparse
import time
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch

from benchmarks.common.cache import MODEL_FILE, CachedRun, Result
from benchmarks.common.datasets import TRAIN_FILE, read_examples
from benchmarks.common.measuring import training_hardware
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, make_table, notice, percent, publish
from textblend.data.examples import Examples
from textblend.data.split import split_examples
from textblend.distil.recipe import set_up
from textblend.distil.run import Run
from textblend.distil.student import Students
from textblend.distil.teaching import label_transfer_set, teacher_vectors, train_teacher
from textblend.progress import Reporter
from textblend.settings import TrainConfig
from textblend.supervised.dataset import Dataset
from textblend.supervised.vectors import StartingVectors
from textblend.tasks import Floats
from textblend.teachers.protocol import Teacher
from textblend.training.clock import Clock

N_TRAIN, N_VALID, N_AUGMENTED = 5000, 2000, 10_000
SEEDS = (0, 1)
# The time budget is too large to matter, so the results do not depend on the machine's speed.
SETTINGS: dict[str, Any] = {"time_budget": 1e7, "teacher_max_tokens": 128, "n_valid": N_VALID}
TEACHER_STEPS = {"trec6": 300, "ag_news": 100, "dbpedia14": 100, "imdb": 100}
FROZEN_LAYERS, FROZEN_STEPS = 3, 1.5  # a step costs two thirds as much with half the layers frozen

WHOLE, FROZEN = "teacher-whole", "teacher-frozen"
TITLES = {
    "alone": "Student alone",
    "ngrams": "+ n-grams",
    "vectors": "+ the teacher's word vectors",
    "soft": "+ its soft labels on the training rows",
    "augmented": "+ augmented texts",
    FROZEN: "Their teacher: lower half frozen",
    WHOLE: "A teacher with every layer trained",
}
STUDENTS: dict[str, dict[str, Any]] = {
    "alone": {"augment": False, "teacher_vectors": False, "n_scored": 0, "n_ngram_texts": 0},
    "ngrams": {"augment": False, "teacher_vectors": False, "n_scored": 0},
    "vectors": {"augment": False, "n_scored": 0},
    "soft": {"augment": False},
    "augmented": {},
}


def ablation_run(work: Path, set_name: str, row: str) -> CachedRun:
    return CachedRun(work / set_name / f"ablation-{row}")


class Ablation:
    """Trains the models for one dataset. All its students learn from the same teacher."""

    def __init__(self, data: Path, work: Path, set_name: str) -> None:
        self._file, self._steps = data / set_name / TRAIN_FILE, TEACHER_STEPS[set_name]
        self._teacher = ablation_run(work, set_name, FROZEN)

    def teacher(self, row: str, folder: Path) -> Result:
        steps = round(FROZEN_STEPS * self._steps) if row == FROZEN else self._steps
        run = _run(teacher_steps=steps, n_frozen_layers=FROZEN_LAYERS if row == FROZEN else 0)
        students, teacher = set_up(run, *self._splits, (), None)
        assert teacher
        start = time.process_time()
        taught = train_teacher(teacher, students.dataset, None, run, export=True)
        seconds = time.process_time() - start
        if row == FROZEN:
            taught.model.save(folder / MODEL_FILE)
        return _figures([taught.outputs], students.dataset, seconds) | {"steps": steps}

    def student(self, row: str, folder: Path) -> Result:
        dataset, teacher, precision = self._shared
        run = _run(precision=precision, **STUDENTS[row])
        students, seconds = Students(dataset, run, teacher.pieces(), None), 0.0
        if blend := run.plan.teacher_vectors:
            students.blending_vectors, seconds = self._vectors
        if run.plan.augment:
            n_readable = int((dataset.train.tokens.lengths <= teacher.max_tokens).sum())
            run.decide(n_scored=n_readable + N_AUGMENTED)
        start = time.process_time()
        if run.plan.n_scored != 0:
            students.transfer = label_transfer_set(teacher, dataset, students.blending_vectors, run)
        students.ngrams(run.plan)
        ready = time.process_time()
        plans = [run.plan.changed({"seed": seed}) for seed in SEEDS]
        outputs = [students.train(plan, row, 1, blend=blend)[0].outputs for plan in plans]
        seconds += ready - start + (time.process_time() - ready) / len(SEEDS)
        return _figures(outputs, dataset, seconds)

    @cached_property
    def _splits(self) -> tuple[Examples, Examples]:
        train, valid = split_examples(read_examples(self._file), seed=0)
        return train.take(range(min(N_TRAIN, len(train)))), valid

    @cached_property
    def _shared(self) -> tuple[Dataset, Teacher, str | None]:
        run = _run(teacher=str(self._teacher.folder / MODEL_FILE))
        students, teacher = set_up(run, *self._splits, (), None)
        assert teacher
        return students.dataset, teacher, run.plan.precision

    @cached_property
    def _vectors(self) -> tuple[StartingVectors | None, float]:
        dataset, teacher, _ = self._shared
        start = time.process_time()
        return teacher_vectors(teacher, dataset, _run()), time.process_time() - start


def _run(**settings: Any) -> Run:
    plan = TrainConfig.from_dict(SETTINGS | settings)
    return Run(plan, Clock(plan.time_budget, Reporter()), torch.device("cpu"))


def _figures(outputs: Sequence[Floats], dataset: Dataset, seconds: float) -> Result:
    """Average the scores over the seeds. `outputs` has each seed's validation probabilities."""
    losses = [dataset.truth.loss(np.log(each.clip(min=1e-12))) / len(each) for each in outputs]
    return {
        "accuracy": mean(map(dataset.score, outputs)),
        "loss": mean(losses),
        "seconds": seconds,
        "answers": [each.argmax(axis=1).tolist() for each in outputs],
        "n_train": len(dataset.train),
        "hardware": training_hardware(),
    }


def run_missing(options: argparse.Namespace) -> None:
    require_data(options.data / name / TRAIN_FILE for name in options.sets)
    for name in options.sets:
        ablation = Ablation(options.data, options.work, name)
        for row in (FROZEN, WHOLE, *STUDENTS):
            compute = ablation.student if row in STUDENTS else ablation.teacher
            result = ablation_run(options.work, name, row).read_or_compute(partial(compute, row))
            notice(f"{name}, {row}: {percent(result['accuracy'])}, loss {result['loss']:.3f}")


def _columns(result: Result | None, teacher: Result | None) -> Iterator[str]:
    if not (result and teacher):
        yield from [MISSING] * 4
        return
    yield percent(result["accuracy"])
    yield f"{result['loss']:.3f}"
    yield percent(float(np.mean(np.equal(result["answers"], teacher["answers"]))))
    yield f"{result['seconds']:.0f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("ablation", __doc__, ["trec6", "ag_news"])
    parser.add_argument("--finished", action="store_true", help="only print the cached results")
    options = parser.parse_args(arguments)
    if not options.finished:
        run_missing(options)

    header, rows, sizes, machines = ["Recipe"], [[title] for title in TITLES.values()], [], set()
    for name in options.sets:
        results = {row: ablation_run(options.work, name, row).read() for row in TITLES}
        header += [name, "Loss", "Same", "CPU, s"]
        for row, result in zip(rows, results.values(), strict=True):
            row += _columns(result, results[FROZEN])
        machines |= {result["hardware"] for result in results.values() if result}
        if (frozen := results[FROZEN]) and (whole := results[WHOLE]):
            sizes.append(
                f"{name}: {frozen['n_train']:,} training and {len(frozen['answers'][0]):,} "
                f"validation rows, teachers of {frozen['steps']} and {whole['steps']} steps. "
            )
    table = make_table(
        header,
        rows,
        "Validation accuracy in %, cross-entropy, and the % of labels that are the same as the "
        f"teacher's. Students are the mean of {len(SEEDS)} seeds, and the last has "
        f"{N_AUGMENTED:,} augmented texts. A student's CPU time leaves out training its teacher. "
        f"{''.join(sizes)}".strip(),
        machines,
    )
    publish(options, table)


if __name__ == "__main__":
    main()
