"""Add the parts of the training recipe one at a time, and score each step on validation rows."""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from textblend.distil import recipe
from textblend.distil.teaching import score_teacher
from textblend.progress import Reporter
from textblend.settings import Settings
from textblend.supervised.dataset import Dataset
from textblend.tasks import Floats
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
        frozen = FROZEN_LAYERS if row == FROZEN else 0
        setup = self._set_up(teacher_steps=steps, n_frozen_layers=frozen)
        start = time.process_time()
        labeller = recipe.fit_teacher(setup, 1)
        scored = score_teacher(labeller, setup.dataset, None, setup.clock, export=True)
        seconds = time.process_time() - start
        if row == FROZEN:
            scored.model.save(folder / MODEL_FILE)
        return _figures([scored.outputs], setup.dataset, seconds) | {"steps": steps}

    def student(self, row: str, folder: Path) -> Result:
        setup = self._set_up(teacher=str(self._teacher.folder / MODEL_FILE), **STUDENTS[row])
        settings, labeller, taught = setup.settings, recipe.fit_teacher(setup, 1), None
        if settings.augment:
            n_readable = int((setup.dataset.train.tokens.lengths <= labeller.max_tokens).sum())
            settings = settings.changed(n_scored=n_readable + N_AUGMENTED)
        start = time.process_time()
        if settings.teacher_vectors:
            taught = recipe.teach(replace(setup, settings=settings), labeller)[0]
            taught = taught if taught.n_scored else replace(taught, transfer=None)
        setup.students.ngrams(settings)
        ready = time.process_time()
        students = [setup.students.train(settings.changed(seed=s), row, 1, taught) for s in SEEDS]
        seconds = ready - start + (time.process_time() - ready) / len(SEEDS)
        return _figures([student.outputs for student in students], setup.dataset, seconds)

    def _set_up(self, **changes: Any) -> recipe.Setup:
        settings = Settings.of(**SETTINGS | changes)
        clock = Clock(settings.time_budget, Reporter())
        return recipe.set_up(*self._splits, (), settings, clock, torch.device("cpu"))

    @cached_property
    def _splits(self) -> tuple[Examples, Examples]:
        train, valid = split_examples(read_examples(self._file), seed=0)
        return train.take(range(min(N_TRAIN, len(train)))), valid


def _figures(outputs: Sequence[Floats], dataset: Dataset, seconds: float) -> Result:
    """Average the scores over the seeds. `outputs` has each seed's validation probabilities."""
    losses = [
        dataset.valid_targets.loss(np.log(each.clip(min=1e-12))) / len(each) for each in outputs
    ]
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
