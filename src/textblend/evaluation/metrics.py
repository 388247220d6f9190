"""Accuracy, macro F1 and calibration error, in one pass and constant memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from textblend.errors import DataError

N_BINS = 15  # Guo et al. 2017, "On Calibration of Modern Neural Networks"
_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 1 << 22


class Classifier(Protocol):
    @property
    def labels(self) -> Sequence[str | int]: ...

    def predict_proba(self, texts: list[str], /) -> NDArray[np.float32]: ...


def evaluate(model: Classifier, rows: Iterable[tuple[str, str | int]]) -> dict[str, Any]:
    """Score `model` on (text, label) rows.

    Returns `n`, then `accuracy`, `macro_f1` and `ece` (each from 0 to 1), and `unseen_labels`:
    the number of rows for each label that the model lacks. Those rows count as wrong. Labels are
    compared as strings, so a model's 7 matches a file's "7". Macro F1 averages over the labels
    that occur in the rows or in the predictions, as scikit-learn does.
    """
    index = {str(label): position for position, label in enumerate(model.labels)}
    actual, predicted, correct = np.zeros((3, len(index)), dtype=np.int64)
    unseen: Counter[str] = Counter()
    bin_edges = np.linspace(0, 1, N_BINS + 1)[1:-1]
    bin_gaps = np.zeros(N_BINS)  # right answers minus summed confidence
    n = 0
    for texts, labels in _batches(rows):
        probabilities = model.predict_proba(texts)
        guesses = probabilities.argmax(axis=1)
        confidences = probabilities.max(axis=1).astype(np.float64)
        truths = np.array([index.get(label, -1) for label in labels])
        right = guesses == truths
        n += len(texts)
        unseen.update(label for label in labels if label not in index)
        actual += np.bincount(truths[truths >= 0], minlength=len(index))
        predicted += np.bincount(guesses, minlength=len(index))
        correct += np.bincount(guesses[right], minlength=len(index))
        bins = np.searchsorted(bin_edges, confidences)
        bin_gaps += np.bincount(bins, weights=right - confidences, minlength=N_BINS)
    if n == 0:
        raise DataError("There are no labelled rows to evaluate on.")
    occurs = actual + predicted > 0
    f1 = 2 * correct[occurs] / (actual + predicted)[occurs]
    return {
        "n": n,
        "accuracy": float(correct.sum() / n),
        "macro_f1": float(f1.sum() / (len(f1) + len(unseen))),
        "ece": float(np.abs(bin_gaps).sum() / n),
        "unseen_labels": dict(unseen.most_common()),
    }


def _batches(rows: Iterable[tuple[str, str | int]]) -> Iterator[tuple[list[str], list[str]]]:
    texts: list[str] = []
    labels: list[str] = []
    n_characters = 0
    for text, label in rows:
        texts.append(text)
        labels.append(str(label))
        n_characters += len(text)
        if len(texts) == _BATCH_ROWS or n_characters >= _BATCH_CHARACTERS:
            yield texts, labels
            texts, labels, n_characters = [], [], 0
    if texts:
        yield texts, labels
