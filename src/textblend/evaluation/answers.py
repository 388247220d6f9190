"""Count what a model answers and what it hands over, on rows in scope and out of scope.

To hand a row over is to abstain on it. That is the only right response to an out-of-scope row, so
such rows are left out of the metrics in tallies.py, which judge the choice between labels.
"""

from collections import Counter
from functools import lru_cache

import numpy as np

from textblend.data.examples import Target, held_labels, shares
from textblend.data.schema.spellings import spelling_key
from textblend.errors import ConfigError
from textblend.evaluation.metrics import Figures
from textblend.evaluation.predictions import ModelInfo, true_label
from textblend.evaluation.streaming import Columns, StreamingRocAuc, take
from textblend.evaluation.tallies import new_tally, ratio
from textblend.runtime.model import Label, Model

ANSWER_TITLES = {
    "n": "Rows",
    "answered": "Answered",
    "handed_over": "Handed over",
    "wrong_answers": "Wrong answers",
}
_SCOPE_TITLES = {"in_scope": "In scope", "out_of_scope": "Out of scope"}
_LABEL_COUNTS = ("n_true", "n_usual", "n_given", "n_right")

_spelling_key = lru_cache(maxsize=4096)(spelling_key)


def choose_out_of_scope(model: Model, asked: Label | None) -> str | None:
    """The label of out-of-scope rows: the one asked for, or the one that the model learnt."""
    label = model.out_of_scope if asked is None else asked
    if label is None:
        return None
    if not isinstance(label, str | int | np.integer) or not str(label).strip():
        raise ConfigError(f"--out-of-scope takes the name of one label, not {label!r:.60}.")
    return str(label).strip()


def with_scope(target: Target, model: ModelInfo, *, merge_spellings: bool) -> Target:
    """`model.out_of_scope_target` if the row is out of scope, or else its target among the rest."""

    def is_outside(label: Label) -> bool:
        name = str(label)
        if merge_spellings and name not in model.columns:
            return _spelling_key(name) == _spelling_key(model.out_of_scope)
        return name == model.out_of_scope

    if model.task.is_multi_label:
        return model.out_of_scope_target if any(map(is_outside, held_labels(target))) else target
    if is_outside(true_label(target, model.columns)):
        return model.out_of_scope_target
    if isinstance(target, str):
        return target
    rest = {label: share for label, share in shares(target).items() if not is_outside(label)}
    total = sum(rest.values())
    return {label: share / total for label, share in rest.items()}


class ModelTally:
    """Running totals for all of one model's figures: its task's metrics, and its answers."""

    def __init__(self, model: ModelInfo) -> None:
        self._model, self._metrics = model, new_tally(model)
        self._answers: dict[str, Counter[str]] = {scope: Counter() for scope in _SCOPE_TITLES}
        self._labels: Counter[str] = Counter()
        self._scope_auroc = StreamingRocAuc(1)

    def add(self, rows: Columns) -> None:
        """`rows` are `Predictions.columns()`. Outputs and targets do if no answers are counted."""
        if self._model.counts_answers:
            is_inside = rows["is_in_scope"]
            for counts, mask in zip(self._answers.values(), (is_inside, ~is_inside), strict=True):
                counts["n"] += int(mask.sum())
                counts["answered"] += int((mask & rows["is_answered"]).sum())
                counts["handed_over"] += int((mask & ~rows["is_answered"]).sum())
                counts["wrong_answers"] += int((mask & rows["is_wrong_answer"]).sum())
            self._labels.update({key: int(rows[key].sum()) for key in _LABEL_COUNTS})
            if self._model.out_of_scope is not None:
                confidences = rows["outputs"].max(axis=1, keepdims=True)
                self._scope_auroc.add(confidences, is_inside[:, None])
                rows = take(rows, is_inside)
        if len(rows["targets"]):
            self._metrics.add(rows["outputs"], rows["targets"].tolist())

    def per_label(self) -> dict[str, Figures]:
        return self._metrics.per_label()

    def figures(self) -> Figures:
        figures = self._metrics.figures()
        if not self._model.counts_answers:
            return figures
        inside, outside = self._answers.values()
        figures |= {key: inside[key] + outside[key] for key in ANSWER_TITLES}
        n_true, n_usual, n_given, n_right = (self._labels[key] for key in _LABEL_COUNTS)
        figures |= {"coverage": ratio(n_given, n_usual), "precision": ratio(n_right, n_given)}
        # Only a right answer adds to a strict figure, so a model that never answers gets 0.
        if self._model.task.is_multi_label:
            figures["strict_micro_f1"] = ratio(2 * n_right, n_true + n_given)
        else:
            figures["strict_accuracy"] = ratio(n_right, n_true + outside["answered"])
        if self._model.out_of_scope is not None:
            figures["in_scope"] = dict(inside)
            figures["out_of_scope"] = {"label": self._model.out_of_scope, **outside}
            figures["out_of_scope_auroc"] = self._scope_auroc.areas()[0]
            if self._scope_auroc.approximate:
                figures["approximate"] = True
        return figures


def n_in_scope(figures: Figures) -> int:
    return int(figures.get("in_scope", figures)["n"])


def answer_table(figures: Figures) -> dict[str, list[str]]:
    """The cells under `ANSWER_TITLES`, by the title of their row. Empty if nothing abstains."""
    if "answered" not in figures:
        return {}
    groups = {title: figures[key] for key, title in _SCOPE_TITLES.items() if key in figures}
    return {
        title: [_count(counts, key) for key in ANSWER_TITLES]
        for title, counts in (groups | {"All rows": figures}).items()
    }


def _count(counts: Figures, key: str) -> str:
    """Such as `12 (40.0%)`. Wrong answers are a share of the answers, and the rest of the rows."""
    whole = counts["answered" if key == "wrong_answers" else "n"]
    return f"{counts[key]:,}" + (f" ({counts[key] / whole:.1%})" if whole and key != "n" else "")
