"""The training recipe, from labelled rows to a finished model. Read it from top to bottom.

    rows → dataset → teacher → transfer set → student → model

If there are only raw texts, `labelling` makes the rows first.

`train` gathers the rows, takes a route and judges the result. The main route, `_distil`, holds a
tenth of the rows out. It finishes a model without the teacher first, and then uses as much of the
teacher as is likely to pay. With few rows, `cross_validation` runs a quick form of that once for
each fold. `further` adjusts a saved student.

Each stage takes values and returns values. Amounts of work, such as steps, come from
`settings.fixed` if they are set there, and otherwise from the `shares` of the time budget. What
each stage did is collected in a `Plan`, which the model stores so that the run can be replayed.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from textblend.data.examples import Examples
from textblend.distil import acceptance, evidence, record, routes, shares, teaching
from textblend.distil.checks import check_request
from textblend.distil.cross_validation.route import cross_validate
from textblend.distil.further import fine_tuning, retention
from textblend.distil.further.route import train_further
from textblend.distil.rows import gather_rows
from textblend.distil.scope import similarity
from textblend.distil.scope.stages import scope_from_words
from textblend.distil.scope.term import add_scope, carry_scope
from textblend.distil.search.trials import Search
from textblend.distil.setup import Outcome, Setup, open_run, set_up
from textblend.distil.student import Teaching
from textblend.distil.transfer import build_transfer_set
from textblend.distil.word_vectors import WordVectors
from textblend.errors import ConfigError
from textblend.labelling.raw_texts import Request
from textblend.progress import Reporter
from textblend.runtime.building import with_training
from textblend.runtime.model import Model
from textblend.settings import TUNE, Settings
from textblend.supervised.finishing import BASELINE, Candidate, reference_result, score_interval
from textblend.supervised.holdout import hold_out, keep_whole
from textblend.supervised.linear.model import NgramModel, is_dense
from textblend.supervised.vectors import StartingVectors
from textblend.teachers.protocol import Labeller
from textblend.training import distributed
from textblend.training.clock import Clock
from textblend.training.device import best_device, forked_rng, gpu_memory
from textblend.training.loop import load_optimisers

_ALONE = "Training the student alone"
_AUTOMATIC_N_VALID = 1000  # at least: a teacher too slow for so many will not read any
_MAX_REFIT_ROWS = 100_000  # with more, the held-out rows add nothing
_ROWS_PER_FOLD = 2  # at least, counting near copies once


@gpu_memory("Pass a smaller --teacher or --preset small")
def train(
    examples: Examples,
    settings: Settings,
    *,
    valid: Examples | None = None,
    unlabelled: Sequence[str] = (),
    teacher: object = None,
    labels: Request | None = None,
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
    labels: what is known of the labels, for labelling raw texts where `examples` are few or none.
    vectors: those that `settings.vectors` names, if the caller has opened them already.
    start: a model to train further, instead of training a new one.
    teacher_only: give the teacher all the time, and return it instead of a student.
    checkpoints: a folder to save progress in and to resume from. The caller removes it.
    spent: the seconds of the time budget that the caller has already used.
    """
    source = settings.teacher if teacher is None else teacher
    clock = Clock(settings.time_budget, reporter or Reporter(), spent=spent)
    check_request(settings, examples, source, start, teacher_output, checkpoints)
    with clock.starting_up():
        device = best_device(settings.device, clock.reporter.notice)
        load_optimisers()

    if checkpoints:
        inputs = [examples, *([valid] if valid else [])]
        key = record.fingerprint(settings, inputs, unlabelled, labels, source, start, device)
        clock.keep_checkpoints(checkpoints, key)

    wants_teacher, named_teacher = bool(teacher_output or teacher_only), settings.teacher
    request = labels and dataclasses.replace(
        labels, has_valid=valid is not None, keeps_teacher=wants_teacher or settings.ensemble
    )
    with forked_rng(device):
        rows = gather_rows(
            examples, valid, unlabelled, None if start else request, source, settings, clock, device
        )
    if labels and labels.output and not rows.are_made:
        raise ConfigError("No teacher labels any rows in this run, so leave out --save-labels.")
    examples, valid, unlabelled = rows.train, rows.valid, rows.unlabelled
    source, settings = rows.teacher, rows.settings

    unmarked = fine_tuning.unmarked_labels(start, examples) if start else []
    if start:
        examples, valid = (
            fine_tuning.fill_unmarked(start, examples),
            valid and fine_tuning.fill_unmarked(start, valid),
        )
    seed = record.split_seed(source, settings.seed)
    n_folds = 0 if start else routes.choose_n_folds(examples, settings, wants_teacher)
    is_automatic = routes.is_automatic(settings, wants_teacher)
    whole = keep_whole(examples, clock.reporter) if n_folds and valid is None else None
    if whole and len(set(whole.groups or ())) < _ROWS_PER_FOLD * n_folds:
        whole, n_folds = None, 0
    if whole:
        splits = whole, whole.take([0])  # a dataset needs one; out-of-fold rows replace it
    else:
        splits = hold_out(examples, valid, seed=seed, reporter=clock.reporter, start=start)
    # Given rows that all copy training rows make way for held-out ones, as if there were none.
    is_split = not valid or not set(valid.texts).issuperset(splits[1].texts)
    is_agreement, n_split_rows = rows.are_made and is_split, len(examples) if is_split else None
    origins = record.origins(examples, seed, start)
    origins |= {"is_agreement": True} if is_agreement else {}  # a saved teacher says so too
    coverage = start and retention.check_coverage(start, examples, valid, unmarked, len(unlabelled))
    is_flattered = (
        valid is None and not rows.are_made and record.has_learnt(start or source, examples.texts)
    )
    if is_flattered:
        acceptance.refuse_precision(settings, start, clock.reporter)
        coverage = coverage and dataclasses.replace(coverage, is_valid_whole=False)

    with forked_rng(device):
        if start and coverage:
            run = train_further(start, coverage, *splits, unlabelled, settings, clock, device)
        elif n_folds:
            opened = open_run(*splits, unlabelled, settings, clock, device, source, None)
            run = cross_validate(
                opened, n_folds, clock, device, has_valid=not whole, is_automatic=is_automatic
            )
        else:
            n_valid = _AUTOMATIC_N_VALID if is_automatic else 0
            setup = set_up(*splits, unlabelled, settings, clock, device, source, vectors, n_valid)
            if teacher_only:
                run = _train_teacher_only(setup)
            else:
                is_apart = set(splits[0].groups or ()).isdisjoint(splits[1].groups or ())
                may_refit = valid is None and is_apart
                run = _distil(
                    setup, teacher_output, origins, is_automatic=is_automatic, may_refit=may_refit
                )

    if start:
        kept = carry_scope(start, run.kept, run.dataset, rows.outside, n_split_rows)
    else:
        kept = add_scope(run.kept, run.dataset, run.familiarity, rows.outside, n_split_rows)
    shortfall = "" if teacher_only else acceptance.describe_shortfall(settings, run.plan)
    model, failure = acceptance.judge(
        kept, run.dataset, run.settings, start, shortfall, is_flattered or is_agreement
    )
    if not (failure or settings.fixed.has_steps):
        acceptance.warn_if_short_of_time(clock, shortfall)
    stored = replace(run.settings, teacher=named_teacher) if rows.are_made else run.settings
    training = record.describe_run(stored, run.plan, run.dataset, clock, device) | origins
    training |= {"results": run.results, "kept": run.kept.result["name"]}
    training |= {"cut_short": bool(shortfall)} | ({"failure": failure} if failure else {})
    training |= record.rows_learnt(run.plan, start or source, is_flattered)
    return with_training(model, training)


