"""The training recipe, from labelled rows to a finished model. Read it from top to bottom.

    rows → dataset → teacher → transfer set → student → model

With few rows, `_cross_validate` runs a quicker form of that once for each fold. Otherwise `_distil`
holds a tenth of the rows out and fine-tunes the teacher.

Each stage takes values and returns values. Amounts of work, such as steps, come from
`settings.fixed` if they are set there, and otherwise from the time budget. What each stage did is
collected in a `Plan`, which the model stores so that the run can be replayed.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace

from textblend.data.examples import Examples
from textblend.distil import acceptance, folds, record, retention, teaching, train_further
from textblend.distil.checks import check_request
from textblend.distil.search import Search
from textblend.distil.student import StudentTrainer, Teaching, time_student
from textblend.distil.transfer import build_transfer_set
from textblend.distil.word_vectors import WordVectors, open_vectors
from textblend.errors import ConfigError
from textblend.progress import Reporter
from textblend.runtime.building import dequantise, with_training
from textblend.runtime.model import Model
from textblend.settings import TUNE, Plan, Settings
from textblend.supervised.dataset import Dataset, build_dataset
from textblend.supervised.finishing import Candidate
from textblend.supervised.holdout import hold_out, keep_whole, limit_validation
from textblend.supervised.linear_features import TokenFeatures
from textblend.teachers.catalogue import open_teacher
from textblend.teachers.protocol import Labeller, Teacher
from textblend.training import distributed
from textblend.training.clock import Clock
from textblend.training.device import (
    best_device,
    best_precision,
    default_preset,
    forked_rng,
    gpu_memory,
)

# The time budget. Each stage gets this share of the time that is left when it starts, so whatever
# one stage does not need goes to the later ones. The blended student gets all that remains.
_WORD_VECTORS = 0.25
_TEACHER_VALIDATION, _STUDENT_VALIDATION = 0.06, 0.03  # for one pass over the validation rows
_NGRAMS, _NGRAMS_WITHOUT_TEACHER, _NGRAMS_IN_SEARCH = 0.4, 0.6, 0.03
_BASELINE, _BASELINE_AFTER_SEARCH = 0.08, 0.15
_TEACHER = 0.5
_LABELLING, _SHORTER_LABELLING = 0.7, 0.4  # shorter if the teacher is quick or a search follows
_SEARCH = 0.5
_ONLY_MODEL = 0.9  # for a run that trains just one network
_EMBEDDING, _FOLD_STEPS = 0.4, 0.7  # in cross-validation; the second is shared by all the folds

_ROWS_PER_FOLD = 2  # at least, counting near copies once


@gpu_memory("Pass a smaller --teacher or --preset small")
def train(
    examples: Examples,
    settings: Settings,
    *,
    valid: Examples | None = None,
    unlabelled: Sequence[str] = (),
    teacher: object = None,
    vectors: WordVectors | None = None,
    start: Model | None = None,
    teacher_output: Path | None = None,
    teacher_only: bool = False,
    checkpoints: Path | None = None,
    reporter: Reporter | None = None,
    spent: float = 0.0,
) -> Model:
    """Train a model, and store the plan and the results in it.

    A model that is not what was asked for is returned too, with a "failure" in its record.

    teacher: a model or a user's own object, if the teacher has no name for `settings.teacher`.
    vectors: those that `settings.vectors` names, if the caller has opened them already.
    start: a model to train further, instead of training a new one.
    teacher_only: give the teacher all the time, and return it instead of a student.
    checkpoints: a folder to save progress in and to resume from. The caller removes it.
    spent: the seconds of the time budget that the caller has already used.
    """
    source = settings.teacher if teacher is None else teacher
    clock = Clock(settings.time_budget, reporter or Reporter(), spent=spent)
    check_request(settings, examples, source, start, teacher_output, checkpoints)
    device = best_device(settings.device, clock.reporter.notice)

    unmarked = train_further.unmarked_labels(start, examples) if start else []
    if start:
        examples, valid = (
            train_further.fill_unmarked(start, examples),
            valid and train_further.fill_unmarked(start, valid),
        )
    seed = record.split_seed(source, settings.seed)
    wants_teacher = bool(teacher_output or teacher_only)
    n_folds = 0 if start else folds.choose_n_folds(examples, settings, wants_teacher)
    whole = keep_whole(examples, clock.reporter) if n_folds and valid is None else None
    if whole and len(set(whole.groups or ())) < _ROWS_PER_FOLD * n_folds:
        whole, n_folds = None, 0
    if whole:
        splits = whole, whole.take([0])  # the folds replace this validation row
    else:
        splits = hold_out(examples, valid, seed=seed, reporter=clock.reporter, start=start)
    origins = record.origins(examples, seed, start)
    coverage = start and retention.check_coverage(start, examples, valid, unmarked, len(unlabelled))
    if checkpoints:
        key = record.fingerprint(settings, splits, unlabelled, source, start, device)
        clock.keep_checkpoints(checkpoints, key)

    with forked_rng(device):
        if start and coverage:
            run = _train_further(start, coverage, *splits, unlabelled, settings, clock, device)
        elif n_folds:
            opened = _open(*splits, unlabelled, settings, clock, device, source, None)
            run = _cross_validate(opened, n_folds, clock, device, has_valid=not whole)
        else:
            setup = set_up(*splits, unlabelled, settings, clock, device, source, vectors)
            if teacher_only:
                run = _train_teacher_only(setup)
            else:
                run = _distil(setup, teacher_output, origins)

    shortfall = "" if teacher_only else acceptance.describe_shortfall(settings, run.plan)
    model, failure = acceptance.judge(run.kept, run.dataset, run.settings, start, shortfall)
    if not (failure or settings.fixed.has_steps):
        acceptance.warn_if_short_of_time(clock, shortfall)
    training = record.describe_run(run.settings, run.plan, run.dataset, clock, device) | origins
    training |= {"results": run.results, "kept": run.kept.result["name"]}
    training |= {"cut_short": bool(shortfall)} | ({"failure": failure} if failure else {})
    return with_training(model, training)


@dataclass(frozen=True)
class Setup:
    """What is ready before any training starts."""

    settings: Settings  # with the default preset and teacher filled in
    plan: Plan  # the decisions so far
    clock: Clock
    dataset: Dataset
    students: StudentTrainer
    teacher: Teacher | None
    teacher_limits: teaching.TeacherLimits | None


@dataclass(frozen=True)
class _Outcome:
    settings: Settings
    plan: Plan
    dataset: Dataset
    kept: Candidate
    results: list[dict[str, Any]]  # the rows of the closing table


def set_up(
    train_rows: Examples,
    valid_rows: Examples,
    unlabelled: Sequence[str],
    settings: Settings,
    clock: Clock,
    device: torch.device,
    source: object = None,
    vectors: WordVectors | None = None,
) -> Setup:
    """Open the teacher, build the dataset, and find how much validation there is time for."""
    settings, plan, teacher, dataset, pieces = _open(
        train_rows, valid_rows, unlabelled, settings, clock, device, source, vectors
    )
    n_valid, limits = len(dataset.valid), None
    if teacher:
        with clock.stage("Timing the teacher") as stage:
            limits = teaching.time_teacher(
                teacher, dataset, settings, stage, device, _TEACHER, _TEACHER_VALIDATION
            )
        plan = replace(plan, precision=limits.precision, teacher_max_tokens=limits.max_tokens)
        n_valid = limits.n_valid
    student_n_valid, finishing = time_student(dataset, settings, clock, device, _STUDENT_VALIDATION)
    dataset = limit_validation(dataset, plan.n_valid, min(n_valid, student_n_valid), clock.reporter)
    plan = replace(plan, n_folds=0, n_valid=len(dataset.valid))

    ngram_share = _NGRAMS if teacher else _NGRAMS_WITHOUT_TEACHER
    ngram_share = _NGRAMS_IN_SEARCH if settings.has_limits else ngram_share
    students = StudentTrainer(dataset, pieces, clock, device, ngram_share, finishing)
    return Setup(settings, plan, clock, dataset, students, teacher, limits)


class _Opened(NamedTuple):
    settings: Settings  # with the default preset and teacher filled in
    plan: Plan
    teacher: Teacher | None
    dataset: Dataset
    pieces: list[str]


def _open(
    train_rows: Examples,
    valid_rows: Examples,
    unlabelled: Sequence[str],
    settings: Settings,
    clock: Clock,
    device: torch.device,
    source: object,
    vectors: WordVectors | None,
) -> _Opened:
    """Open the teacher and any word vectors, and build the dataset."""
    settings = replace(settings, preset=settings.preset or default_preset(device))
    source = settings.teacher if source is None else source
    plan, teacher = settings.fixed, None
    if settings.vectors and not vectors:
        vectors = open_vectors(settings.vectors, clock.reporter, clock, device=device.type)
    if settings.teacher != "none":
        with clock.stage("Loading the teacher"):
            if settings.teacher == "auto":
                source = teaching.default_teacher(train_rows.texts, clock)
                settings = replace(settings, teacher=source)
            teacher = open_teacher(source, settings, clock, device)
    elif unlabelled:
        clock.reporter.notice(
            "With no teacher to label them, the unlabelled texts only shape the vocabulary."
        )

    with clock.stage("Building the vocabulary"):
        pieces = vectors.pieces(settings.vocabulary_size) if vectors else []
        if teacher and not pieces and record.has_public_words(source):
            pieces = teacher.vocabulary()
        dataset = build_dataset(train_rows, valid_rows, unlabelled, settings, pieces=pieces)
    if vectors:
        with clock.stage("Reading the word vectors", _WORD_VECTORS) as stage:
            found, n_words = vectors.for_dataset(dataset, stage, plan.n_word_vectors)
        dataset = dataclasses.replace(dataset, vectors=found)
        plan = replace(plan, n_word_vectors=n_words)
    return _Opened(settings, plan, teacher, dataset, pieces)


def _cross_validate(
    opened: _Opened, n_folds: int, clock: Clock, device: torch.device, *, has_valid: bool
) -> _Outcome:
    """Blend from a frozen encoder, once for each fold and then on every row.

    If the user `has_valid` rows, those take the place of the folds.
    """
    settings, plan, teacher, dataset, _ = opened
    fold_of, vocabulary = folds.assign_folds(dataset, n_folds), dataset.tokeniser.vocabulary
    vectors = embedded = None

    # 1. The encoder reads the vocabulary, the rows and the transfer set, once for all the folds.
    if teacher:
        with clock.stage("Preparing the teacher") as stage:
            found = stage.cached(lambda: {"precision": plan.precision or best_precision(device)})
            labeller = teacher.prepare(dataset, found["precision"])
        if not (labeller.embed and labeller.word_vectors):
            raise ConfigError("Cross-validation needs an encoder to teach. Set n_folds to 0.")
        if settings.teacher_vectors:
            with clock.stage("Taking its word vectors", _WORD_VECTORS) as stage:
                vectors, n = teaching.take_vectors(labeller.word_vectors, dataset, settings, stage)
            plan = replace(plan, n_word_vectors=n)
        with clock.stage("Reading the transfer set", _EMBEDDING) as stage:
            embedded = folds.embed_texts(labeller.embed, dataset, fold_of, vectors, settings, stage)
        plan = replace(plan, precision=found["precision"], n_scored=len(embedded.texts))

    # 2. Each fold fits the linear baseline, the teacher and the student, all for the same steps.
    features = TokenFeatures.of(
        vocabulary, vectors.centred(vocabulary).numpy() if vectors else None
    )
    trainer = folds.FoldTrainer(dataset, fold_of, settings, device, features, vectors, embedded)
    steps, fold_logits = plan.student_steps, []
    n_fits = 1 if has_valid else n_folds + 1
    for fold in range(n_fits - 1):
        with clock.stage(f"Fold {fold + 1} of {n_folds}", _FOLD_STEPS / n_fits) as stage:
            fitted = trainer.fit(fold, stage, steps)
        steps = fitted.steps
        fold_logits.append(fitted.logits)

    # 3. The same on every row. The held-out logits mix, calibrate and score it.
    with clock.stage("Training on every row", _FOLD_STEPS) as stage:
        final = trainer.fit(None, stage, steps)
        logits = final.logits
        if not has_valid:
            rows, valid = folds.out_of_fold_rows(dataset, settings)
            dataset = dataclasses.replace(dataset, valid=valid)
            logits = folds.gather_logits(fold_logits, fold_of, rows)
        kept, results = folds.finish(final, logits, dataset)
    plan = replace(plan, n_folds=n_folds, n_valid=len(dataset.valid), student_steps=final.steps)
    return _Outcome(settings, plan, dataset, kept, results)


def _distil(setup: Setup, teacher_output: Path | None, origins: dict[str, Any]) -> _Outcome:
    """Train a student alone and a student blended from the teacher, and keep the better one."""
    settings, plan, clock, dataset = setup.settings, setup.plan, setup.clock, setup.dataset
    students, has_teacher = setup.students, setup.teacher is not None
    search = Search(students, settings, clock)
    alone = blended = scored = taught = None

    def train_baseline(student: Settings, share: float) -> Candidate | None:
        if has_teacher and not settings.baseline:
            return None
        share = share if has_teacher else _ONLY_MODEL
        return students.train(student, "Training the student alone", share)

    # 1. The student alone. Finishing it also shows how much time to keep back for the last one.
    if not settings.has_limits:
        alone = train_baseline(settings.with_chosen(plan.chosen), _BASELINE)

    # 2. The teacher, then its word vectors and its logits on the transfer set.
    if has_teacher:
        has_own_tokens = settings.has_limits or settings.student_vocabulary_size
        ngrams = None if has_own_tokens else students.ngrams(settings.with_chosen(plan.chosen))
        labeller = fit_teacher(setup, _TEACHER)
        is_exported = bool(teacher_output or settings.ensemble)
        scored = teaching.score_teacher(labeller, dataset, ngrams, clock, export=is_exported)
        if teacher_output and scored.model and distributed.is_main_process():
            record.save_teacher(scored.model, labeller.is_ready, dataset, origins, teacher_output)
            clock.reporter.info(f"Wrote the teacher to {teacher_output}.")
        taught, n_word_vectors = teach(setup, labeller)
        plan = replace(plan, **labeller.decisions, n_word_vectors=n_word_vectors)
        plan = replace(plan, n_scored=taught.n_scored)

    # 3. With a size or latency limit, or soft_weight "tune", short trials choose the student.
    chosen, trials = search.run(taught, _SEARCH)
    student = settings.with_chosen(chosen)
    if settings.has_limits:
        alone = train_baseline(student, _BASELINE_AFTER_SEARCH)

    # 4. The blended student.
    if taught:
        blended = students.train(student, "Blending the student", 1.0, taught)

    # 5. Keep the best.
    finished = [candidate for candidate in (alone, blended) if candidate]
    kept = search.best_within_limits(finished, trials)
    results = [each.result for each in (scored, *finished) if each]
    if kept.result not in results:
        results.append(kept.result)
    if scored and settings.ensemble:
        kept = teaching.ensemble_with_teacher(kept, scored, dataset, settings.teacher_weight)
        results.append(kept.result)
    plan = replace(
        plan,
        chosen=chosen,
        n_ngram_texts=students.n_ngram_texts(plan.n_ngram_texts),
        alone_steps=alone.steps if alone else plan.alone_steps,
        student_steps=blended.steps if blended else plan.student_steps,
    )
    return _Outcome(settings, plan, dataset, kept, results)


def fit_teacher(setup: Setup, share: float) -> Labeller:
    assert setup.teacher and setup.teacher_limits
    limits = setup.teacher_limits
    title = "Preparing the teacher" if limits.is_ready else "Training the teacher"
    with setup.clock.stage(title, share, reserve=setup.students.reserve) as stage:
        torch.manual_seed(setup.settings.seed)
        return setup.teacher.fit(setup.dataset, stage, limits.max_tokens)


def teach(setup: Setup, labeller: Labeller) -> tuple[Teaching, int | None]:
    """What the students get from the teacher, and how many word vectors that includes."""
    settings, clock, dataset = setup.settings, setup.clock, setup.dataset
    vectors, n_words, reserve = dataset.vectors, setup.plan.n_word_vectors, setup.students.reserve
    if not vectors and settings.teacher_vectors and labeller.word_vectors:
        with clock.stage("Taking its word vectors", _WORD_VECTORS, reserve=reserve) as stage:
            vectors, n_words = teaching.take_vectors(
                labeller.word_vectors, dataset, settings, stage
            )
    has_search = settings.has_limits or settings.soft_weight == TUNE
    share = _SHORTER_LABELLING if labeller.is_quick or has_search else _LABELLING
    with clock.stage("Labelling the transfer set", share, reserve=reserve) as stage:
        transfer = build_transfer_set(labeller, dataset, vectors, settings, stage)
    return Teaching(transfer, vectors, setup.plan.precision or "float32"), n_words


def _train_teacher_only(setup: Setup) -> _Outcome:
    labeller = fit_teacher(setup, _ONLY_MODEL)
    scored = teaching.score_teacher(labeller, setup.dataset, None, setup.clock, export=True)
    assert scored.model
    score = scored.result[setup.dataset.task.metric]
    kept = Candidate(scored.model, scored.result, score, 0.0, scored.outputs)
    plan = replace(setup.plan, **labeller.decisions)
    return _Outcome(setup.settings, plan, setup.dataset, kept, [scored.result])


def _train_further(
    start: Model,
    coverage: retention.Coverage,
    train_rows: Examples,
    valid_rows: Examples,
    unlabelled: Sequence[str],
    settings: Settings,
    clock: Clock,
    device: torch.device,
) -> _Outcome:
    """Adjust a saved student to new rows. There is no teacher."""
    settings = train_further.inherit_settings(start, settings)
    weights, vocabulary = dequantise(start)
    with clock.stage("Building the vocabulary"):
        dataset = build_dataset(
            train_rows, valid_rows, unlabelled, settings, known_vocabulary=vocabulary, start=start
        )
    dataset = limit_validation(dataset, settings.fixed.n_valid, len(dataset.valid), clock.reporter)
    with clock.stage("Training further", _ONLY_MODEL) as stage:
        torch.manual_seed(settings.seed)
        before, kept = train_further.fine_tune(
            start, weights, dataset, settings, stage, device, coverage
        )
    plan = replace(settings.fixed, n_valid=len(dataset.valid), alone_steps=kept.steps)
    return _Outcome(settings, plan, dataset, kept, [before, kept.result])
