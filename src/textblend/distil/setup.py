"""What every route through the recipe starts from, and what it ends with."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace

from textblend.data.examples import Examples
from textblend.distil import record, shares, teaching
from textblend.distil.scope.term import Familiarity
from textblend.distil.student import StudentTrainer, time_student
from textblend.distil.word_vectors import WordVectors, open_vectors
from textblend.settings import Plan, Settings
from textblend.supervised.dataset import Dataset, build_dataset
from textblend.supervised.finishing import Candidate
from textblend.supervised.holdout import limit_validation
from textblend.teachers.catalogue import open_teacher
from textblend.teachers.protocol import Labeller, Teacher
from textblend.training.clock import Clock
from textblend.training.device import decide_precision, default_preset, network_precision


@dataclass(frozen=True)
class Setup:
    """What is ready before any training starts."""

    settings: Settings  # with the default preset and teacher filled in
    plan: Plan  # the decisions so far
    clock: Clock
    dataset: Dataset
    students: StudentTrainer
    teacher: Teacher | None
    untrained: Labeller | None  # the teacher before it learns
    teacher_limits: teaching.TeacherLimits | None


@dataclass(frozen=True)
class Outcome:
    """What a route has trained. `recipe.train` judges it, and stores its record."""

    settings: Settings
    plan: Plan
    dataset: Dataset
    kept: Candidate
    results: list[dict[str, Any]]  # the rows of the closing table
    familiarity: Familiarity | None = None


def set_up(
    train_rows: Examples,
    valid_rows: Examples,
    unlabelled: Sequence[str],
    settings: Settings,
    clock: Clock,
    device: torch.device,
    source: object = None,
    vectors: WordVectors | None = None,
    min_n_valid: int = 0,
) -> Setup:
    """Open the teacher, build the dataset, and find how much validation there is time for."""
    settings, plan, teacher, dataset, pieces = open_run(
        train_rows, valid_rows, unlabelled, settings, clock, device, source, vectors
    )
    n_valid, untrained, limits = len(dataset.valid), None, None
    if teacher:
        with clock.stage("Timing the teacher") as stage:
            untrained, limits = teaching.time_teacher(
                teacher, dataset, settings, stage, device, shares.TEACHER, shares.TEACHER_VALIDATION
            )
        plan = replace(plan, precision=limits.precision, teacher_max_tokens=limits.max_tokens)
        n_valid = max(limits.n_valid, min_n_valid)
    elif not (plan.precision or settings.architecture.has_tables):
        plan = replace(plan, precision=network_precision(device, decide_precision(device, clock)))
    student_n_valid, finishing = time_student(
        dataset, settings, clock, device, shares.STUDENT_VALIDATION
    )
    dataset = limit_validation(dataset, plan.n_valid, min(n_valid, student_n_valid), clock.reporter)
    plan = replace(plan, n_folds=0, n_valid=len(dataset.valid))

    ngram_share = shares.NGRAMS_IN_SEARCH if settings.has_limits else shares.NGRAMS
    precision = plan.precision or "float32"
    students = StudentTrainer(dataset, pieces, clock, device, ngram_share, finishing, precision)
    return Setup(settings, plan, clock, dataset, students, teacher, untrained, limits)


class Opened(NamedTuple):
    settings: Settings  # with the default preset and teacher filled in
    plan: Plan
    teacher: Teacher | None
    dataset: Dataset
    pieces: list[str]


def open_run(
    train_rows: Examples,
    valid_rows: Examples,
    unlabelled: Sequence[str],
    settings: Settings,
    clock: Clock,
    device: torch.device,
    source: object,
    vectors: WordVectors | None,
) -> Opened:
    """Open the teacher and any word vectors, and build the dataset."""
    settings = replace(settings, preset=settings.preset or default_preset(device))
    source = settings.teacher if source is None else source
    plan, teacher = settings.fixed, None
    if settings.vectors and not vectors:
        vectors = open_vectors(settings.vectors, clock.reporter, clock, device=device.type)
    pieces = vectors.pieces(settings.vocabulary_size) if vectors else []
    if settings.teacher != "none":
        with clock.stage("Loading the teacher"), clock.starting_up():
            if settings.teacher == "auto":
                source = teaching.default_teacher(train_rows.texts, clock)
                settings = replace(settings, teacher=source)
            teacher = open_teacher(source, settings, clock, device)
            if teacher and not pieces and record.has_public_words(source):
                pieces = teacher.vocabulary(train_rows.texts)
    elif unlabelled:
        clock.reporter.notice(
            "With no teacher to label them, the unlabelled texts only shape the vocabulary."
        )

    with clock.stage("Building the vocabulary"):
        dataset = build_dataset(train_rows, valid_rows, unlabelled, settings, pieces=pieces)
    if vectors:
        with clock.stage("Reading the word vectors", shares.WORD_VECTORS) as stage:
            found, n_words = vectors.for_dataset(dataset, stage, plan.n_word_vectors)
        dataset = dataclasses.replace(dataset, vectors=found)
        plan = replace(plan, n_word_vectors=n_words)
    return Opened(settings, plan, teacher, dataset, pieces)