def _distil(
    setup: Setup,
    teacher_output: Path | None,
    origins: dict[str, Any],
    *,
    is_automatic: bool,
    may_refit: bool,
) -> Outcome:
    """Train a student alone and a student blended from the teacher, and keep the better one.

    A run that `is_automatic` chooses how to use the teacher. Any other fine-tunes it. `may_refit`
    says that the validation rows were held out of the training data, and copy none of it.
    """
    settings, plan, clock, dataset = setup.settings, setup.plan, setup.clock, setup.dataset
    students, planned = setup.students, settings.with_chosen(plan.chosen)
    search, has_teacher = Search(students, settings, clock), setup.teacher is not None
    alone = blended = scored = taught = linear_vectors = ngrams = familiarity = None
    results: list[dict[str, Any]] = []

    # 1. The linear model, which gives most of the accuracy in little of the time.
    if not (settings.has_limits or settings.student_vocabulary_size):
        ngrams = students.ngrams(planned)
    if ngrams:
        results.append(reference_result(BASELINE, ngrams.logits(dataset.valid.tokens), dataset))
    is_solved = is_automatic and evidence.is_solved(results[0][dataset.task.metric], dataset)
    if plan.refit is None and is_automatic and may_refit:
        is_whole = students.n_ngram_texts(None) == len(dataset.train) < _MAX_REFIT_ROWS
        plan = replace(
            plan, refit=is_whole and students.has_time_to_fit_again("refit", shares.REFIT)
        )
    students.extra_reserve = students.ngram_seconds if plan.refit else 0.0

    # 2. The student alone. From here on there is a complete model.
    has_baseline = settings.baseline or not has_teacher
    if has_baseline and not settings.has_limits:
        share = (
            shares.SOLVED if is_solved else shares.BASELINE if has_teacher else shares.ONLY_MODEL
        )
        alone = students.train(planned, _ALONE, share)

    # 3. What to use the teacher for, and its word vectors as features of the linear model.
    choice = evidence.Choice("fine-tuned" if has_teacher else "unused")
    if has_teacher and ngrams and (is_automatic or plan.teacher_use):
        choice = _choose_use(setup, ngrams, is_solved)
        plan = replace(plan, teacher_use=choice.use, n_embedded=choice.n_embedded)
        if choice.use != "unused":
            linear_vectors, n_words = _vectors_for_ngrams(setup, planned)
            plan = replace(plan, n_linear_vectors=n_words)
            ngrams = students.ngrams(planned, linear_vectors)
        elif not alone:
            alone = students.train(planned, _ALONE, shares.ONLY_MODEL)

    if choice.use != "unused" and similarity.is_wanted(
        dataset, settings, is_automatic=is_automatic
    ):
        familiarity = scope_from_words(setup, linear_vectors)

    # 4. The teacher learns, and gives its word vectors and its logits on the transfer set.
    if choice.use != "unused":
        labeller = (
            fit_teacher(setup, shares.TEACHER) if choice.use == "fine-tuned" else choice.frozen
        )
        if labeller:
            is_exported = bool(teacher_output or settings.ensemble)
            scored = teaching.score_teacher(labeller, dataset, ngrams, clock, export=is_exported)
            if teacher_output and scored.model and distributed.is_main_process():
                was_ready = labeller.is_ready
                record.save_teacher(scored.model, was_ready, dataset, origins, teacher_output)
                clock.reporter.info(f"Wrote the teacher to {teacher_output}.")
            plan = replace(plan, **labeller.decisions)
        taught, n_word_vectors = teach(setup, labeller)
        taught = dataclasses.replace(taught, linear_vectors=linear_vectors)
        plan = replace(plan, n_word_vectors=n_word_vectors, n_scored=taught.n_scored)

    # 5. With a size or latency limit, or soft_weight "tune", short trials choose the student.
    chosen, trials = search.run(taught, shares.SEARCH)
    student = settings.with_chosen(chosen)
    if has_baseline and settings.has_limits:
        alone = students.train(
            student, _ALONE, shares.AFTER_SEARCH if has_teacher else shares.ONLY_MODEL
        )

    # 6. The blended student.
    if taught:
        blended = students.train(student, "Blending the student", 1.0, taught)

    # 7. Keep the best. Its linear model then learns the held-out rows too.
    finished = [candidate for candidate in (alone, blended) if candidate]
    kept = search.best_within_limits(finished, trials)
    results += [each.result for each in (scored, *finished) if each]
    if kept.result not in results:
        results.append(kept.result)
    if scored and settings.ensemble:
        kept = teaching.ensemble_with_teacher(kept, scored, dataset, settings.teacher_weight)
        results.append(kept.result)
    kept.result["interval"] = score_interval(kept.outputs, dataset)
    if plan.refit and may_refit and not trials:
        kept = students.refit(kept, student, linear_vectors if kept is blended else None)
    plan = replace(
        plan,
        chosen=chosen,
        n_ngram_texts=students.n_ngram_texts(plan.n_ngram_texts),
        alone_steps=alone.steps if alone else plan.alone_steps,
        student_steps=blended.steps if blended else plan.student_steps,
        learns_scope=bool(familiarity),
    )
    return Outcome(settings, plan, dataset, kept, results, familiarity)


