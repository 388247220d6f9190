"""Check that a trained model is worth having, and name the cause if it is not."""

import math
from typing import Any

import numpy as np

from textblend.distil.further.retention import given_labels, why_forgetful
from textblend.errors import ConfigError
from textblend.progress import Reporter
from textblend.runtime.abstention import abstention_for_precision, explain_unmet_precision
from textblend.runtime.building import with_abstention, with_calibration
from textblend.runtime.model import Model
from textblend.settings import Plan, Settings
from textblend.supervised.dataset import Dataset, Split
from textblend.supervised.finishing import Candidate
from textblend.tasks import MULTI, Floats, Task
from textblend.tasks.base import Gain
from textblend.training.clock import Clock

_FEW_STEPS = 100
_STANDARD_ERRORS = 2  # a gain must exceed this many to count as more than luck
_MIN_VALID_ROWS = 20  # fewer are not enough to reject a model that fits its training rows
_TRAINING_ROWS = 500


def judge(
    kept: Candidate,
    dataset: Dataset,
    settings: Settings,
    start: Model | None,
    shortfall: str,
    is_flattered: bool,
) -> tuple[Model, dict[str, Any] | None]:
    """The model with its abstention rule, and a record of the failure if the run has failed.

    `start` is the model that was trained further, if any. `shortfall` says what cut training short.
    `is_flattered` says that it or the teacher had learnt validation rows, which then prove nothing.
    """
    model = kept.model
    if is_flattered and dataset.task.has_labels:
        model = with_calibration(model, model.info()["calibration"] | {"cuts": []})

    def failure(message: str, *, is_usable: bool) -> dict[str, Any]:
        is_starved = bool(shortfall) and not settings.fixed.has_steps
        return {"message": message, "is_usable": is_usable, "is_starved": is_starved}

    if start:
        problem = why_forgetful(start, model, dataset, trusts_valid=not is_flattered)
        problem = problem or _why_no_progress(start, model, dataset, shortfall)
    else:
        problem = _why_useless(model, kept.outputs, dataset, shortfall)
    if problem:
        return model, failure(problem, is_usable=False)
    threshold = settings.threshold
    if settings.out_of_scope is not None:
        model = model.with_file(model.file.changed(out_of_scope=settings.out_of_scope))
        if threshold is None and dataset.task.is_exclusive:
            # The most confidence that a text can get if it is as likely out of scope as not.
            threshold = 0.5 + 0.5 / dataset.n_classes
    if not settings.min_precision:
        return model.abstaining(threshold=threshold), None
    cuts = (model.info()["calibration"] or {}).get("cuts", [])
    if not (rule := abstention_for_precision(cuts, settings.min_precision)).coverage:
        return model, failure(explain_unmet_precision(cuts, settings.min_precision), is_usable=True)
    return with_abstention(model, rule), None


def refuse_precision(settings: Settings, start: Model | None, reporter: Reporter) -> None:
    """Where the earlier model has learnt the validation rows: an error if a precision is wanted."""
    name = "The model" if start else "The teacher"
    problem = f"{name} has already learnt some of these rows, so validating on them flatters it"
    remedy = "Give --valid rows that it has not seen, or train afresh without it."
    rule = start.abstention if start and settings.threshold is None else None
    if settings.min_precision or (rule and rule.min_precision):
        raise ConfigError(f"{problem} and cannot show a --min-precision. {remedy}")
    reporter.notice(f"{problem}. {remedy}")


def warn_if_short_of_time(clock: Clock, shortfall: str) -> None:
    if shortfall:
        clock.reporter.notice(shortfall)
    elif clock.is_overrun():
        clock.reporter.notice(
            f"The time budget of {clock.budget:.0f} s is too short for this data: it was overrun. "
            "Give a longer --time-budget."
        )


