"""From labelled texts to a finished student, within a time budget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.data.examples import Examples
from textblend.distil.acceptance import describe_shortfall, why_no_further, why_useless
from textblend.distil.further import completed, shape_of, train_further, unmarked_labels
from textblend.distil.pairing import check_pair, pair_up
from textblend.distil.record import fingerprint, has_public_words, split_seed
from textblend.distil.retention import Coverage, check_coverage, why_forgetful
from textblend.distil.run import MAX_VALID, Run
from textblend.distil.search import Search
from textblend.distil.student import Students, affordable_validation
from textblend.distil.teaching import (
    TrainedTeacher,
    label_transfer_set,
    teacher_vectors,
    train_teacher,
)
from textblend.distil.word_vectors import WordVectors, open_vectors
from textblend.errors import ConfigError
from textblend.progress import Reporter
from textblend.runtime import overlap
from textblend.runtime.abstention import abstention_for_precision, explain_unmet_precision
from textblend.runtime.building import dequantise, with_abstention, with_training
from textblend.runtime.model import Model
from textblend.settings import TUNE, TrainConfig
from textblend.supervised.dataset import Dataset, build_dataset
from textblend.supervised.finishing import Candidate
from textblend.supervised.holdout import hold_out
from textblend.teachers.catalogue import open_teacher, size_up
from textblend.teachers.network import NetworkTeacher
from textblend.teachers.protocol import Teacher
from textblend.text.privacy import MIN_ROWS
from textblend.training import distributed
from textblend.training.clock import Clock
from textblend.training.device import best_device, default_preset, forked_rng, gpu_memory

# Each stage's share of the time left when it starts. What one does not need goes to the rest.
_VECTOR_SHARE = 0.25
_EARLY_ALONE_SHARE, _LATE_ALONE_SHARE, _LAST_SHARE = 0.08, 0.15, 0.9
_BUDGET_TOLERANCE = 1.15


@gpu_memory("Pass a smaller --teacher or --preset small")
def train(
    examples: Examples,
    config: TrainConfig,
    *,
    valid: Examples | None = None,
    unlabelled: Sequence[str] = (),
    vectors: WordVectors | None = None,
    start: Model | None = None,
    teacher_output: Path | None = None,
    teacher_only: bool = False,
    checkpoints: Path | None = None,
    reporter: Reporter | None = None,
    spent: float = 0.0,
) -> Model:
    """The better of the lone and the blended student, with the plan and results recorded in it.

    With `start`, that model is trained further instead. `vectors` are those that the config names,
    if the caller has opened them. `checkpoints` is a folder to keep the run's state in, and to
    resume from; the caller removes it once the model is safe. `spent` is the part of the time
    budget, in seconds, that the caller has already used. With `teacher_only`, the teacher has all
    the time and is the result. A model that is not what was asked for has a "failure" in its
    record, which `require_success` turns into an error.
    """
    _check(config, start, teacher_output)
    clock = Clock(config.time_budget, reporter or Reporter(), spent=spent)
    device = best_device(config.device, clock.reporter.notice)
    is_ruled = bool(config.min_precision) or config.threshold is not None
    if is_ruled and examples.task == "score":
        flag = "--min-precision" if config.min_precision else "--threshold"
        raise ConfigError(f"A score has no label to withhold, so leave out {flag}.")
    if start and (rule := start.abstention) and not is_ruled:
        key = "min_precision" if rule.min_precision else "threshold"
        config = config.changed({key: getattr(rule, key)})
    if unlabelled and config.teacher == "none" and not start:
        clock.reporter.notice(
            "With no teacher to label them, the unlabelled texts only shape the vocabulary."
        )
    unmarked = unmarked_labels(start, examples) if start and start.task == "multi" else []
    if start and start.task == "multi":
        examples, valid = completed(start, examples), valid and completed(start, valid)
    seed = split_seed(config.teacher, config.seed)
    splits = hold_out(examples, valid, seed=seed, reporter=clock.reporter, start=start)
    coverage = start and check_coverage(start, examples, valid, unmarked, len(unlabelled))
    run = Run(config, clock, device, sources=_sources(examples, seed, start))
    if checkpoints:
        key = fingerprint(config, splits, unlabelled, start, run.device)
        clock.keep_checkpoints(checkpoints, key)
    with forked_rng(device):
        if start and coverage:
            dataset, kept, results = _train_further(run, start, *splits, unlabelled, coverage)
        else:
            students, teacher = set_up(run, *splits, unlabelled, vectors)
            dataset = students.dataset
            if teacher and teacher_only:
                kept, results = _train_teacher_only(run, teacher, dataset)
            else:
                kept, results = _train(run, students, teacher, teacher_output)
    shortfall = "" if teacher_only else describe_shortfall(run.plan, config)
    model, failure = _judged(kept, dataset, run.plan, start, shortfall)
    if not (failure or config.fixes_steps()):
        _notice_budget(clock, shortfall)
    if failure:
        failure["failure"]["is_starved"] = bool(shortfall) and not config.fixes_steps()
    outcome = {"results": results, "kept": kept.result["name"], "cut_short": bool(shortfall)}
    return with_training(model, _record(run, dataset) | outcome | failure)


def _sources(examples: Examples, seed: int, start: Model | None) -> dict[str, Any]:
    earlier = overlap.stored_sketches(start) if start else []
    sketches = [overlap.TextSketch(examples.texts).stored(), *earlier]
    record = {"split_seed": seed, overlap.RECORD_KEY: sketches[: overlap.MAX_SKETCHES]}
    has_floor = not start or "min_rows" in start.info()["training"]
    return record | ({"min_rows": MIN_ROWS} if has_floor else {})


def _check(config: TrainConfig, start: Model | None, teacher_output: Path | None) -> None:
    if keys := config.missing_paths():
        raise ConfigError(
            "A model does not record where the files that it was trained with are. "
            f"Pass the same --{keys[0].replace('_', '-')} again."
        )
    if config.max_latency and distributed.world_size() > 1:
        raise ConfigError(
            "--max-latency times students, which the other processes would disturb. "
            "Run it without torchrun, perhaps on a teacher from --save-teacher."
        )
    if start and config.teacher != "none":
        raise ConfigError("A model is trained further on the labels alone, with no teacher.")
    if start and (config.has_limits or config.vectors):
        raise ConfigError("A model that is trained further keeps its shape and its word vectors.")
    if start and (kept := _other_shape(config, start)):
        raise ConfigError(f"A model that is trained further keeps its {kept}.")
    networks = [ARCHITECTURES.get(name) for name in (config.architecture.name, config.teacher)]
    if config.vectors and not any(network and network.reads == "tokens" for network in networks):
        raise ConfigError(f"{config.model} reads characters, so it has no use for --vectors.")
    if config.teacher == "none" and (teacher_output or config.ensemble):
        wish = "save" if teacher_output else "make an ensemble with"
        raise ConfigError(f"This run has no teacher to {wish}. Name one with --teacher.")


def _other_shape(config: TrainConfig, start: Model) -> str | None:
    """A setting that the saved model has another value of."""
    shape = shape_of(start)
    return next((key for key in shape if getattr(config, key) not in (None, shape[key])), None)


def set_up(
    run: Run,
    examples: Examples,
    valid: Examples,
    unlabelled: Sequence[str],
    source: WordVectors | None,
) -> tuple[Students, Teacher | None]:
    clock = run.clock
    run.decide(preset=run.plan.preset or default_preset(run.device))
    if run.plan.vectors and not source:
        source = open_vectors(run.plan.vectors, clock.reporter, clock, device=run.device.type)
    teacher = open_teacher(run, examples.texts)
    if not teacher and run.plan.soft_weight == TUNE:
        clock.reporter.notice("With no teacher, there is no soft_weight to tune.")
    with clock.stage("Building the vocabulary"):
        pieces = source.pieces(run.plan.vocabulary_size) if source else []
        if teacher and not pieces and has_public_words(run.plan.teacher):
            pieces = teacher.pieces()
        dataset = build_dataset(examples, valid, unlabelled, run.plan, pieces=pieces)
    vectors = None
    if source:
        with clock.stage("Reading the word vectors", _VECTOR_SHARE) as stage:
            vectors, n_words = source.for_dataset(dataset, stage, run.plan.n_word_vectors)
        run.decide(n_word_vectors=n_words)
    if isinstance(teacher, NetworkTeacher):
        teacher.vectors = vectors
    if teacher and run.plan.ensemble:
        check_pair(teacher, dataset)
    n_valid = size_up(teacher, dataset, run) if teacher else MAX_VALID
    dataset = run.limit_validation(dataset, min(n_valid, affordable_validation(dataset, run)))
    return Students(dataset, run, pieces, vectors), teacher


def _train(
    run: Run, students: Students, teacher: Teacher | None, teacher_output: Path | None
) -> tuple[Candidate, list[dict[str, Any]]]:
    dataset, search = students.dataset, Search(students, run)
    finished: list[Candidate] = []

    def train_alone(share: float) -> None:
        if run.plan.baseline or not teacher:
            plan, title = run.plan.settled(), "Training the student alone"
            student, steps = students.train(
                plan, title, share if teacher else _LAST_SHARE, blend=False
            )
            run.decide(alone_steps=steps)
            finished.append(student)

    if not run.plan.has_limits:  # the shape is known, and finishing it shows what time to reserve
        train_alone(_EARLY_ALONE_SHARE)
    taught = teacher and teach(run, teacher, students, teacher_output)
    trials = search.run()
    if run.plan.has_limits:
        train_alone(_LATE_ALONE_SHARE)
    if teacher:
        student, steps = students.train(run.plan.settled(), "Blending the student", 1, blend=True)
        run.decide(student_steps=steps)
        finished.append(student)

    kept = search.best_within_limits(finished, trials)
    results = [taught.result] if taught else []
    results += [student.result for student in finished]
    if kept.result not in results:
        results.append(kept.result)
    if taught and run.plan.ensemble:
        kept = pair_up(taught, kept, dataset, run.plan.teacher_weight)
        results.append(kept.result)
    return kept, results


def teach(
    run: Run, teacher: Teacher, students: Students, teacher_output: Path | None
) -> TrainedTeacher:
    """Trains the teacher, and hands its word vectors and its transfer set to the students."""
    dataset, plan = students.dataset, run.plan
    has_own_tokens = plan.has_limits or plan.student_vocabulary_size
    ngrams = None if has_own_tokens else students.ngrams(plan.settled())
    export = bool(teacher_output or plan.ensemble)
    taught = train_teacher(teacher, dataset, ngrams, run, export=export)
    if teacher_output and taught.model and distributed.is_main_process():
        model = taught.model
        if not teacher.is_trained:  # its sketch leaves out the rows that a student may validate on
            sketch = overlap.TextSketch(dataset.train.texts).stored()
            model = with_training(model, run.sources | {overlap.RECORD_KEY: [sketch]})
        model.save(teacher_output)
        run.clock.reporter.notice(f"Wrote the teacher to {teacher_output}.")
    students.blending_vectors = students.blending_vectors or teacher_vectors(teacher, dataset, run)
    students.transfer = label_transfer_set(teacher, dataset, students.blending_vectors, run)
    return taught


def _train_teacher_only(
    run: Run, teacher: Teacher, dataset: Dataset
) -> tuple[Candidate, list[dict[str, Any]]]:
    taught = train_teacher(teacher, dataset, None, run, export=True, share=_LAST_SHARE)
    assert taught.model
    merit = taught.result[dataset.task.metric], 0.0
    return Candidate(taught.model, taught.result, merit, taught.outputs), [taught.result]


def _train_further(
    run: Run,
    start: Model,
    examples: Examples,
    valid: Examples,
    unlabelled: Sequence[str],
    coverage: Coverage,
) -> tuple[Dataset, Candidate, list[dict[str, Any]]]:
    run.decide(**shape_of(start))
    weights, vocabulary = dequantise(start)
    with run.clock.stage("Building the vocabulary"):
        dataset = build_dataset(
            examples, valid, unlabelled, run.plan, known_vocabulary=vocabulary, start=start
        )
    dataset = run.limit_validation(dataset)
    with run.clock.stage("Training further", _LAST_SHARE) as stage:
        torch.manual_seed(run.plan.seed)
        before, kept, steps = train_further(
            start, weights, dataset, run.plan, stage, run.device, coverage
        )
    run.decide(alone_steps=steps)
    return dataset, kept, [before, kept.result]


def _judged(
    kept: Candidate, dataset: Dataset, plan: TrainConfig, start: Model | None, shortfall: str
) -> tuple[Model, dict[str, Any]]:
    """The model with its rule for abstaining, and a record of the run's failure, if it failed."""
    model, problem = kept.model, None
    if start:
        problem = why_forgetful(start, model, dataset)
        problem = problem or why_no_further(start, model, dataset, shortfall)
    else:
        problem = why_useless(model, kept.outputs, dataset, shortfall)
    if problem:
        return model, {"failure": {"message": problem, "is_usable": False}}
    if plan.min_precision:
        cuts = (model.info()["calibration"] or {}).get("cuts", [])
        if not (rule := abstention_for_precision(cuts, plan.min_precision)).coverage:
            problem = explain_unmet_precision(cuts, plan.min_precision)
            return model, {"failure": {"message": problem, "is_usable": True}}
        return with_abstention(model, rule), {}
    return model.abstaining(threshold=plan.threshold), {}


def _notice_budget(clock: Clock, shortfall: str) -> None:
    if clock.elapsed() > _BUDGET_TOLERANCE * clock.budget and not shortfall:
        shortfall = (
            f"The time budget of {clock.budget:.0f} s is too short for this data: it was overrun. "
            "Give a longer --time-budget."
        )
    if shortfall:
        clock.reporter.notice(shortfall)


def _record(run: Run, dataset: Dataset) -> dict[str, Any]:
    return {
        "version": textblend.__version__,
        "plan": run.plan.without_paths().to_dict(),
        "n_train": len(dataset.train),
        "n_unlabelled": len(dataset.unlabelled),
        "device": run.device.type,
        "n_threads": torch.get_num_threads(),
        **distributed.provenance(),
        "seconds": run.clock.elapsed(),
        "metric": dataset.task.metric,
        "weighted": bool(np.ptp(dataset.valid.weights) > 0),
        **run.sources,
    }
