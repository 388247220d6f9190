"""A model's predictions as columns, a batch at a time."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from textblend.data.writers.layout import Batch, Cells, Layout
from textblend.errors import DataError
from textblend.runtime.model import Model

Row = tuple[str | None, Cells | None]  # the text, or None if it is unreadable, and the kept cells

_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 1 << 22


class Batcher:
    """Predicts in batches. `flush` ends a batch early, so that a live pipe gets its answers."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._pending: list[Row] = []
        self._n_characters = 0
        self.n_written = 0

    def run(self, rows: Iterable[Row], layout: Layout, write: Callable[[Batch], None]) -> None:
        self._layout, self._write = layout, write
        for row in rows:
            self._pending.append(row)
            self._n_characters += len(row[0] or "")
            if len(self._pending) == _BATCH_ROWS or self._n_characters >= _BATCH_CHARACTERS:
                self.flush()
        self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        rows, self._pending, self._n_characters = self._pending, [], 0
        results = _predict(self._model, [text or "" for text, _ in rows])
        unreadable = [index for index, (text, _) in enumerate(rows) if text is None]
        for index in unreadable:
            for column in results:
                column[index] = None
        kept = self._layout.kept
        cells = None if kept is None else [kept.rename(cells or {}) for _, cells in rows]
        try:
            self._write(Batch(results, cells, unreadable))
        except RecursionError:
            raise DataError(
                f"A value in rows {self.n_written + 1:,} to {self.n_written + len(rows):,} is "
                "nested too deeply to be written. Drop --keep-columns."
            ) from None
        self.n_written += len(rows)


def _predict(model: Model, texts: list[str]) -> list[list[Any]]:
    """A column for each of the task's fields. Rounding here makes every format agree."""
    if model.task == "score":
        return [[float(f"{score:.7g}") for score in model.predict(texts)]]
    probabilities, labels = model.predict_proba(texts), model.labels
    if model.task == "single":
        best = probabilities.argmax(axis=1).tolist()
        return [[labels[column] for column in best], _rounded(probabilities.max(axis=1))]
    rows, columns = np.nonzero(probabilities >= np.array(model.thresholds))
    passed = probabilities[rows, columns]
    order = np.lexsort((-passed, rows))
    names, confidences = [labels[c] for c in columns[order].tolist()], _rounded(passed[order])
    ends = np.cumsum(np.bincount(rows, minlength=len(texts))).tolist()
    spans = list(map(slice, [0, *ends], ends))
    return [[names[span] for span in spans], [confidences[span] for span in spans]]


def _rounded(probabilities: Any) -> list[Any]:
    rounded: list[Any] = probabilities.astype(float).round(6).tolist()
    return rounded
