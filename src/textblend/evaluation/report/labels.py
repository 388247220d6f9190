"""The table of labels, and which of them are taken for which."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import multilabel_confusion_matrix, roc_auc_score

from textblend.evaluation.report.evidence import Evidence
from textblend.evaluation.report.sampling import Array

MAX_LISTED = 300
_MAX_MATRIX = 14
_MAX_PAIRS = 14

Pairs = Counter[tuple[str, str]]  # rows for each true label and answer


class Confusion(NamedTuple):
    truth: str
    answer: str
    n: int
    share: float  # of the true label's rows


class Matrix(NamedTuple):
    labels: list[str]
    counts: list[list[int]]
    totals: list[int]  # of each true label's rows, whatever the answer
    # If there are more labels, `counts` has a last row and column for them. Those meet in the
    # number of mistakes among them, so that every mistake is in the matrix.
    n_others: int


def truth_mask(evidence: Evidence) -> Array:
    """(n_rows, n_labels), for the sample of outputs."""
    truths = evidence.cells.columns()["truths"]
    if evidence.model.task == "multi":
        return truths
    return np.asarray(truths[:, None] == np.arange(len(evidence.model.labels)))


def label_table(evidence: Evidence, figures: Mapping[str, Any]) -> tuple[list[dict[str, Any]], int]:
    """The commonest labels' figures, weakest first, and how many labels there are to list."""
    is_multi = evidence.model.task == "multi"
    every = figures["labels"] if is_multi else _single_figures(evidence)
    names = sorted(every, key=lambda name: -every[name]["n"])[:MAX_LISTED]
    names.sort(key=lambda name: every[name]["f1"] if every[name]["n"] else 2)
    columns = {str(label): column for column, label in enumerate(evidence.model.labels)}
    table = [{"label": name, "unseen": name not in columns, **every[name]} for name in names]
    if not is_multi:
        cells = evidence.cells.columns()
        for row in table:
            column = columns.get(row["label"], len(columns))
            truths = cells["truths"] == column
            is_defined = truths.any() and not truths.all()
            row["roc_auc"] = (
                roc_auc_score(truths, cells["outputs"][:, column]) if is_defined else None
            )
    return table, len(every)


def _truths_and_answers(evidence: Evidence) -> tuple[Array, Array]:
    """To abstain on a label that the model lacks counts as giving that label."""
    rows = evidence.rows.columns()
    return rows["given"], np.where(rows["loss"] == 0, rows["given"], rows["answer"])


def _single_figures(evidence: Evidence) -> dict[str, dict[str, Any]]:
    columns = _truths_and_answers(evidence)
    names = dict.fromkeys(np.concatenate(columns))
    codes = {name: code for code, name in enumerate(sorted(names))}
    truths, answers = ([codes[name] for name in column] for column in columns)
    # One label more than occur, since scikit-learn warns of a matrix with only one.
    matrices = multilabel_confusion_matrix(truths, answers, labels=range(len(codes) + 1))
    counts = matrices.astype(np.int64).tolist()
    return {
        name: {
            "n": found + missed,
            "precision": found / (found + false) if found + false else None,
            "recall": found / (found + missed) if found + missed else None,
            "f1": 2 * found / (2 * found + false + missed),
        }
        for name, ((_, false), (missed, found)) in zip(codes, counts, strict=False)
    }


def confusions(evidence: Evidence) -> tuple[list[Confusion], Matrix | None]:
    """Commonest first, and for single labels a matrix of all labels or of the most confused."""
    if evidence.model.task == "multi":
        return _swaps(evidence), None
    truths, answers = _truths_and_answers(evidence)
    pairs: Pairs = Counter(zip(truths, answers, strict=True))
    totals = Counter(truths)
    wrong = [Confusion(a, b, n, n / totals[a]) for (a, b), n in pairs.most_common() if a != b]
    shown = dict.fromkeys(name for confusion in wrong for name in confusion[:2]) | totals
    names = list(shown)
    if len(names) <= _MAX_MATRIX:
        names.sort(key=lambda name: (-totals[name], name))
    names, others = names[:_MAX_MATRIX], names[_MAX_MATRIX:]
    places, size = {name: at for at, name in enumerate(names)}, len(names) + bool(others)
    counts, sums = [[0] * size for _ in range(size)], [0] * size
    for (truth, answer), n in pairs.items():
        sums[places.get(truth, -1)] += n
        if truth in places or truth != answer:
            counts[places.get(truth, -1)][places.get(answer, -1)] += n
    return wrong, Matrix(names, counts, sums, len(others))


def _swaps(evidence: Evidence) -> list[Confusion]:
    """Rows that miss one label and are wrongly given another."""
    cells, names = evidence.cells.columns(), list(map(str, evidence.model.labels))
    truths, guesses = cells["truths"], cells["outputs"] >= np.array(evidence.model.thresholds)
    masks = truths & ~guesses, guesses & ~truths
    # Only the labels that are most often wrong, or there could be a pair for every two labels.
    tops = [np.argsort(-mask.sum(axis=0), kind="stable")[:MAX_LISTED] for mask in masks]
    missed, extra = (
        sparse.csr_array(mask[:, top], dtype=np.int64)
        for mask, top in zip(masks, tops, strict=True)
    )
    counts, totals = (missed.T @ extra).toarray(), truths.sum(axis=0)
    swaps = []
    for cell in np.argsort(-counts.ravel(), kind="stable")[:_MAX_PAIRS]:
        row, column = divmod(cell, counts.shape[1])
        if n := int(counts[row, column]):
            truth, answer = tops[0][row], tops[1][column]
            swaps.append(Confusion(names[truth], names[answer], n, n / totals[truth]))
    return swaps