def _choose_use(setup: Setup, ngrams: NgramModel, is_solved: bool) -> evidence.Choice:
    untrained, limits, plan = setup.untrained, setup.teacher_limits, setup.plan
    assert untrained and limits
    if is_solved and not plan.teacher_use:
        return evidence.Choice("unused")
    return evidence.choose_use(
        untrained, limits, setup.dataset, ngrams, plan, setup.clock, shares.TEACHER_USES
    )


def _vectors_for_ngrams(setup: Setup, student: Settings) -> tuple[StartingVectors | None, int]:
    """The untrained teacher's word vectors if they improve the linear model, and their number."""
    settings, dataset, students = setup.settings, setup.dataset, setup.students
    n_words, labeller = setup.plan.n_linear_vectors, setup.untrained
    is_possible = settings.teacher_vectors and is_dense(dataset.n_classes) and n_words != 0
    if not (is_possible and labeller and labeller.word_vectors):
        return None, 0
    if not (n_words or students.has_time_to_fit_again("word vectors", shares.NGRAMS_WITH_VECTORS)):
        return None, 0
    with setup.clock.stage("Reading common words", shares.LINEAR_VECTORS) as stage:
        vectors, n_words = teaching.take_vectors(labeller, dataset, settings, stage, n_words)
    is_better = students.ngram_loss(student, vectors) < students.ngram_loss(student, None)
    return (vectors, n_words) if is_better else (None, 0)


