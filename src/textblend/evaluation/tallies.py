"""Compute the metrics from a stream of batches, with a tally for each task."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.data.examples import Target, held_labels, shares
from textblend.evaluation.metrics import Figures
from textblend.evaluation.predictions import ModelInfo, true_label
from textblend.evaluation.streaming import Array, Sample, StreamingRocAuc
from textblend.limits import MAX_LABELS
from textblend.runtime.container import Float32
from textblend.tasks.rank_metrics import Values, spearman, top_overlap

N_BINS = 15  # for calibration error: Guo et al. 2017, "On Calibration of Modern Neural Networks"
SAMPLE_ROWS = 500_000  # with more rows, a score's rank metrics come from a sample of this size
_MIN_PROBABILITY = float(np.finfo(np.float32).eps)  # scikit-learn's floor for a log loss
_MAX_UNSEEN_LENGTH = 200  # characters kept of an unseen label, which may be a text by mistake


class Tally(ABC):
    """Running totals for one task's metrics, in bounded memory. Every row counts once."""

    n = 0  # rows so far

    @abstractmethod
    def add(self, outputs: Float32, targets: Sequence[Target]) -> None:
        """outputs: (n_rows, n_labels), as `Model.outputs` gives them."""

    @abstractmethod
    def figures(self) -> Figures:
        """The metrics, ready for JSON. One that is undefined is None."""

    def per_label(self) -> dict[str, Figures]:
        """The figures of each of the model's labels, and then of each unseen label."""
        return {}


def new_tally(model: ModelInfo) -> Tally:
    if not model.task.has_labels:
        return ScoreTally()
    if model.task.is_multi_label:
        return MultiLabelTally(model.labels, model.thresholds or (), bool(model.abstention))
    return SingleLabelTally(model.labels, model.abstention.threshold if model.abstention else None)


class _LabelTally(Tally):
    """The counts that single-label and multi-label metrics share.

    A label is unseen if the data has it and the model does not. The only right answer to it is to
    abstain, which counts as predicting that label.
    """

    def __init__(self, labels: Sequence[object]) -> None:
        self._columns = {str(label): column for column, label in enumerate(labels)}
        # For each label: the rows where it is true, where it is predicted, and where it is both.
        self._actual, self._predicted, self._correct = np.zeros((3, len(labels)), np.int64)
        self._n_correct_rows = 0
        self._unseen: Counter[str] = Counter()  # up to MAX_LABELS of them
        self._unseen_correct: Counter[str] = Counter()
        self._n_unseen = self._n_unseen_correct = 0  # in pairs of a row and a label
        self._n_unseen_rows = self._n_unseen_correct_rows = 0

    def per_label(self) -> dict[str, Figures]:
        counts = np.stack([self._actual, self._predicted, self._correct], axis=1).tolist()
        table = {name: label_figures(*counts[column]) for name, column in self._columns.items()}
        for name, n in self._unseen.most_common():
            table[name] = label_figures(n, self._unseen_correct[name], self._unseen_correct[name])
        return table

    def _add_unseen(self, labels: list[str], is_correct: bool) -> None:
        """Count one row's unseen labels. `is_correct` says whether the model rightly abstained."""
        self._n_unseen_rows += 1
        self._n_unseen_correct_rows += is_correct
        self._n_unseen += len(labels)
        self._n_unseen_correct += len(labels) * is_correct
        for label in labels:
            name = label[:_MAX_UNSEEN_LENGTH]
            if name in self._unseen or len(self._unseen) < MAX_LABELS:
                self._unseen[name] += 1
                self._unseen_correct[name] += is_correct

    def _with_shared_figures(self, **own: Any) -> Figures:
        totals = self._actual + self._predicted
        f1 = 2 * self._correct[totals > 0] / totals[totals > 0]
        unseen_f1 = sum(2 * n / (n + self._unseen[key]) for key, n in self._unseen_correct.items())
        return {
            "n": self.n,
            "accuracy": ratio(self._n_correct_rows + self._n_unseen_correct_rows, self.n),
            "macro_f1": ratio(f1.sum() + unseen_f1, len(f1) + len(self._unseen)),
            **own,
            "unseen_rows": self._n_unseen_rows,
            "unseen_labels": dict(self._unseen.most_common()),
        }


