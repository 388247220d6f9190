"""From labelled texts to a finished student, within a time budget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.blending.corpus import Corpus, build_corpus
from textblend.blending.fingerprint import fingerprint
from textblend.blending.further import completed, shape_of, train_further, unmarked_labels
from textblend.blending.holdout import hold_out
from textblend.blending.network_teacher import NetworkTeacher
from textblend.blending.pairing import check_pair, pair_up
from textblend.blending.results import Candidate
from textblend.blending.run import MAX_VALID, Run
from textblend.blending.saved_teacher import save_teacher
from textblend.blending.search import Search
from textblend.blending.student import Students, affordable_validation
from textblend.blending.teacher import Teacher
from textblend.blending.teachers import open_teacher, size_up
from textblend.blending.teaching import (
    TrainedTeacher,
    label_transfer_set,
    teacher_vectors,
    train_teacher,
)
from textblend.blending.word_vectors import WordVectors, open_vectors
from textblend.config import TUNE, TrainConfig
from textblend.data.examples import Examples
from textblend.errors import ConfigError
from textblend.runtime.abstention import for_precision, why_unsupported
from textblend.runtime.model import Label, Model
from textblend.runtime.quantise import dequantise
from textblend.training import team
from textblend.training.clock import Clock, Reporter
from textblend.training.device import best_device, gpu_memory, usual_preset

# Each stage's share of the time left when it starts. What one does not need goes to the rest.
_VECTOR_SHARE = 0.25
_EARLY_ALONE_SHARE, _LATE_ALONE_SHARE, _LAST_SHARE = 0.08, 0.15, 0.9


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
    the time and is the result.
    """
    _check(config, start, teacher_output)
    clock = Clock(config.time_budget, reporter or Reporter(), spent=spent)
    if config.min_precision and examples.task == "score":
        raise ConfigError("A score has no label to withhold, so leave out --min-precision.")
    if start and start.abstention and not config.min_precision:
        config = config.changed({"min_precision": start.abstention.min_precision})
    unmarked = unmarked_labels(start, examples) if start and start.task == "multi" else []
    if start and start.task == "multi":
        examples, valid = completed(start, examples), valid and completed(start, valid)
    splits = hold_out(examples, valid, seed=config.seed, reporter=clock.reporter, start=start)
    run = Run(config, clock, best_device())
    if checkpoints:
        key = fingerprint(config, splits, unlabelled, start, run.device)
        clock.keep_checkpoints(checkpoints, key)
    with torch.random.fork_rng(devices=[0] if run.device.type == "cuda" else []):
        if start:
            return _train_further(run, start, *splits, unlabelled, unmarked)
        students, teacher = set_up(run, *splits, unlabelled, vectors)
        if teacher and teacher_only:
            return _train_teacher_only(run, teacher, students.corpus)
        return _train(run, students, teacher, teacher_output)


def _check(config: TrainConfig, start: Model | None, teacher_output: Path | None) -> None:
    if config.max_latency and team.size() > 1:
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
    run.decide(preset=run.plan.preset or usual_preset(run.device))
    if run.plan.vectors and not source:
        source = open_vectors(run.plan.vectors, clock.reporter, clock)
    teacher = open_teacher(run, examples.texts)
    if not teacher and run.plan.soft_weight == TUNE:
        clock.reporter.notice("With no teacher, there is no soft_weight to tune.")
    with clock.stage("Building the vocabulary"):
        pieces = source.pieces(run.plan.vocabulary_size) if source else []
        pieces = pieces or (teacher.pieces() if teacher else [])
        corpus = build_corpus(examples, valid, unlabelled, run.plan, pieces=pieces)
    vectors = None
    if source:
        with clock.stage("Reading the word vectors", _VECTOR_SHARE) as stage:
            vectors, n_words = source.for_corpus(corpus, stage, run.plan.n_word_vectors)
        run.decide(n_word_vectors=n_words)
    if isinstance(teacher, NetworkTeacher):
        teacher.vectors = vectors
    if teacher and run.plan.ensemble:
        check_pair(teacher, corpus)
    n_valid = size_up(teacher, corpus, run) if teacher else MAX_VALID
    corpus = run.limit_validation(corpus, min(n_valid, affordable_validation(corpus, run)))
    return Students(corpus, run, pieces, vectors), teacher


