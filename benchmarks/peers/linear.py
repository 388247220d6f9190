"""Linear models over word n-grams."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cells import Result
from benchmarks.peers.tuning import tune
from benchmarks.sets import Rows, Splits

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
        # Of two labels the first keeps the score 0, since its model would mirror the second's.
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
