"""The stages of a cross-validated run, in order."""

import dataclasses
from math import inf

import torch
from msgspec.structs import replace

from textblend.distil import shares, teaching
from textblend.distil.cross_validation import folds
from textblend.distil.scope import similarity
from textblend.distil.scope.stages import learn_scope
from textblend.distil.setup import Opened, Outcome
from textblend.errors import ConfigError
from textblend.supervised.holdout import limit_validation
from textblend.supervised.linear.features import TokenFeatures
from textblend.training.clock import Clock

_FOLD_MARGIN = 2.2  # times the last fold's time: enough for one more, and for the final model


def cross_validate(
    opened: Opened,
    n_folds: int,
    clock: Clock,
    device: torch.device,
    *,
    has_valid: bool,
    is_automatic: bool,
) -> Outcome:
    """Blend from a frozen encoder, once for each fold and then on every row.

    If the user `has_valid` rows, those take the place of the folds.
    """
    settings, plan, teacher, dataset, _ = opened
    fold_of, vocabulary = folds.assign_folds(dataset, n_folds), dataset.tokeniser.vocabulary
    vectors = embedded = familiarity = None
    has_teacher = plan.teacher_use != "unused" and teacher is not None
    if has_valid and not has_teacher:
        dataset = limit_validation(dataset, plan.n_valid, len(dataset.valid), clock.reporter)

    # 1. The encoder reads the vocabulary, the rows and the transfer set, once for all the folds.
    if teacher and has_teacher:
        with clock.stage("Timing the teacher") as stage:
            labeller, limits = teaching.time_teacher(
                teacher, dataset, settings, stage, device, 1, shares.TEACHER_VALIDATION
            )
            affordable = shares.EMBEDDING * stage.seconds / limits.seconds_per_token
        if not (labeller.embed and labeller.word_vectors):
            raise ConfigError("Cross-validation needs an encoder to teach. Set n_folds to 0.")
        if has_valid:
            dataset = limit_validation(dataset, plan.n_valid, limits.n_valid, clock.reporter)
        use = plan.teacher_use or folds.choose_use(dataset, inf if plan.n_scored else affordable)
        plan = replace(plan, precision=limits.precision, teacher_use=use)
        if settings.teacher_vectors:
            with clock.stage("Taking its word vectors", shares.WORD_VECTORS) as stage:
                vectors, n_words = teaching.take_vectors(
                    labeller, dataset, settings, stage, plan.n_word_vectors
                )
            plan = replace(plan, n_word_vectors=n_words)
        if use == "frozen":
            with clock.stage("Reading the transfer set", shares.EMBEDDING) as stage:
                embedded = folds.embed_texts(
                    labeller.embed, dataset, fold_of, vectors, settings, stage
                )
            plan = replace(plan, n_scored=len(embedded.texts))
        if similarity.is_wanted(dataset, settings, is_automatic=is_automatic):
            familiarity = learn_scope(labeller, limits, dataset, vectors, settings, clock, embedded)

    # 2. Each fold fits the linear baseline, the teacher and the student, all for the same steps.
    #    If time runs short, the later folds are not scored.
    features = TokenFeatures.of(vocabulary, vectors)
    trainer = folds.FoldTrainer(dataset, fold_of, settings, device, features, vectors, embedded)
    steps, fold_logits = plan.student_steps, []
    for fold in range(0 if has_valid else min(plan.n_scored_folds or n_folds, n_folds)):
        with clock.stage(
            f"Fold {fold + 1} of {n_folds}", shares.FOLD_STEPS / (n_folds + 1)
        ) as stage:
            fitted = trainer.fit(fold, stage, steps)
            steps, seconds = fitted.steps, stage.elapsed()
        fold_logits.append(fitted.logits)
        if not (plan.n_scored_folds or plan.has_steps) and _is_late(clock, fold, seconds):
            break

    # 3. The same on every row. The held-out logits mix, calibrate and score it.
    with clock.stage("Training on every row", shares.FOLD_STEPS) as stage:
        final = trainer.fit(None, stage, steps)
        logits = final.logits
        if not has_valid:
            rows, valid = folds.out_of_fold_rows(dataset, fold_of < len(fold_logits), settings)
            dataset = dataclasses.replace(dataset, valid=valid)
            logits = folds.gather_logits(fold_logits, fold_of, rows)
        kept, results = folds.finish(final, logits, dataset)
    plan = replace(plan, n_folds=n_folds, n_scored_folds=len(fold_logits) or None)
    plan = replace(plan, n_valid=len(dataset.valid), student_steps=final.steps)
    plan = replace(plan, learns_scope=bool(familiarity))
    return Outcome(settings, plan, dataset, kept, results, familiarity)


def _is_late(clock: Clock, fold: int, seconds: float) -> bool:
    return clock.decide(f"after fold {fold}", lambda: clock.remaining() < _FOLD_MARGIN * seconds)
