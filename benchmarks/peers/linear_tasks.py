"""Linear models on TF-IDF for several labels and for a score."""

from importlib.metadata import version
from typing import Any

import numpy as np

from benchmarks.cells import Result
from benchmarks.peers.linear import _TOKEN
from benchmarks.peers.tuning import tune
from benchmarks.task_metrics import mean_roc_auc, score_labels, score_numbers, truths
from textblend.data.examples import Examples


def _tfidf(train: Examples, *others: Examples, **settings: Any) -> list[Any]:
    """The features of `train` and then of the others, in the vocabulary of `train`."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectoriser = TfidfVectorizer(sublinear_tf=True, min_df=2, **settings)
    return [vectoriser.fit_transform(train.texts), *(vectoriser.transform(e.texts) for e in others)]


def _record(search: Result) -> Result:
    trials = [{**trial["settings"], "valid": trial["valid_accuracy"]} for trial in search["trials"]]
    return {"version": version("scikit-learn"), "settings": search["settings"], "trials": trials}


def best_threshold(actual: Any, probabilities: Any) -> float:
    """The threshold with the best F1, halfway between the probabilities on either side of it."""
    from sklearn.metrics import precision_recall_curve

    if not actual.any():
        return 0.5
    precision, recall, thresholds = precision_recall_curve(actual, probabilities)
    best = int((precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax())
    return float(thresholds[best] + (thresholds[best - 1] if best else 0)) / 2


def train_logistic(train: Examples, valid: Examples, test: Examples) -> Result:
    """One logistic regression for each label.

    The labels share their settings, as a rare one has too few validation rows to choose its own.
    """
    from scipy.sparse import hstack
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    words = _tfidf(train, valid, test, token_pattern=_TOKEN)
    characters = _tfidf(train, valid, test, analyzer="char_wb", ngram_range=(2, 5))
    both = [hstack(pair, "csr") for pair in zip(words, characters, strict=True)]
    matrices = {"words": words, "characters": characters, "both": both}
    train_truths, valid_truths = truths(train), truths(valid)

    def fit(features: str, **settings: Any) -> list[Any]:
        """The probabilities of the validation rows and of the test rows."""
        one = LogisticRegression(
            solver="liblinear", dual=True, tol=0.01, random_state=0, **settings
        )
        model = OneVsRestClassifier(one).fit(matrices[features][0], train_truths)
        return [model.predict_proba(matrix) for matrix in matrices[features][1:]]

    grid = [
        {"features": features, "C": c, "class_weight": class_weight}
        for features in matrices
        for c in (0.3, 1.0, 3.0, 10.0)
        for class_weight in (None, "balanced")
    ]
    (on_valid, on_test), search = tune(grid, fit, lambda on: mean_roc_auc(valid_truths, on[0]))
    thresholds = list(map(best_threshold, valid_truths.T, on_valid.T))
    scores = score_labels(truths(test), on_test, thresholds)
    return {**scores, "thresholds": thresholds, **_record(search)}


def train_ridge(train: Examples, valid: Examples, test: Examples) -> Result:
    from sklearn.linear_model import Ridge

    on_train, on_valid, on_test = _tfidf(
        train, valid, test, token_pattern=_TOKEN, ngram_range=(1, 2)
    )
    model, search = tune(
        [{"alpha": alpha} for alpha in (0.1, 0.3, 1.0, 3.0, 10.0)],
        lambda **settings: Ridge(**settings).fit(on_train, truths(train)),
        lambda model: score_numbers(truths(valid), model.predict(on_valid))["spearman"],
    )
    return {**score_numbers(truths(test), model.predict(on_test)), **_record(search)}
