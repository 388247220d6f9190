"""Each task's figures, against scikit-learn and SciPy."""

import json
import tracemalloc
from itertools import count, islice

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import rankdata, spearmanr
from sklearn import metrics
from sklearn.calibration import calibration_curve

from textblend.evaluation import streaming
from textblend.evaluation.predictions import ModelInfo
from textblend.evaluation.tallies import new_tally
from textblend.tasks import rank_metrics as ranks


class Lookup:
    """A model that gives the rows of a table of outputs in turn."""

    architecture, abstention = "lookup", None

    def __init__(self, labels, outputs, task="single", thresholds=None):
        self.labels, self.task, self.thresholds = list(labels), task, thresholds
        self.outputs = np.asarray(outputs, np.float32).reshape(-1, len(self.labels))


def measure(model, targets):
    tally, targets = new_tally(ModelInfo.of(model)), iter(targets)
    while batch := list(islice(targets, 250)):
        tally.add(model.outputs[(tally.n + np.arange(len(batch))) % len(model.outputs)], batch)
    return json.loads(json.dumps(tally.figures(), allow_nan=False))


def measure_multi(probabilities, truths, threshold=0.5):
    n_labels = truths.shape[1]
    model = Lookup(range(n_labels), probabilities, "multi", [threshold] * n_labels)
    return measure(model, (tuple(row.nonzero()[0].tolist()) for row in truths))


def measure_scores(predictions, truths):
    return measure(Lookup(["rating"], predictions, "score"), map(float, truths))


def calibration_error(outcomes, probabilities):
    probabilities = probabilities.astype(float)
    observed, claimed = calibration_curve(outcomes, probabilities, n_bins=15)
    sizes = np.histogram(probabilities, bins=15, range=(0, 1))[0]
    return np.abs(observed - claimed) @ sizes[sizes > 0] / len(outcomes)


@pytest.mark.parametrize("n", [1, 7, 5000])
@pytest.mark.parametrize("present", ["abcde", "ab", "abcxy"])
def test_single_label_figures(n, present):
    rng = np.random.default_rng(n)
    model = Lookup("edcba", rng.dirichlet([0.3] * 5, n))
    guesses = np.array(model.labels)[model.outputs.argmax(axis=1)]
    follows = (rng.random(n) < 0.6) & np.isin(guesses, list(present))
    truths = np.where(follows, guesses, rng.choice(list(present), n))

    found = measure(model, truths.tolist())
    assert list(found) == ["n", "accuracy", "macro_f1", "ece", "unseen_rows", "unseen_labels"]
    assert found["n"] == n
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truths, guesses))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(truths, guesses, average="macro"))
    expected = calibration_error(guesses == truths, model.outputs.max(axis=1))
    assert found["ece"] == pytest.approx(expected)


def test_integer_labels_match_strings_and_unseen_labels_are_wrong():
    found = measure(Lookup([10, 2], [[1, 0], [0, 1], [1, 0], [1, 0]]), ["10", 2, "3", 3])
    assert (found["accuracy"], found["ece"]) == (0.5, 0.5)
    assert (found["unseen_labels"], found["unseen_rows"]) == ({"3": 2}, 2)


def test_soft_targets_add_cross_entropy():
    rng = np.random.default_rng(0)
    model, shares = Lookup("abc", rng.dirichlet([1] * 3, 300)), rng.dirichlet([1] * 3, 300)
    shares[::3] = [0, 1, 0]
    found = measure(
        model, ["b" if row[1] == 1 else dict(zip("abc", row, strict=True)) for row in shares]
    )
    hard = measure(model, ["abc"[best] for best in shares.argmax(axis=1)])
    loss = metrics.log_loss(
        [0, 1, 2] * 300, model.outputs.repeat(3, axis=0), sample_weight=shares.ravel()
    )
    assert found == hard | {"cross_entropy": pytest.approx(loss)}


def test_a_tie_goes_to_the_models_first_label_and_a_zero_costs_a_finite_loss():
    targets = [{"b": 0.5, "a": 0.5}, {"new": 0.5, "a": 0.5}, {"a": 0.25, "new": 0.75}]
    found = measure(Lookup("ab", [[1, 0]]), targets)
    assert (found["accuracy"], found["unseen_labels"]) == (2 / 3, {"new": 1})
    assert found["cross_entropy"] == pytest.approx(1.75 / 3 * 23 * np.log(2))


