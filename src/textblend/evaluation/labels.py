"""Running totals for models that give labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.data.examples import Target, shares
from textblend.evaluation.roc import RocAreas
from textblend.limits import MAX_LABELS
from textblend.runtime.container import Float32
from textblend.runtime.model import Label

N_BINS = 15  # Guo et al. 2017, "On Calibration of Modern Neural Networks"
_LEAST_PROBABILITY = float(np.finfo(np.float32).eps)  # scikit-learn's floor for a log loss
_MAX_NAME = 200  # characters kept of an unseen label, which may be a whole text by mistake


class _Tally:
    """Labels are compared as strings, so a model's 7 matches a file's "7".

    Where the model lacks a row's label, the only right answer is to abstain.
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self.n = 0
        self._columns = {str(label): column for column, label in enumerate(labels)}
        self._actual, self._predicted, self._found = np.zeros((3, len(labels)), np.int64)
        self._n_right = 0
        self._unseen: Counter[str] = Counter()
        self._unseen_found: Counter[str] = Counter()  # by abstaining
        self._n_unseen = self._n_unseen_found = self._n_unseen_rows = self._n_unseen_right = 0

    def _add_unseen(self, labels: list[str], is_right: bool) -> None:
        """Count one row's labels that the model lacks, and whether it rightly abstained."""
        self._n_unseen_rows += 1
        self._n_unseen_right += is_right
        self._n_unseen += len(labels)
        self._n_unseen_found += len(labels) * is_right
        for label in labels:
            name = label[:_MAX_NAME]
            if name in self._unseen or len(self._unseen) < MAX_LABELS:
                self._unseen[name] += 1
                self._unseen_found[name] += is_right

    def _figures(self, **particular: Any) -> dict[str, Any]:
        totals = self._actual + self._predicted
        f1 = 2 * self._found[totals > 0] / totals[totals > 0]
        unseen_f1 = sum(2 * n / (n + self._unseen[name]) for name, n in self._unseen_found.items())
        return {
            "n": self.n,
            "accuracy": (self._n_right + self._n_unseen_right) / self.n,
            "macro_f1": _ratio(f1.sum() + unseen_f1, len(f1) + len(self._unseen)),
            **particular,
            "unseen_rows": self._n_unseen_rows,
            "unseen_labels": dict(self._unseen.most_common()),
        }


class SingleLabelTally(_Tally):
    def __init__(self, labels: Sequence[Label], threshold: float | None = None) -> None:
        """Below `threshold`, the model abstains."""
        super().__init__(labels)
        self._threshold, self._n_answered, self._n_answered_right = threshold, 0, 0
        self._gaps = np.zeros(N_BINS)  # right answers minus summed confidence
        self._loss = 0.0
        self._soft = False

    def add(self, probabilities: Float32, targets: list[Target]) -> None:
        """probabilities: (n_rows, n_labels)."""
        n_labels = len(self._columns)  # and the column of any unseen label
        names = list(map(self._truth, targets))
        truths = np.array(list(map(self._column, names)))
        guesses = probabilities.argmax(axis=1)
        confidences = probabilities.max(axis=1).astype(np.float64)
        right, is_unseen = guesses == truths, truths == n_labels
        is_answered = confidences >= (self._threshold or 0)
        for row in is_unseen.nonzero()[0].tolist():
            self._add_unseen([str(names[row])], not is_answered[row])
        self.n += len(targets)
        self._n_right += int(right.sum())
        self._actual += np.bincount(truths[~is_unseen], minlength=n_labels)
        self._predicted += np.bincount(guesses[is_answered | ~is_unseen], minlength=n_labels)
        self._found += np.bincount(guesses[right], minlength=n_labels)
        self._gaps += np.bincount(_bins(confidences), right - confidences, N_BINS)
        self._n_answered += int(is_answered.sum())
        self._n_answered_right += int(right[is_answered].sum())
        self._add_loss(probabilities, targets, truths)

    def figures(self) -> dict[str, Any]:
        more: dict[str, Any] = {"cross_entropy": self._loss / self.n} if self._soft else {}
        if self._threshold is not None:
            more["coverage"] = self._n_answered / self.n
            more["precision"] = _ratio(self._n_answered_right, self._n_answered)
            more["unseen_abstained"] = self._n_unseen_right
        return self._figures(ece=float(np.abs(self._gaps).sum() / self.n), **more)

    def _column(self, label: Label) -> int:
        return self._columns.get(str(label), len(self._columns))

    def _truth(self, target: Target) -> Label:
        """The most probable label, and the model's first such in a tie."""
        if isinstance(target, str):
            return target
        mentioned = shares(target)
        return min(mentioned, key=lambda label: (-mentioned[label], self._column(label)))

    def _add_loss(
        self, probabilities: Float32, targets: list[Target], truths: NDArray[np.int64]
    ) -> None:
        rows, columns, weights = list(range(len(targets))), truths.tolist(), [1.0] * len(targets)
        for row, target in enumerate(targets):
            if not isinstance(target, str) and len(mentioned := shares(target)) > 1:
                self._soft, weights[row] = True, 0.0
                rows += [row] * len(mentioned)
                columns += map(self._column, mentioned)
                weights += mentioned.values()
        padded = np.pad(probabilities, ((0, 0), (0, 1)))  # an unseen label has probability 0
        given = padded[np.array(rows), np.array(columns)].astype(np.float64)
        self._loss -= float((np.log(given.clip(min=_LEAST_PROBABILITY)) * weights).sum())