def _train(
    run: Run, students: Students, teacher: Teacher | None, teacher_output: Path | None
) -> Model:
    corpus, search = students.corpus, Search(students, run)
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
        kept = pair_up(taught, kept, corpus, run.plan.teacher_weight)
        results.append(kept.result)
    return _recorded(run, kept.model, kept.result, results, corpus)


def teach(
    run: Run, teacher: Teacher, students: Students, teacher_output: Path | None
) -> TrainedTeacher:
    """Trains the teacher, and hands its word vectors and its transfer set to the students."""
    corpus, plan = students.corpus, run.plan
    has_own_tokens = plan.has_limits or plan.student_vocabulary_size
    ngrams = None if has_own_tokens else students.ngrams(plan.settled())
    export = bool(teacher_output or plan.ensemble)
    taught = train_teacher(teacher, corpus, ngrams, run, export=export)
    if teacher_output and taught.model and team.is_leader():
        save_teacher(teacher_output, taught.model, corpus, teacher)
        run.clock.reporter.notice(f"Wrote the teacher to {teacher_output}.")
    students.blending_vectors = students.blending_vectors or teacher_vectors(teacher, corpus, run)
    students.transfer = label_transfer_set(teacher, corpus, students.blending_vectors, run)
    return taught


def _train_teacher_only(run: Run, teacher: Teacher, corpus: Corpus) -> Model:
    taught = train_teacher(teacher, corpus, None, run, export=True, share=_LAST_SHARE)
    assert taught.model
    return _recorded(run, taught.model, taught.result, [taught.result], corpus)


def _train_further(
    run: Run,
    start: Model,
    examples: Examples,
    valid: Examples,
    unlabelled: Sequence[str],
    unmarked: Sequence[Label],
) -> Model:
    run.decide(**shape_of(start))
    weights, vocabulary = dequantise(start)
    with run.clock.stage("Building the vocabulary"):
        corpus = build_corpus(
            examples, valid, unlabelled, run.plan, known_vocabulary=vocabulary, start=start
        )
    corpus = run.limit_validation(corpus)
    with run.clock.stage("Training further", _LAST_SHARE) as stage:
        torch.manual_seed(run.plan.seed)
        before, kept, steps = train_further(
            start, weights, corpus, run.plan, stage, run.device, unmarked
        )
    run.decide(alone_steps=steps)
    model = kept.model.with_abstention(start.abstention)  # one for a precision is chosen afresh
    return _recorded(run, model, kept.result, [before, kept.result], corpus)


def _recorded(
    run: Run, model: Model, kept: dict[str, Any], results: list[dict[str, Any]], corpus: Corpus
) -> Model:
    if precision := run.plan.min_precision:
        cuts = (model.info()["calibration"] or {}).get("cuts", [])
        model = model.with_abstention(rule := for_precision(cuts, precision))
        if not rule.coverage:
            run.clock.reporter.notice(why_unsupported(cuts, precision))
    return model.with_training(
        {
            "version": textblend.__version__,
            "plan": run.plan.to_dict(),
            "n_train": len(corpus.train),
            "n_unlabelled": len(corpus.unlabelled),
            "device": run.device.type,
            "n_threads": torch.get_num_threads(),
            **team.record(),
            "seconds": run.clock.elapsed(),
            "metric": corpus.task.metric,
            "weighted": bool(np.ptp(corpus.valid.weights) > 0),
            "results": results,
            "kept": kept["name"],
        }
    )