def test_unseen_labels_are_listed_up_to_a_limit_and_all_counted(monkeypatch):
    monkeypatch.setattr("textblend.evaluation.tallies.MAX_LABELS", 3)
    found = measure(Lookup("ab", [[1, 0]]), ["x" * 9999, *map(str, range(50)), "1", "a"])
    assert found["unseen_labels"] == {"1": 2, "x" * 200: 1, "0": 1}
    assert (found["unseen_rows"], found["accuracy"]) == (52, 1 / 53)


@pytest.mark.parametrize("n", [40, 5000])
def test_multi_label_figures(n):
    rng = np.random.default_rng(n)
    truths = rng.random((n, 5)) < [0.5, 0.3, 0.2, 0, 0.2]  # the model lacks the last label
    outputs = expit(rng.normal(2 * truths - 1).round(1)[:, :4] + 0.01)  # with many ties
    model = Lookup("abcd", outputs, "multi", [0.5, 0.3, 0.7, 0.6])
    guesses = np.pad(model.outputs >= model.thresholds, ((0, 0), (0, 1)))

    found = measure(model, [tuple(np.array(list("abcde"))[row].tolist()) for row in truths])
    areas = metrics.roc_auc_score(truths[:, :3], model.outputs[:, :3], average=None)
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        truths, guesses, zero_division=np.nan
    )
    per_label = found.pop("labels")
    assert found.pop("unseen_labels") == {"e": support[4]}
    assert found == pytest.approx(
        {
            "n": n,
            "accuracy": metrics.accuracy_score(truths, guesses),
            "macro_f1": metrics.f1_score(truths, guesses, average="macro"),
            "micro_f1": metrics.f1_score(truths, guesses, average="micro"),
            "roc_auc": areas.mean(),
            "ece": np.mean(list(map(calibration_error, truths.T, model.outputs.T))),
            "approximate": False,
            "unseen_rows": support[4],
        }
    )
    for column, label in enumerate("abc"):
        expected = [support, model.thresholds, precision, recall, f1, areas]
        assert list(per_label[label].values()) == pytest.approx([x[column] for x in expected])
    assert (per_label["d"]["recall"], per_label["d"]["roc_auc"]) == (None, None)


def test_a_share_of_a_half_is_true_and_so_is_a_probability_at_its_threshold():
    model = Lookup("ab", [[0.25, 0.2]], "multi", [0.25, 0.25])
    found = measure(model, [{"a": 0.5, "b": 0.49, "new": 0.1}])
    assert (found["accuracy"], found["unseen_rows"]) == (1, 0)


def test_multi_label_figures_without_any_label_are_null():
    found = measure_multi([[0.1, 0.2]], np.zeros((3, 2), bool))
    assert found["accuracy"] == 1
    assert found["macro_f1"] is found["micro_f1"] is found["roc_auc"] is None


@pytest.mark.parametrize(("n_bins", "tolerance"), [(2**16, 1e-4), (209, 5e-3)])
def test_binned_roc_auc_is_close_in_any_row_order(monkeypatch, n_bins, tolerance):
    monkeypatch.setattr(streaming, "EXACT_ROWS", 5000)
    monkeypatch.setattr(streaming, "_MAX_BINS", n_bins)
    rng = np.random.default_rng(0)
    truths = rng.random((10_000, 5)) < [0.5, 0.01, 0.01, 0.5, 0]
    logits = rng.normal(truths) * [1, 2, 5, 80, 1] + [0, -12, -50, -40, 0]
    probabilities = expit(logits).astype(np.float32)  # many of the fourth are 0 or 1
    expected = metrics.roc_auc_score(truths[:, :4], probabilities[:, :4], average=None)

    def areas(order):
        found = measure_multi(probabilities[order], truths[order])
        assert found["approximate"]
        return [label["roc_auc"] for label in found["labels"].values()]

    assert areas(slice(None)) == areas(logits[:, 0].argsort())
    assert areas(slice(None)) == pytest.approx([*expected, None], abs=tolerance)


