"""A model's predictions as the columns that `predict` writes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textblend.runtime.model import Model, Ranked

_ONE, _SEVERAL = ("label", "confidence"), ("labels", "confidences")
_SUGGESTIONS = ("suggestions", "suggestion_confidences")


@dataclass(frozen=True)
class Answers:
    model: Model
    top_k: int | None = None
    cut: float | None = None  # the least score that is kept

    @property
    def fields(self) -> tuple[str, ...]:
        if self.model.task == "score":
            return ("score",) if self.cut is None else ("score", "keep")
        if self.model.task == "multi":
            return _SEVERAL + _SUGGESTIONS if self._suggests else _SEVERAL
        return _ONE + _SEVERAL if self._suggests else _ONE

    @property
    def _suggests(self) -> bool:
        """Whether the most probable labels are listed after the answer, whatever the threshold."""
        return bool(self.top_k and (self.model.task == "single" or self.model.abstention))

    def columns(self, texts: list[str]) -> list[list[Any]]:
        """One for each field. Rounding here makes every format agree."""
        model, columns = self.model, []
        outputs = model.outputs(texts)
        if model.task == "score":
            scores = outputs[:, 0].tolist()
            shown = [float(f"{score:.7g}") for score in scores]
            return [shown] if self.cut is None else [shown, [s >= self.cut for s in scores]]
        if model.task == "single":
            best = outputs.argmax(axis=1)[:, None]  # several times quicker than max on short rows
            confidences = np.take_along_axis(outputs, best, 1)[:, 0].astype(np.float64).round(6)
            columns += [model.decide(outputs), confidences.tolist()]
        else:
            columns += _lists(model.rank(outputs, self.top_k))
        if self._suggests:
            columns += _lists(model.rank(outputs, self.top_k, any_label=True))
        return columns

    def count_passed(self, columns: list[list[Any]]) -> int:
        """The rows that have a label, or that are kept."""
        if self.model.task == "single":
            return len(columns[0]) - columns[0].count(None)
        return sum(map(bool, columns[0 if self.model.task == "multi" else -1]))


def _lists(ranked: list[Ranked]) -> list[list[Any]]:
    """A column of lists of labels, and one of their probabilities."""
    return [
        [[label for label, _ in row] for row in ranked],
        [[round(value, 6) for _, value in row] for row in ranked],
    ]
