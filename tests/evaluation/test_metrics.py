import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import accuracy_score, f1_score

from textblend.errors import DataError
from textblend.evaluation.metrics import evaluate


class Lookup:
    """A classifier whose texts are row numbers in a table of probabilities."""

    def __init__(self, labels, probabilities):
        self.labels = labels
        self.probabilities = np.asarray(probabilities, np.float32)

    def predict_proba(self, texts):
        return self.probabilities[[int(text) for text in texts]]


def score(model, truths):
    return evaluate(model, ((str(row), label) for row, label in enumerate(truths)))


@pytest.mark.parametrize("n", [1, 7, 3000])
@pytest.mark.parametrize("present", ["abcde", "ab", "abcxy"])
def test_scores_match_scikit_learn(n, present):
    rng = np.random.default_rng(n)
    model = Lookup(list("edcba"), rng.dirichlet([0.3] * 5, n))
    guesses = np.array(model.labels)[model.probabilities.argmax(axis=1)]
    follows = (rng.random(n) < 0.6) & np.isin(guesses, list(present))
    truths = np.where(follows, guesses, rng.choice(list(present), n))
    confidences = model.probabilities.max(axis=1).astype(float)
    observed, claimed = calibration_curve(guesses == truths, confidences, n_bins=15)
    sizes = np.histogram(confidences, bins=15, range=(0, 1))[0]

    scores = score(model, truths)
    assert scores["n"] == n
    assert scores["accuracy"] == pytest.approx(accuracy_score(truths, guesses))
    assert scores["macro_f1"] == pytest.approx(f1_score(truths, guesses, average="macro"))
    assert scores["ece"] == pytest.approx(np.abs(observed - claimed) @ sizes[sizes > 0] / n)


def test_integer_labels_match_strings_and_unseen_labels_are_wrong():
    scores = score(Lookup([10, 2], [[1, 0], [0, 1], [1, 0], [1, 0]]), ["10", 2, "3", "3"])
    assert (scores["accuracy"], scores["ece"]) == (0.5, 0.5)
    assert scores["unseen_labels"] == {"3": 2}


def test_no_rows_is_an_error():
    with pytest.raises(DataError, match="no labelled rows"):
        score(Lookup(["a"], []), [])
