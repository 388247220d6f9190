"""Check that a trained model is worth having, and name the cause if it is not."""

import math

import numpy as np

from textblend.distil.retention import given_labels
from textblend.errors import TrainingError
from textblend.runtime.model import Model
from textblend.settings import TrainConfig
from textblend.supervised.dataset import Dataset, Split
from textblend.tasks import TASKS, Floats

FEW_STEPS = 100

_STANDARD_ERRORS = 2  # that a gain must exceed, not to be put down to luck
_MIN_VALID_ROWS = 20  # fewer cannot condemn a model that has learnt its training rows
_TRAINING_ROWS = 500


def require_success(model: Model) -> Model:
    """Raises if the run that made `model` recorded a failure."""
    if failure := model.info()["training"].get("failure"):
        raise TrainingError(failure["message"], model, is_usable=failure["is_usable"])
    return model


def why_useless(model: Model, outputs: Floats, dataset: Dataset, shortfall: str) -> str | None:
    """None, unless the model does no better than a constant answer.

    `outputs` are its own for the validation rows. Those may be too few to show a gain, so the
    training rows tell a model that has learnt nothing from one whose labels are hard to predict.
    `shortfall` says what cut its training short, if anything did.
    """
    gain, error = _gain(outputs, dataset.valid, dataset)
    if gain > _STANDARD_ERRORS * error:
        return None
    rival = "a constant score" if model.task == "score" else "always giving the commonest label"
    problem = f"The model is no better than {rival}."

    sample = dataset.train.first(_TRAINING_ROWS)
    fit, fit_error = _gain(model.outputs(sample.texts), sample, dataset)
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


def why_no_further(start: Model, model: Model, dataset: Dataset, shortfall: str) -> str | None:
    """None, unless training `start` further has left `model` no better on the new rows."""
    rows = dataset.train.first(_TRAINING_ROWS)
    before, after = (_n_wrong(each, rows, dataset) for each in (start, model))
    if after > before + _STANDARD_ERRORS * math.sqrt(before + 1):
        return f"Training further made the model worse on the new rows. {shortfall}".strip()
    has_new_labels = dataset.n_classes > len(start.labels)
    if has_new_labels and (shortfall or model.task == "single"):
        is_new = rows.dense_targets[:, len(start.labels) :] >= 0.5
        is_given = given_labels(model, rows.texts)[:, len(start.labels) :]
        if (is_given & is_new).sum() < is_new.sum() / 2:
            cause = shortfall or "Give more rows of it, and no texts of it as --unlabelled."
            return f"The model has not learnt its new label. {cause}"
    return None


def _n_wrong(model: Model, rows: Split, dataset: Dataset) -> float:
    """Labels missed or wrongly given; for a score, the sum of squared standardised errors."""
    if model.task == "score":
        found = (model.outputs(rows.texts) - dataset.columns.mean) / dataset.columns.scale
        return float(np.square(found - rows.dense_targets).sum())
    given = given_labels(model, rows.texts)
    given = np.pad(given, ((0, 0), (0, dataset.n_classes - given.shape[1])))
    return float((given != (rows.dense_targets >= 0.5)).sum())


def describe_shortfall(plan: TrainConfig, asked: TrainConfig) -> str:
    """Why the last student of `plan` had too few steps to learn much; empty if it had enough."""
    steps = plan.student_steps or plan.alone_steps or 0
    if steps >= FEW_STEPS:
        return ""
    had = f"{steps} step{'s' * (steps != 1)}"
    if asked.student_steps if plan.student_steps else asked.alone_steps:
        return f"The settings fix its training at {had}. Give it more."
    return (
        f"The time budget of {plan.time_budget:.0f} s is too short for this data: the last "
        f"student had {had}. Give a longer --time-budget."
    )


def _gain(outputs: Floats, rows: Split, dataset: Dataset) -> tuple[float, float]:
    """The metric less that of a constant answer, and the standard error of that under chance.

    The gain is NaN where a constant answer is right on every row, so that none could show.
    """
    targets, weights, task = rows.dense_targets, rows.weights, dataset.task
    score = task.score(outputs, targets, weights)
    if task.name == "score":
        return (score if np.ptp(targets) else math.nan), 1 / math.sqrt(max(len(rows) - 1, 1))
    if task.name == "multi":
        return _ranking_gain(outputs, rows)
    commonest = np.asarray(dataset.train.targets.T @ dataset.train.weights)
    constant = task.score(np.broadcast_to(commonest, targets.shape), targets, weights)
    error = math.sqrt(constant * (1 - constant) / len(rows))
    return (score - constant if constant < 1 else math.nan), error


def _ranking_gain(outputs: Floats, rows: Split) -> tuple[float, float]:
    """The mean ROC-AUC less 0.5, with the error that Mann and Whitney's statistic has by chance."""
    n_true = (rows.dense_targets >= 0.5).sum(axis=0)
    pairs = n_true * (len(rows) - n_true)
    if not pairs.any():
        return math.nan, 0.0
    variances = (len(rows) + 1) / (12 * pairs[pairs > 0])
    area = TASKS["multi"].score(outputs, rows.dense_targets, rows.weights)
    return area - 0.5, math.sqrt(variances.sum()) / len(variances)


def _ranks_well(outputs: Floats, dataset: Dataset) -> bool:
    """Where one label is rare, probabilities can be useful while accuracy gains nothing."""
    gain, error = _ranking_gain(outputs, dataset.valid)
    # Labels that exclude each other rank alike, which can double the variance of their mean.
    return dataset.task.name == "single" and gain > _STANDARD_ERRORS * math.sqrt(2) * error
