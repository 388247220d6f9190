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
