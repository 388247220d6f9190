"""Linear peers on n-gram features, for single-label, multi-label and score tasks."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.cache import Result
from benchmarks.common.datasets import Rows, Splits
from benchmarks.common.metrics import mean_roc_auc, score_labels, score_numbers, targets
from benchmarks.peers.tuning import tune
from textblend.data.examples import Examples

# scikit-learn's default pattern would drop punctuation and one-letter words, which carry meaning.
_TOKEN = r"\w+|[^\w\s]"


def train_tfidf_svm(splits: Splits, folder: Path) -> Result:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    vectoriser = TfidfVectorizer(token_pattern=_TOKEN, ngram_range=(1, 2), sublinear_tf=True)
    features = vectoriser.fit_transform(splits.train.texts)
    valid = vectoriser.transform(splits.valid.texts)
    model, record = tune(
        [{"C": c} for c in (0.3, 1.0, 3.0, 10.0)],
        lambda **settings: LinearSVC(random_state=0, **settings).fit(features, splits.train.labels),
        lambda model: splits.valid.accuracy(model.predict(valid)),
    )
    accuracy = splits.test.accuracy(model.predict(vectoriser.transform(splits.test.texts)))
    return {"accuracy": accuracy, "version": version("scikit-learn"), **record}


class _NaiveBayesLogistic:
    """One logistic regression per label, on n-grams scaled by that label's log-count ratios.

    Wang and Manning (2012), with one label against the rest where there are more than two.
    """

    def __init__(self, features: Any, rows: Rows, *, C: float) -> None:
        from sklearn.linear_model import LogisticRegression

        self.labels = np.unique(rows.labels)
        self.weights = np.zeros((features.shape[1], len(self.labels)), np.float32)
        self.biases = np.zeros(len(self.labels))
        # With two labels one model is enough, and the first label keeps a score of 0.
        for column in range(len(self.labels) == 2, len(self.labels)):
            inside = np.asarray(rows.labels) == self.labels[column]
            p, q = 1.0 + inside @ features, 1.0 + ~inside @ features
            ratios = np.log(p / p.sum()) - np.log(q / q.sum())
            scaled = features.copy()
            scaled.data *= ratios[scaled.indices]
            model = LogisticRegression(C=C, solver="liblinear", dual=True, tol=0.01, random_state=0)
            model.fit(scaled, inside)
            self.weights[:, column] = model.coef_[0] * ratios
            self.biases[column] = model.intercept_[0]

    def predict(self, features: Any) -> Any:
        return self.labels[(features @ self.weights + self.biases).argmax(axis=1)]


def train_nb_logistic(splits: Splits, folder: Path) -> Result:
    from sklearn.feature_extraction.text import CountVectorizer

    vectoriser = CountVectorizer(token_pattern=_TOKEN, ngram_range=(1, 3), binary=True, dtype=float)
    features = vectoriser.fit_transform(splits.train.texts)
    valid = vectoriser.transform(splits.valid.texts)
    model, record = tune(
        [{"C": c} for c in (0.1, 1.0, 10.0)],
        lambda **settings: _NaiveBayesLogistic(features, splits.train, **settings),
        lambda model: splits.valid.accuracy(model.predict(valid)),
    )
    accuracy = splits.test.accuracy(model.predict(vectoriser.transform(splits.test.texts)))
    return {"accuracy": accuracy, "version": version("scikit-learn"), **record}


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
    train_targets, valid_targets = targets(train), targets(valid)

    def fit(features: str, **settings: Any) -> list[Any]:
        """The probabilities of the validation rows and of the test rows."""
        one = LogisticRegression(
            solver="liblinear", dual=True, tol=0.01, random_state=0, **settings
        )
        model = OneVsRestClassifier(one).fit(matrices[features][0], train_targets)
        return [model.predict_proba(matrix) for matrix in matrices[features][1:]]

    grid = [
        {"features": features, "C": c, "class_weight": class_weight}
        for features in matrices
        for c in (0.3, 1.0, 3.0, 10.0)
        for class_weight in (None, "balanced")
    ]
    (on_valid, on_test), search = tune(grid, fit, lambda on: mean_roc_auc(valid_targets, on[0]))
    thresholds = list(map(best_threshold, valid_targets.T, on_valid.T))
    scores = score_labels(targets(test), on_test, thresholds)
    return {**scores, "thresholds": thresholds, **_record(search)}


def train_ridge(train: Examples, valid: Examples, test: Examples) -> Result:
    from sklearn.linear_model import Ridge

    on_train, on_valid, on_test = _tfidf(
        train, valid, test, token_pattern=_TOKEN, ngram_range=(1, 2)
    )
    model, search = tune(
        [{"alpha": alpha} for alpha in (0.1, 0.3, 1.0, 3.0, 10.0)],
        lambda **settings: Ridge(**settings).fit(on_train, targets(train)),
        lambda model: score_numbers(targets(valid), model.predict(on_valid))["spearman"],
    )
    return {**score_numbers(targets(test), model.predict(on_test)), **_record(search)}
