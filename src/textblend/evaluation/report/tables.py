"""The report's tables: each label's figures, and which labels are mistaken for which."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from textblend.evaluation.metrics import Figures
from textblend.evaluation.report.data import ReportData
from textblend.evaluation.streaming import Array
from textblend.evaluation.tallies import label_figures
from textblend.tasks.rank_metrics import roc_auc

_MAX_LISTED_LABELS = 300
_MAX_MATRIX_LABELS = 14
_MAX_PAIRS = 14


class Confusion(NamedTuple):
    actual: str
    predicted: str
    n: int
    share: float  # of the rows that have the actual label


class ConfusionMatrix(NamedTuple):
    """If some labels do not fit, `counts` has one more row and column for all of those.

    The cell where that row and column meet counts only mistakes, so the matrix holds every one.
    """

    labels: list[str]
    counts: list[list[int]]  # (actual, predicted)
    totals: list[int]  # the rows that have each actual label
    n_others: int  # labels that do not fit


def label_table(data: ReportData, figures: Figures) -> tuple[list[Figures], int]:
    """The figures of the commonest labels, lowest F1 first, and the number of all labels."""
    is_multi, columns = data.model.task.is_multi_label, data.model.columns
    per_label = figures["labels"] if is_multi else _single_label_figures(data)
    names = sorted(per_label, key=lambda name: -per_label[name]["n"])[:_MAX_LISTED_LABELS]
    names.sort(key=lambda name: per_label[name]["f1"] if per_label[name]["n"] else np.inf)
    table = [{"label": name, "unseen": name not in columns, **per_label[name]} for name in names]
    if not is_multi:
        truths, outputs = data.outputs["truths"], data.outputs["outputs"]
        for row in table:
            at = columns.get(row["label"])
            row["roc_auc"] = None if at is None else roc_auc(truths == at, outputs[:, at])
    return table, len(per_label)


def confusions(data: ReportData) -> tuple[list[Confusion], ConfusionMatrix | None]:
    """The confusions, commonest first. For single labels, also a matrix of the most confused."""
    if data.model.task.is_multi_label:
        return _multi_label_confusions(data), None
    actual, predicted = _actual_and_predicted(data)
    pairs, totals = Counter(zip(actual, predicted, strict=True)), Counter(actual)
    wrong = [Confusion(a, b, n, n / totals[a]) for (a, b), n in pairs.most_common() if a != b]
    names = list(dict.fromkeys(name for confusion in wrong for name in confusion[:2]) | totals)
    if len(names) <= _MAX_MATRIX_LABELS:
        names.sort(key=lambda name: (-totals[name], name))
    names, others = names[:_MAX_MATRIX_LABELS], names[_MAX_MATRIX_LABELS:]
    places, size = {name: at for at, name in enumerate(names)}, len(names) + bool(others)
    counts, sums = [[0] * size for _ in range(size)], [0] * size
    for (truth, answer), n in pairs.items():
        sums[places.get(truth, -1)] += n
        if truth in places or truth != answer:
            counts[places.get(truth, -1)][places.get(answer, -1)] += n
    return wrong, ConfusionMatrix(names, counts, sums, len(others))


def _actual_and_predicted(data: ReportData) -> tuple[Array, Array]:
    """As in the metrics, abstaining on an unseen label counts as predicting it."""
    actual = data.rows["actual"]
    return actual, np.where(data.rows["loss"] == 0, actual, data.rows["predicted"])


def _single_label_figures(data: ReportData) -> dict[str, Figures]:
    """Counted from the sample, where unseen labels may have been hidden under one name."""
    actual, predicted = _actual_and_predicted(data)
    counts = [Counter(names) for names in (actual, predicted, actual[actual == predicted])]
    names = sorted(counts[0] | counts[1])
    return {name: label_figures(*(count[name] for count in counts)) for name in names}


def _multi_label_confusions(data: ReportData) -> list[Confusion]:
    """Count the rows that miss one label and are wrongly given another."""
    names, truths = list(data.model.columns), data.outputs["truths"]
    chosen = data.outputs["outputs"] >= np.array(data.model.thresholds)
    masks = truths & ~chosen, chosen & ~truths
    # Only the labels that are most often wrong, since all pairs of labels may not fit in memory.
    tops = [np.argsort(-mask.sum(axis=0), kind="stable")[:_MAX_LISTED_LABELS] for mask in masks]
    missed, extra = (
        sparse.csr_array(mask[:, top], dtype=np.int64)
        for mask, top in zip(masks, tops, strict=True)
    )
    counts, totals = (missed.T @ extra).toarray(), truths.sum(axis=0)
    found = []
    for cell in np.argsort(-counts.ravel(), kind="stable")[:_MAX_PAIRS]:
        row, column = divmod(cell, counts.shape[1])
        if n := int(counts[row, column]):
            truth, answer = tops[0][row], tops[1][column]
            found.append(Confusion(names[truth], names[answer], n, n / totals[truth]))
    return found