class SingleLabelTally(_LabelTally):
    def __init__(self, labels: Sequence[object], threshold: float | None = None) -> None:
        """The model abstains where its highest probability is below `threshold`."""
        super().__init__(labels)
        self._threshold = threshold
        self._calibration_gaps = np.zeros(N_BINS)  # correct rows minus summed confidence
        self._loss = 0.0
        self._has_soft_labels = False

    def add(self, outputs: Float32, targets: Sequence[Target]) -> None:
        n_labels = len(self._columns)  # which also serves as the column of an unseen label
        names = [true_label(target, self._columns) for target in targets]
        truths = np.array([self._columns.get(name, n_labels) for name in names])
        best = outputs.argmax(axis=1)
        confidences = outputs.max(axis=1).astype(np.float64)
        is_correct, is_unseen = best == truths, truths == n_labels
        is_answered = confidences >= (self._threshold or 0)
        for row in is_unseen.nonzero()[0].tolist():
            self._add_unseen([names[row]], not is_answered[row])
        self.n += len(targets)
        self._n_correct_rows += int(is_correct.sum())
        self._actual += np.bincount(truths[~is_unseen], minlength=n_labels)
        self._predicted += np.bincount(best[is_answered | ~is_unseen], minlength=n_labels)
        self._correct += np.bincount(best[is_correct], minlength=n_labels)
        bins = calibration_bins(confidences)
        self._calibration_gaps += np.bincount(bins, is_correct - confidences, N_BINS)
        self._add_loss(outputs, targets, truths)

    def figures(self) -> Figures:
        own: Figures = {"ece": ratio(np.abs(self._calibration_gaps).sum(), self.n)}
        if self._has_soft_labels:
            own["cross_entropy"] = self._loss / self.n
        if self._threshold is not None:
            own["unseen_abstained"] = self._n_unseen_correct_rows
        return self._with_shared_figures(**own)

    def _add_loss(self, outputs: Float32, targets: Sequence[Target], truths: Array) -> None:
        """Add up cross-entropy. A row with soft labels has a weighted term for each of them."""
        rows, columns, weights = list(range(len(targets))), truths.tolist(), [1.0] * len(targets)
        for row, target in enumerate(targets):
            if not isinstance(target, str) and len(given := shares(target)) > 1:
                self._has_soft_labels, weights[row] = True, 0.0
                rows += [row] * len(given)
                columns += [self._columns.get(str(label), len(self._columns)) for label in given]
                weights += given.values()
        padded = np.pad(outputs, ((0, 0), (0, 1)))  # an unseen label has probability 0
        probabilities = padded[np.array(rows), np.array(columns)].astype(np.float64)
        self._loss -= float((np.log(probabilities.clip(min=_MIN_PROBABILITY)) * weights).sum())


