"""The metrics: what each is called, what it means and how it is shown.

To add one, describe it in `METRICS` and return it from `figures` of its task's class in tallies.py.
The command, the JSON, `Evaluation` and the report, with a confidence interval, then all have it.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

Figures = dict[str, Any]  # the values of some metrics, by their JSON keys


class Metric(NamedTuple):
    title: str
    spec: str  # for `format`
    meaning: str = ""  # the report's explanation
    bounds: tuple[float, float] = (0, 1)  # a confidence interval is clipped to these

    @property
    def name(self) -> str:
        """The title as it is written inside a sentence."""
        is_proper = self.title.startswith("Spearman")
        return self.title if is_proper else self.title[0].lower() + self.title[1:]

    def show(self, value: float | None) -> str:
        return format_number(value, self.spec)


METRICS = {
    "accuracy": Metric("Accuracy", ".2%", "The share of rows that get the right label."),
    "macro_f1": Metric(
        "Macro F1",
        ".2%",
        "A label's F1 is high only if the model both finds its rows (recall) and is right when it "
        "gives it (precision). This is the mean over labels, so a rare one counts as much as any.",
    ),
    "micro_f1": Metric(
        "Micro F1", ".2%", "F1 over all labels at once, so the common ones count most."
    ),
    "roc_auc": Metric(
        "Mean ROC-AUC", ".4f", "The mean over labels of ROC-AUC, which is explained under Labels."
    ),
    "ece": Metric(
        "Calibration error",
        ".2%",
        "How far the model's confidence is from how often it is right, on average. If it says "
        "90% and is right 85% of the time, that is 5%. Lower is better.",
    ),
    "coverage": Metric(
        "Coverage",
        ".2%",
        "The share of its answers that the model still gives, now that it may abstain.",
    ),
    "precision": Metric(
        "Precision of its answers", ".2%", "The share of the labels that it gives that are right."
    ),
    "strict_accuracy": Metric(
        "Strict accuracy",
        ".2%",
        "Right answers, out of the in-scope rows and the out-of-scope rows that it answers. "
        "Abstaining earns nothing.",
    ),
    "strict_micro_f1": Metric(
        "Strict micro F1",
        ".2%",
        "Micro F1 where labels given to out-of-scope rows are wrong, and abstaining earns nothing.",
    ),
    "out_of_scope_auroc": Metric(
        "Out-of-scope AUROC",
        ".4f",
        "The chance that it is more confident on an in-scope row than on an out-of-scope one: "
        "1 is perfect, and 0.5 is guessing.",
    ),
    "cross_entropy": Metric(
        "Cross-entropy",
        ".4f",
        "How far its probabilities are from those in the data. Lower is better.",
        (0, math.inf),
    ),
    "spearman": Metric(
        "Spearman correlation",
        ".4f",
        "How well it orders the rows: 1 is the true order, and 0 is chance.",
        (-1, 1),
    ),
    "top_overlap": Metric(
        "Top 10% overlap", ".2%", "The share of the true top 10% of rows that is in its top 10%."
    ),
    "rmse": Metric(
        "Root mean squared error",
        ",.5g",
        "The usual size of an error, with large ones counting for more.",
        (0, math.inf),
    ),
    "mae": Metric(
        "Mean absolute error",
        ",.5g",
        "How far its score is from the true one, on average.",
        (0, math.inf),
    ),
}
_EXACT_MATCH = Metric(
    "Exact match", ".2%", "The share of rows that get all their labels and no other."
)
# The first of these that an evaluation has is its main metric. Abstaining cannot raise that one.
_MAIN_METRICS = ("strict_accuracy", "strict_micro_f1", "micro_f1", "accuracy", "spearman")
LABEL_METRICS = {
    "n": Metric("Rows", ","),
    "threshold": Metric("Threshold", ".3f"),
    "precision": Metric("Precision", ".1%"),
    "recall": Metric("Recall", ".1%"),
    "f1": Metric("F1", ".1%"),
    "roc_auc": Metric("ROC-AUC", ".4f"),
}
# bias.py computes these.
BIAS_METRICS = {
    "score": Metric("Jigsaw score", ".4f"),
    "overall_auc": Metric("Overall AUC", ".4f"),
    "subgroup_auc": Metric("Subgroup AUC", ".4f"),
    "bpsn_auc": Metric("BPSN AUC", ".4f"),
    "bnsp_auc": Metric("BNSP AUC", ".4f"),
}
IDENTITY_METRICS = {
    "n": Metric("Rows", ","),
    "n_positive": Metric("Positive", ","),
    "subgroup_auc": Metric("Subgroup", ".4f"),
    "bpsn_auc": Metric("BPSN", ".4f"),
    "bnsp_auc": Metric("BNSP", ".4f"),
}


def metrics_in(figures: Mapping[str, Any]) -> dict[str, Metric]:
    """Those of `METRICS` that an evaluation has. With several labels, accuracy is exact match."""
    known = METRICS | ({"accuracy": _EXACT_MATCH} if "labels" in figures else {})
    return {key: metric for key, metric in known.items() if key in figures}


def main_metric(figures: Mapping[str, Any]) -> str:
    """The key of the metric that gates a release, and that decides between two models."""
    return next(key for key in _MAIN_METRICS if key in figures)


def format_number(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec).removesuffix(".")
