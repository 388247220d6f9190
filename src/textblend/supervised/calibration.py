"""Calibrate a model on validation rows: its temperature, its thresholds and its precision curve.

The curve is stored as "cuts": for each of some confidence thresholds, how many validation answers
reached it and how many of those were wrong. `--min-precision` picks its threshold from them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from scipy import optimize
from sklearn.metrics import precision_recall_curve

from textblend.runtime.abstention import Cut
from textblend.runtime.building import rescaled, with_calibration, with_thresholds
from textblend.runtime.model import Model
from textblend.tasks import Floats, Task

_PRIOR = 2.0  # pulls the fitted values towards no change, which matters if validation is small
_N_CUTS, _N_QUANTILES = 50, 101
_MIN_ROWS = 5  # with and without a label. With fewer, its best threshold is only noise
_THRESHOLD_RANGE = (0.02, 0.98)


@dataclass(frozen=True)
class ValidationTargets:
    """The targets and weights of the validation rows."""

    task: Task
    targets: Floats  # (n_rows, n_labels)
    weights: Floats  # (n_rows,)

    def loss(self, logits: npt.ArrayLike) -> float:
        """The weighted loss, summed over the rows."""
        found = torch.as_tensor(logits, dtype=torch.float64)
        losses = self.task.loss(found, torch.from_numpy(self.targets).double())
        return float((losses.numpy() * self.weights).sum())

    def fit(self, logits: Floats, *others: Floats) -> tuple[float, list[float]]:
        """Fit a scale, a shift and one weight for each of the `others`, which are added in.

        Return the loss, and the fitted values in that order.
        """
        parts = [np.asarray(part, np.float64) for part in (logits, 1.0, *others)]
        start = np.eye(len(parts))[0]

        def loss(weights: npt.NDArray[np.float64]) -> float:
            mixed = sum(weight * part for weight, part in zip(weights, parts, strict=True))
            return float(_PRIOR * np.square(weights - start).sum()) + self.loss(mixed)

        shift = (0.0, 0.0) if self.task.is_exclusive else (None, None)  # softmax ignores it
        bounds = [(0.05, None), shift, *[(0.0, None)] * len(others)]
        found = optimize.minimize(loss, start, bounds=bounds)
        return float(found.fun), found.x.tolist()


def calibrate(model: Model, outputs: Floats, valid: ValidationTargets) -> tuple[Model, Floats]:
    """Fit the temperature of a model, given its `outputs` for the validation rows.

    Return the calibrated model and its new outputs. Scores are not rescaled.
    """
    scale = 1.0
    if valid.task.has_labels:
        logits = valid.task.logits_of(outputs).astype(np.float32)
        scale, shift = valid.fit(logits)[1]
        model = rescaled(model, scale, shift)
        outputs = valid.task.activate(torch.from_numpy(scale * logits + shift)).numpy()
    return record_calibration(
        model, outputs, valid, scale, dict(enumerate(model.thresholds or ()))
    ), outputs


def record_calibration(
    model: Model,
    outputs: Floats,
    valid: ValidationTargets,
    scale: float,
    earlier: Mapping[int, float] | None = None,
    fixed: Mapping[int, float] | None = None,
) -> Model:
    """Choose the model's thresholds, if it has any, and store its cuts or its score quantiles.

    `scale` is what its logits were multiplied by. `earlier` and `fixed` map columns to thresholds.
    An earlier one is used if validation has too few rows of its label, and a fixed one always.
    """
    record: dict[str, Any] = {"n": len(outputs)}
    if not valid.task.has_labels:
        quantiles = np.quantile(outputs, np.linspace(0, 1, _N_QUANTILES))
        return with_calibration(
            model, record | {"quantiles": [float(f"{q:.7g}") for q in quantiles]}
        )
    if valid.task.is_multi_label:
        chosen = choose_thresholds(outputs, valid.targets, valid.weights, earlier)
        thresholds = [(fixed or {}).get(column, value) for column, value in enumerate(chosen)]
        model = with_thresholds(model, thresholds)
    record |= {"temperature": round(1 / scale, 4), "cuts": _cuts(*_answers(model, outputs, valid))}
    return with_calibration(model, record)


def add_to_cuts(
    cuts: Sequence[Cut], model: Model, outputs: Floats, valid: ValidationTargets
) -> list[Cut]:
    """Add the answers on more validation rows to the counts of existing cuts."""
    values, is_right = _answers(model, outputs, valid)
    return [
        [t, n + int((values >= t).sum()), n_wrong + int((values[~is_right] >= t).sum())]
        for t, n, n_wrong in cuts
    ]


def _answers(
    model: Model, outputs: Floats, valid: ValidationTargets
) -> tuple[Floats, npt.NDArray[np.bool_]]:
    """The confidence of each label that the model gives, and whether that label is right."""
    if valid.task.is_multi_label:
        is_given = outputs >= np.array(model.abstaining().thresholds)
        return outputs[is_given], valid.task.positives(valid.targets)[is_given]
    is_right = (outputs.argmax(1) == valid.targets.argmax(1)) & valid.targets.any(axis=1)
    return outputs.max(axis=1), is_right


def _cuts(confidences: Floats, is_right: npt.NDArray[np.bool_]) -> list[list[float]]:
    """[threshold, n_answers, n_wrong] for falling thresholds, a fiftieth of the answers apart."""
    if not len(confidences):
        return []
    values = confidences.astype(np.float64)
    levels = np.quantile(values, np.linspace(1, 0, _N_CUTS + 1)[1:], method="lower")
    # Rounded down, so that the file is short and a kernel's rounding moves no tie.
    thresholds = np.unique(np.floor(levels * 1e6) / 1e6)[::-1].tolist()
    return [[t, int((values >= t).sum()), int((values[~is_right] >= t).sum())] for t in thresholds]


def choose_thresholds(
    probabilities: Floats,
    targets: Floats,
    weights: Floats,
    earlier: Mapping[int, float] | None = None,
) -> list[float]:
    """Each label's threshold with the best F1.

    A label with too few rows keeps its `earlier` one, or gets the best for all labels together.
    """
    truths = targets >= 0.5
    together = _best_threshold(
        probabilities.ravel(), truths.ravel(), weights.repeat(truths.shape[1])
    )
    return [
        _best_threshold(found, truths[:, column], weights)
        or (earlier or {}).get(column)
        or together
        or 0.5
        for column, found in enumerate(probabilities.T)
    ]


def _best_threshold(
    probabilities: Floats, truths: npt.NDArray[np.bool_], weights: Floats
) -> float | None:
    if not _MIN_ROWS <= truths.sum() <= len(truths) - _MIN_ROWS:
        return None
    precision, recall, cuts = precision_recall_curve(truths, probabilities, sample_weight=weights)
    best = int((precision * recall / (precision + recall).clip(min=1e-12))[:-1].argmax())
    # Any threshold between this row and the one below does as well here. The middle is safest.
    return float(np.clip((cuts[best] + cuts[max(best - 1, 0)]) / 2, *_THRESHOLD_RANGE))