class MultiLabelTally(_LabelTally):
    def __init__(
        self, labels: Sequence[object], thresholds: Sequence[float], abstains: bool = False
    ) -> None:
        super().__init__(labels)
        self._thresholds, self._abstains = np.array(thresholds, np.float64), abstains
        self._calibration_gaps = np.zeros(len(labels) * N_BINS)  # true rows minus probability
        self._roc = StreamingRocAuc(len(labels))
        self._areas: list[float | None] | None = None  # kept, since ranking the rows is slow

    def add(self, outputs: Float32, targets: Sequence[Target]) -> None:
        truths = np.zeros(outputs.shape, bool)
        has_unseen = np.zeros(len(targets), bool)
        chosen = outputs >= self._thresholds
        for row, target in enumerate(targets):
            unseen = []
            for name in map(str, held_labels(target)):
                if name in self._columns:
                    truths[row, self._columns[name]] = True
                else:
                    unseen.append(name)
            if unseen:
                has_unseen[row] = True
                abstained = self._abstains and not chosen[row].any()
                self._add_unseen(unseen, abstained and not truths[row].any())
        self.n += len(targets)
        self._n_correct_rows += int((~has_unseen & (chosen == truths).all(axis=1)).sum())
        self._actual += truths.sum(axis=0)
        self._predicted += chosen.sum(axis=0)
        self._correct += (chosen & truths).sum(axis=0)
        bins = calibration_bins(outputs) + N_BINS * np.arange(len(self._columns))
        gaps = (truths - outputs).ravel()
        self._calibration_gaps += np.bincount(bins.ravel(), gaps, len(self._calibration_gaps))
        self._roc.add(outputs, truths)
        self._areas = None

    def figures(self) -> Figures:
        n_predicted, n_correct = self._predicted.sum(), self._correct.sum()
        own = {"unseen_abstained": self._n_unseen_correct_rows} if self._abstains else {}
        pooled = label_figures(
            self._actual.sum() + self._n_unseen,
            n_predicted + self._n_unseen_correct,
            n_correct + self._n_unseen_correct,
        )
        table = self.per_label()
        areas = [row["roc_auc"] for row in table.values() if row["roc_auc"] is not None]
        return self._with_shared_figures(
            **own,
            micro_f1=pooled["f1"],
            roc_auc=ratio(sum(areas), len(areas)),
            ece=ratio(np.abs(self._calibration_gaps).sum(), self.n * len(self._columns)),
            approximate=self._roc.approximate,
            labels={name: table[name] for name in self._columns},
        )

    def per_label(self) -> dict[str, Figures]:
        self._areas = self._areas or self._roc.areas()
        thresholds = dict(zip(self._columns, self._thresholds.tolist(), strict=True))
        areas = dict(zip(self._columns, self._areas, strict=True))
        return {
            name: {
                "n": row["n"],
                "threshold": thresholds.get(name),
                **row,
                "roc_auc": areas.get(name),
            }
            for name, row in super().per_label().items()
        }


class ScoreTally(Tally):
    """Errors are summed over every row. Ranks come from a sample, which is all rows if they fit."""

    def __init__(self) -> None:
        self._l1_norm = self._l2_norm = 0.0  # of the errors
        self._sample = Sample(SAMPLE_ROWS)

    def add(self, outputs: Float32, targets: Sequence[Target]) -> None:
        truths, predictions = np.array(targets, np.float64), outputs[:, 0].astype(np.float64)
        errors = np.abs(truths - predictions).tolist()
        self._l1_norm += sum(errors)
        self._l2_norm = math.hypot(self._l2_norm, *errors)  # a sum of squares could overflow
        self._sample.add({"truths": truths, "predictions": predictions})
        self.n += len(targets)

    def figures(self) -> Figures:
        truths, predictions = self._sample.columns().values()
        return {
            "n": self.n,
            "spearman": spearman(truths, predictions),
            "top_overlap": top_overlap(truths, predictions),
            "rmse": _finite(self._l2_norm / math.sqrt(self.n)),
            "mae": _finite(self._l1_norm / self.n),
            "approximate": self.n > self._sample.size,
        }


def label_figures(n_actual: int, n_predicted: int, n_correct: int) -> Figures:
    """From the number of rows in which a label is true, is predicted, and is both."""
    return {
        "n": n_actual,
        "precision": ratio(n_correct, n_predicted),
        "recall": ratio(n_correct, n_actual),
        "f1": ratio(2 * n_correct, n_actual + n_predicted),
    }


def calibration_bins(probabilities: Values) -> NDArray[np.intp]:
    """The bin of each probability, among `N_BINS` of equal width. A bin includes its upper edge."""
    scaled = np.multiply(probabilities, N_BINS, dtype=np.float64)
    bins: NDArray[np.intp] = np.ceil(scaled, out=scaled).astype(np.intp).clip(min=1) - 1
    return bins


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
