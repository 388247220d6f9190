"""How figures are named and written, on the page and on a terminal."""

from collections.abc import Mapping
from typing import Any

# A figure's key, and its name and format.
_FIGURES = {
    "n": ("Rows", ","),
    "accuracy": ("Accuracy", ".2%"),
    "macro_f1": ("Macro F1", ".2%"),
    "micro_f1": ("Micro F1", ".2%"),
    "roc_auc": ("Mean ROC-AUC", ".4f"),
    "ece": ("Calibration error", ".2%"),
    "coverage": ("Coverage", ".2%"),
    "precision": ("Precision of its answers", ".2%"),
    "cross_entropy": ("Cross-entropy", ".4f"),
    "spearman": ("Spearman correlation", ".4f"),
    "top_overlap": ("Top 10% overlap", ".2%"),
    "rmse": ("Root mean squared error", ",.5g"),
    "mae": ("Mean absolute error", ",.5g"),
}
# What each means, by the name that it is shown under.
MEANINGS = {
    "Accuracy": "The share of rows that get the right label.",
    "Exact match": "The share of rows that get all their labels and no other.",
    "Macro F1": (
        "A label's F1 is high only if the model both finds its rows (recall) and is right when it "
        "gives it (precision). This is the mean over labels, so a rare one counts as much as any."
    ),
    "Micro F1": "F1 over all labels at once, so the common ones count most.",
    "Mean ROC-AUC": "The mean over labels of ROC-AUC, which is explained under Labels.",
    "Calibration error": (
        "How far the model's confidence is from how often it is right, on average. If it says "
        "90% and is right 85% of the time, that is 5%. Lower is better."
    ),
    "Coverage": "The share of its answers that the model still gives, now that it may abstain.",
    "Precision of its answers": "The share of the labels that it gives that are right.",
    "Cross-entropy": "How far its probabilities are from those in the data. Lower is better.",
    "Spearman correlation": "How well it orders the rows: 1 is the true order, and 0 is chance.",
    "Top 10% overlap": "The share of the truly best tenth of the rows that its best tenth holds.",
    "Root mean squared error": "The usual size of an error, with large ones counting for more.",
    "Mean absolute error": "How far its score is from the true one, on average.",
}
LABEL_FIGURES = {
    "n": ("Rows", ","),
    "threshold": ("Threshold", ".3f"),
    "precision": ("Precision", ".1%"),
    "recall": ("Recall", ".1%"),
    "f1": ("F1", ".1%"),
    "roc_auc": ("ROC-AUC", ".4f"),
}
BIAS_FIGURES = {
    "score": ("Jigsaw score", ".4f"),
    "overall_auc": ("Overall AUC", ".4f"),
    "subgroup_auc": ("Subgroup AUC", ".4f"),
    "bpsn_auc": ("BPSN AUC", ".4f"),
    "bnsp_auc": ("BNSP AUC", ".4f"),
}
IDENTITY_FIGURES = {
    "n": ("Rows", ","),
    "n_positive": ("Positive", ","),
    "subgroup_auc": ("Subgroup", ".4f"),
    "bpsn_auc": ("BPSN", ".4f"),
    "bnsp_auc": ("BNSP", ".4f"),
}


def headlines(figures: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """The name and format of each of `evaluate`'s figures that is a single number."""
    known = _FIGURES | ({"accuracy": ("Exact match", ".2%")} if "labels" in figures else {})
    return {key: shown for key, shown in known.items() if key in figures}


def number(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec).removesuffix(".")