@pytest.mark.parametrize("n", [2, 95, 5000])
def test_score_figures(n):
    rng = np.random.default_rng(n)
    truths = rng.normal(size=n)
    predictions = rng.normal(truths).astype(np.float32)
    size = int(np.ceil(n / 10))
    shared = set(truths.argsort()[-size:]) & set(predictions.argsort()[-size:])
    assert measure_scores(predictions, truths) == pytest.approx(
        {
            "n": n,
            "spearman": spearmanr(truths, predictions).statistic,
            "top_overlap": len(shared) / size,
            "rmse": metrics.root_mean_squared_error(truths, predictions),
            "mae": metrics.mean_absolute_error(truths, predictions),
            "approximate": False,
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_tied_ratings_score_the_same_in_any_order(seed):
    rng = np.random.default_rng(seed)
    truths = rng.integers(1, 11, 500)
    predictions = rng.normal(truths, 2).round()
    found = measure_scores(predictions, truths)
    assert found["spearman"] == pytest.approx(spearmanr(truths, predictions).statistic)
    for order in (truths.argsort(), rng.permutation(500)):
        assert measure_scores(predictions[order], truths[order]) == pytest.approx(found)
    for perfect in (truths, truths + rng.random(500) / 2):
        assert measure_scores(perfect, truths)["top_overlap"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("predictions", "truths", "overlap"),
    [
        ([0, 0, 9, 8], [10, 10, 10, 10], 1),  # any two of the four tens will do
        ([0, 9, 8, 0], [10, 9, 9, 9], 0.5),  # but a nine cannot stand in for a ten
        ([9, 9, 9, 9], [10, 9, 1, 1], 0.5),  # a tie in the predictions is a lottery
        ([0, 0, 0, 0], [10, 9, 8, 7], 0.1),
    ],
)
def test_ties_at_the_cut(predictions, truths, overlap):
    found = measure_scores(predictions + [0] * 16, truths + [0] * 16)
    assert found["top_overlap"] == pytest.approx(overlap)


def test_undefined_score_figures_are_null():
    for truths in ([3], [3, 3]):
        found = measure_scores([1, 2], truths)
        assert found["spearman"] is found["top_overlap"] is None
    assert measure_scores([1, 1], [1, 2])["spearman"] is None
    assert measure_scores([0], [1e200, -1e200])["rmse"] == pytest.approx(1e200)
    assert measure_scores([0], [1.7e308, -1.7e308])["mae"] is None


def test_a_sample_stands_for_a_file_sorted_by_score(monkeypatch):
    rng = np.random.default_rng(0)
    truths = np.sort(rng.normal(size=50_000))
    predictions = rng.normal(truths)
    exact = measure_scores(predictions, truths)
    monkeypatch.setattr("textblend.evaluation.tallies.SAMPLE_ROWS", 10_000)
    assert measure_scores(predictions, truths) == exact | {
        "spearman": pytest.approx(exact["spearman"], abs=0.02),
        "top_overlap": pytest.approx(exact["top_overlap"], abs=0.04),
        "approximate": True,
    }


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (Lookup("ab", [[1, 0]]), str),
        (Lookup("ab", [[1, 0]], "multi", [0.5, 0.5]), lambda row: ("a", str(row))),
        (Lookup("a", [1, 2], "score"), float),
    ],
    ids=["single", "multi", "score"],
)
def test_memory_is_flat(monkeypatch, model, target):
    monkeypatch.setattr("textblend.evaluation.tallies.MAX_LABELS", 100)
    monkeypatch.setattr(streaming, "EXACT_ROWS", 1000)
    monkeypatch.setattr("textblend.evaluation.tallies.SAMPLE_ROWS", 1000)

    def peak(n):
        tracemalloc.start()
        measure(model, islice(map(target, count(10_000)), n))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(20_000) - peak(2000) < 50_000


@pytest.mark.parametrize("seed", range(3))
def test_rank_metrics_take_weights(seed):
    rng = np.random.default_rng(seed)
    truths, weights = rng.integers(5, size=200).astype(float), rng.integers(4, size=200)
    values = rng.normal(truths).round(1)
    expected = metrics.roc_auc_score(truths > 2, values, sample_weight=weights)
    assert ranks.roc_auc(truths > 2, values, weights) == pytest.approx(expected)
    repeated = [rankdata(column).repeat(weights) for column in (truths, values)]
    assert ranks.spearman(truths, values, weights) == pytest.approx(np.corrcoef(repeated)[0, 1])


def test_rank_metrics_are_undefined_where_the_weights_leave_one_value():
    values, weights = np.array([1.0, 1, 2]), np.array([1.0, 1, 0])
    assert ranks.roc_auc(values > 1, values, weights) is None
    assert ranks.spearman(values, values, weights) is None
