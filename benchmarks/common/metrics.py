"""Multi-label and score metrics, computed the same way for textblend and for its peers."""

from typing import Any

import numpy as np

from benchmarks.common.cache import Result
from textblend.data.examples import Examples, shares
from textblend.tasks.rank_metrics import roc_auc, spearman, top_overlap


def targets(examples: Examples) -> Any:
    """The targets: (n_rows,) scores, or (n_rows, n_labels) booleans ordered as `label_names`."""
    if examples.task == "score":
        return np.array(examples.targets, float)
    rows = map(shares, examples.targets)
    return np.array([[row.get(name, 0) >= 0.5 for name in examples.label_names] for row in rows])


def mean_roc_auc(actual: Any, probabilities: Any) -> float:
    """Average over the labels. One that every row has, or none, has no curve and is left out."""
    areas = map(roc_auc, actual.T, probabilities.T)
    return float(np.mean([area for area in areas if area is not None]))


def score_labels(actual: Any, probabilities: Any, thresholds: Any) -> Result:
    from sklearn.metrics import f1_score

    given = probabilities >= np.asarray(thresholds)
    return {
        "roc_auc": mean_roc_auc(actual, probabilities),
        "macro_f1": float(f1_score(actual, given, average="macro", zero_division=0)),
    }


def score_numbers(actual: Any, predicted: Any) -> Result:
    """Rank metrics. Constant predictions have no correlation, which counts as 0."""
    return {
        "spearman": spearman(actual, predicted) or 0.0,
        "top_overlap": top_overlap(actual, predicted),
    }