def fit_teacher(setup: Setup, share: float) -> Labeller:
    assert setup.teacher and setup.teacher_limits
    limits = setup.teacher_limits
    title = "Preparing the teacher" if limits.is_ready else "Training the teacher"
    with setup.clock.stage(title, share, reserve=setup.students.reserve) as stage:
        torch.manual_seed(setup.settings.seed)
        return setup.teacher.fit(setup.dataset, stage, limits.max_tokens)


def teach(setup: Setup, labeller: Labeller | None) -> tuple[Teaching, int | None]:
    """What the students get from the teacher, and how many word vectors that includes.

    With no `labeller`, they get only the untrained teacher's vectors.
    """
    settings, clock, dataset = setup.settings, setup.clock, setup.dataset
    vectors, n_words, reserve = dataset.vectors, setup.plan.n_word_vectors, setup.students.reserve
    source = labeller or setup.untrained
    if not vectors and settings.teacher_vectors and source and source.word_vectors:
        with clock.stage("Taking its word vectors", shares.WORD_VECTORS, reserve=reserve) as stage:
            vectors, n_words = teaching.take_vectors(source, dataset, settings, stage, n_words)
    if not labeller:
        return Teaching(None, vectors), n_words
    has_search = settings.has_limits or settings.soft_weight == TUNE
    share = shares.SHORTER_LABELLING if labeller.is_quick or has_search else shares.LABELLING
    with clock.stage("Labelling the transfer set", share, reserve=reserve) as stage:
        transfer = build_transfer_set(labeller, dataset, vectors, settings, stage)
    return Teaching(transfer, vectors), n_words


def _train_teacher_only(setup: Setup) -> Outcome:
    labeller = fit_teacher(setup, shares.ONLY_MODEL)
    scored = teaching.score_teacher(labeller, setup.dataset, None, setup.clock, export=True)
    assert scored.model
    score = scored.result[setup.dataset.task.metric]
    kept = Candidate(scored.model, scored.result, score, 0.0, scored.outputs)
    plan = replace(setup.plan, **labeller.decisions)
    return Outcome(setup.settings, plan, setup.dataset, kept, [scored.result])