class MultiLabelTally(_Tally):
    def __init__(
        self,
        labels: Sequence[Label],
        thresholds: Sequence[float],
        usual: Sequence[float] | None = None,
    ) -> None:
        """If the model abstains, `usual` are the thresholds that it has when it does not."""
        super().__init__(labels)
        self._usual, self._n_usual = None if usual is None else np.array(usual, np.float64), 0
        self._thresholds = np.array(thresholds, np.float64)
        self._gaps = np.zeros(len(labels) * N_BINS)  # true rows minus summed probability
        self._roc = RocAreas(len(labels))

    def add(self, probabilities: Float32, targets: list[Target]) -> None:
        """probabilities: (n_rows, n_labels)."""
        truths = np.zeros(probabilities.shape, bool)
        known = np.ones(len(targets), bool)
        guesses = probabilities >= self._thresholds
        for row, target in enumerate(targets):
            unseen = []
            for name in (str(label) for label, share in shares(target).items() if share >= 0.5):
                if name in self._columns:
                    truths[row, self._columns[name]] = True
                else:
                    unseen.append(name)
            if unseen:
                known[row] = False
                abstained = self._usual is not None and not guesses[row].any()
                self._add_unseen(unseen, abstained and not truths[row].any())
        self.n += len(targets)
        self._n_right += int((known & (guesses == truths).all(axis=1)).sum())
        self._actual += truths.sum(axis=0)
        self._predicted += guesses.sum(axis=0)
        self._found += (guesses & truths).sum(axis=0)
        cells = _bins(probabilities) + N_BINS * np.arange(len(self._columns))
        self._gaps += np.bincount(cells.ravel(), (truths - probabilities).ravel(), len(self._gaps))
        self._roc.add(probabilities, truths)
        if self._usual is not None:
            self._n_usual += int((guesses | (probabilities >= self._usual)).sum())

    def figures(self) -> dict[str, Any]:
        areas = self._roc.areas()
        defined = [area for area in areas if area is not None]
        totals = self._actual + self._predicted
        n_given, more = self._predicted.sum(), {}
        if self._usual is not None:
            more["coverage"] = _ratio(n_given, self._n_usual)
            more["precision"] = _ratio(self._found.sum(), n_given)
            more["unseen_abstained"] = self._n_unseen_right
        n_found = self._found.sum() + self._n_unseen_found
        return self._figures(
            **more,
            micro_f1=_ratio(2 * n_found, totals.sum() + self._n_unseen + self._n_unseen_found),
            roc_auc=_ratio(sum(defined), len(defined)),
            ece=float(np.abs(self._gaps).sum() / (self.n * len(self._columns))),
            approximate=self._roc.approximate,
            labels={
                name: {
                    "n": int(self._actual[column]),
                    "threshold": float(self._thresholds[column]),
                    "precision": _ratio(self._found[column], self._predicted[column]),
                    "recall": _ratio(self._found[column], self._actual[column]),
                    "f1": _ratio(2 * self._found[column], totals[column]),
                    "roc_auc": areas[column],
                }
                for name, column in self._columns.items()
            },
        )


def _bins(probabilities: NDArray[np.floating[Any]]) -> NDArray[np.intp]:
    """The calibration bin of each probability. A bin includes its upper edge."""
    scaled = np.multiply(probabilities, N_BINS, dtype=np.float64)
    bins: NDArray[np.intp] = np.ceil(scaled, out=scaled).astype(np.intp).clip(min=1) - 1
    return bins


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
