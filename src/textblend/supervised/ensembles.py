"""Choose an ensemble's weights on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from textblend.data.examples import Examples
from textblend.errors import DataError
from textblend.inference.ensemble import ensemble_model, label_columns
from textblend.runtime.model import Model
from textblend.supervised.calibration import ValidationTargets, calibrate
from textblend.supervised.dataset import OutputColumns
from textblend.tasks import TASKS, Floats, Task
from textblend.tasks.base import Doubles

_MAX_MOVES = 200
_TOLERANCE = 1e-6  # of a weight


@dataclass(frozen=True, kw_only=True)
class TunedEnsemble:
    model: Model
    weights: list[float]
    metric: str
    member_scores: list[float]
    score: float


def tune_ensemble(models: Sequence[Model], valid: Examples) -> TunedEnsemble:
    """The ensemble of `models` with the weights, temperature and thresholds that suit `valid`."""
    task, labels = TASKS[models[0].task], models[0].labels
    targets = np.asarray(OutputColumns(labels).encode(valid).toarray())
    if task.has_labels and not targets.any():
        raise DataError("No validation row has a label that the models know.")
    row_weights = np.array(valid.weights or np.ones(len(valid)), np.float32)
    outputs = [model.outputs(valid.texts)[:, label_columns(model, labels)] for model in models]
    weights = tune_weights(outputs, targets, row_weights, task)
    mean = np.average(outputs, axis=0, weights=weights).astype(np.float32)
    model = calibrate(
        ensemble_model(models, weights), mean, ValidationTargets(task, targets, row_weights)
    )[0]
    *scores, score = (task.score(found, targets, row_weights) for found in (*outputs, mean))
    return TunedEnsemble(
        model=model, weights=weights, metric=task.metric, member_scores=scores, score=score
    )


def tune_weights(
    outputs: Sequence[Floats], targets: Floats, row_weights: Floats, task: Task
) -> list[float]:
    """Non-negative weights, summing to 1, that minimise the loss of the mean of `outputs`.

    `targets` and each member's `outputs` are (n_rows, n_labels). The loss is convex, so this uses
    pairwise Frank-Wolfe steps from equal weights: each moves weight from the member that helps
    least to the one that helps most.
    """
    counted = task.loss_cells(targets)
    members = np.array([found[counted] for found in outputs], np.float64)
    cell_weights = np.broadcast_to(row_weights[:, None], targets.shape)[counted]
    wanted = targets[counted].astype(np.float64)

    def gradient(mean: Doubles) -> Doubles:
        return cell_weights * task.loss_slope(mean, wanted)

    weights = np.full(len(members), 1 / len(members))
    for _ in range(_MAX_MOVES):
        mean = weights @ members
        slopes = members @ gradient(mean)
        best, worst = slopes.argmin(), np.where(weights > 0, slopes, -np.inf).argmax()
        step = _best_step(gradient, mean, members[best] - members[worst], weights[worst])
        weights[best] += step
        weights[worst] -= step
        if step < _TOLERANCE and weights[worst]:
            break
    return [float(weight) for weight in weights / weights.sum()]


def _best_step(
    gradient: Callable[[Doubles], Doubles], start: Doubles, direction: Doubles, most: float
) -> float:
    def slope(step: float) -> float:
        return float(direction @ gradient(start + step * direction))

    if slope(0) >= 0:
        return 0.0
    return most if slope(most) <= 0 else float(optimize.brentq(slope, 0, most, xtol=1e-9))
