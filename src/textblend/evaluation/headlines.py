"""How the one figure that models are compared by is shown, for each task."""

from typing import NamedTuple


class Headline(NamedTuple):
    title: str
    spec: str  # for `format`


HEADLINES = {
    "accuracy": Headline("accuracy", ".1%"),
    "roc_auc": Headline("ROC-AUC", ".3f"),
    "spearman": Headline("Spearman", ".3f"),
}