def _why_useless(model: Model, outputs: Floats, dataset: Dataset, shortfall: str) -> str | None:
    """None, unless the model does no better than a constant answer.

    `outputs` are its own for the validation rows. Those may be too few to show a gain, so the
    training rows tell a model that has learnt nothing from one whose labels are hard to predict.
    `shortfall` says what cut its training short, if anything did.
    """
    gain, error = _gain(dataset.task, outputs, dataset.valid, dataset)
    if gain > _STANDARD_ERRORS * error:
        return None
    problem = f"The model is no better than {dataset.task.constant_answer}."

    sample = dataset.train.first(_TRAINING_ROWS)
    fit, fit_error = _gain(dataset.task, model.outputs(sample.texts), sample, dataset)
    if fit <= _STANDARD_ERRORS * fit_error and (shortfall or fit <= 0) and not math.isnan(fit):
        remedy = "Check the text and label columns. If one label is rare: --class-weight balanced"
        return f"{problem} {shortfall or f'It did not even learn the training rows. {remedy}'}"
    if gain <= 0 and len(outputs) >= _MIN_VALID_ROWS and not _ranks_well(outputs, dataset):
        cause = shortfall or (
            "What it learnt from the training rows does not carry over to the validation rows. "
            "Check the text and label columns with textblend inspect, or add more rows."
        )
        return f"{problem} {cause}"
    return None


def _why_no_progress(start: Model, model: Model, dataset: Dataset, shortfall: str) -> str | None:
    """None, unless training `start` further has left `model` no better on the new rows."""
    rows = dataset.train.first(_TRAINING_ROWS)
    before, after = (_n_wrong(each, rows, dataset) for each in (start, model))
    if after > before + _STANDARD_ERRORS * math.sqrt(before + 1):
        return f"Training further made the model worse on the new rows. {shortfall}".strip()
    has_new_labels = dataset.n_classes > len(start.labels)
    if has_new_labels and (shortfall or dataset.task.is_exclusive):
        is_new = rows.dense_targets[:, len(start.labels) :] >= 0.5
        is_given = given_labels(model, rows.texts)[:, len(start.labels) :]
        if (is_given & is_new).sum() < is_new.sum() / 2:
            cause = shortfall or "Give more rows of it, and no texts of it as --unlabelled."
            return f"The model has not learnt its new label. {cause}"
    return None


def _n_wrong(model: Model, rows: Split, dataset: Dataset) -> float:
    """Labels missed or wrongly given; for a score, the sum of squared standardised errors."""
    if not dataset.task.has_labels:
        found = dataset.columns.standardise(model.outputs(rows.texts))
        return float(np.square(found - rows.dense_targets).sum())
    given = given_labels(model, rows.texts)
    given = np.pad(given, ((0, 0), (0, dataset.n_classes - given.shape[1])))
    return float((given != (rows.dense_targets >= 0.5)).sum())


def describe_shortfall(settings: Settings, plan: Plan) -> str:
    """Say why the last student had too few steps to learn much. Empty if it had enough."""
    # Cross-validation counts its one student's steps as `student_steps`, teacher or not.
    is_blended = bool(plan.student_steps and (settings.teacher != "none" or plan.n_folds))
    steps = (plan.student_steps if is_blended else plan.alone_steps) or 0
    if steps >= _FEW_STEPS or plan.teacher_use == "unused":  # the linear model is the best there is
        return ""
    had = f"{steps} step{'s' * (steps != 1)}"
    if settings.fixed.student_steps if is_blended else settings.fixed.alone_steps:
        return f"The settings fix its training at {had}. Give it more."
    return (
        f"The time budget of {settings.time_budget:.0f} s is too short for this data: the last "
        f"student had {had}. Give a longer --time-budget."
    )


def _gain(task: Task, outputs: Floats, rows: Split, dataset: Dataset) -> Gain:
    """The gain in the metric of `task` over a constant answer, which the training rows choose."""
    totals = np.asarray(dataset.train.targets.T @ dataset.train.weights)
    return task.gain(outputs, rows.dense_targets, rows.weights, totals)


def _ranks_well(outputs: Floats, dataset: Dataset) -> bool:
    """Where one label is rare, probabilities can be useful while accuracy gains nothing."""
    if not dataset.task.is_exclusive:
        return False
    gain, error = _gain(MULTI, outputs, dataset.valid, dataset)  # in ROC-AUC
    # Labels that exclude each other rank alike, which can double the variance of their mean.
    return gain > _STANDARD_ERRORS * math.sqrt(2) * error
