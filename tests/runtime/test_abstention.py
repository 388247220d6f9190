import dataclasses
import pickle

import numpy as np
import pytest
from scipy import optimize, stats
from students import TEXTS, VOCABULARY, random_weights

import textblend
from textblend.errors import ConfigError, ModelFileError
from textblend.runtime import container
from textblend.runtime.abstention import NEVER, abstention_for_precision, explain_unmet_precision
from textblend.runtime.building import build_model, with_calibration
from textblend.supervised.calibration import _cuts

CUTS = [[0.7, 1000, 0], [0.5, 2000, 60], [0.0, 4000, 900]]


def model_of(task="single", **options):
    labels = ["s"] if task == "score" else ["a", "b", "c"]
    weights = random_weights(n_labels=len(labels))
    weights = dataclasses.replace(weights, head=weights.head / 2, head_bias=weights.head_bias / 4)
    return build_model(
        weights, vocabulary=VOCABULARY, labels=labels, task=task, training={}, **options
    )


@pytest.mark.parametrize(("n", "precision"), [(228, 0.98), (1000, 0.9), (20_000, 0.99), (40, 0.5)])
def test_a_cut_passes_just_when_the_clopper_pearson_bound_does(n, precision):
    for n_wrong in range(min(n, 220)):
        bound = stats.beta.ppf(0.01, n - n_wrong, n_wrong + 1)
        assert (abstention_for_precision([[0.5, n, n_wrong]], precision).threshold == 0.5) == (
            bound >= precision
        )


def test_the_promised_precision_holds_in_95_runs_of_100_and_is_not_timid():
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(200):
        confidences = rng.uniform(0.8, 1, 2000).astype(np.float32)
        thresholds.append(
            abstention_for_precision(
                _cuts(confidences, rng.random(2000) < confidences), 0.93
            ).threshold
        )
    # Above t the true precision is (1 + t) / 2, so the best threshold is 0.86.
    assert np.mean(np.array(thresholds) < 0.86) <= 0.05

    # Proof costs coverage. The typical run stops where the expected counts just pass the test,
    # whose risk is 1%: each of the five starts has a fifth of the 5%.
    def margin(threshold):
        n = 2000 * (1 - threshold) / 0.2
        n_wrong = n * (1 - threshold) / 2
        return stats.beta.ppf(0.01, n - n_wrong, n_wrong + 1) - 0.93

    typical = optimize.brentq(margin, 0.86, 0.95)
    # Cuts are 0.2 / 50 apart and the one above is taken. A median's standard error is 1.25 σ / √n.
    error = 3 * 1.25 * np.std(thresholds) / len(thresholds) ** 0.5
    assert typical - error < np.median(thresholds) < typical + 0.2 / 50 + error


@pytest.mark.parametrize("n_sure", [500, 2000])
def test_a_precision_that_only_the_surest_few_answers_reach_is_found(n_sure):
    ranks = np.arange(25_000)
    cuts = _cuts(1 - ranks / 50_000, (ranks < n_sure) | (ranks % 2 == 0))
    assert abstention_for_precision(cuts, 0.98).coverage == pytest.approx(n_sure / 25_000, abs=1e-3)


def test_a_precision_that_cannot_be_shown_says_why_and_what_can():
    few = _cuts(np.linspace(0.5, 1, 40), np.ones(40, bool))
    assert abstention_for_precision(few, 0.98).threshold == NEVER
    message = explain_unmet_precision(few, 0.98)
    assert "too small" in message and "40 answers" in message and "254" in message
    assert "is 0.882. Train with more" in message  # 0.01 ** (1 / 37), rounded down
    assert (
        abstention_for_precision(_cuts(np.linspace(0.5, 1, 254), np.ones(254, bool)), 0.98).coverage
        == 1
    )
    assert "too many confident ones are wrong" in explain_unmet_precision([[0.5, 5000, 500]], 0.98)
    assert "0 answers" in explain_unmet_precision([], 0.5)


def test_an_abstaining_model_keeps_each_row_and_survives_saving(tmp_path):
    plain = with_calibration(model_of(), {"cuts": CUTS})
    model = plain.abstaining(min_precision=0.95)
    assert (model.abstention.threshold, model.abstention.coverage) == (0.5, 0.5)
    sure = plain.predict_proba(TEXTS).max(axis=1) >= 0.5
    expected = [
        label if is_sure else None
        for label, is_sure in zip(plain.predict(TEXTS), sure, strict=True)
    ]
    assert 0 < sure.sum() < len(TEXTS)
    model.save(tmp_path / "m.tblend")
    for same in model, textblend.load(tmp_path / "m.tblend"), pickle.loads(pickle.dumps(model)):
        assert same.predict(TEXTS) == list(map(same.predict, TEXTS)) == expected
        assert same.predict_top(TEXTS, 2) == plain.predict_top(TEXTS, 2)
    assert model.abstaining().predict(TEXTS) == plain.predict(TEXTS) and plain.abstention is None
    assert plain.abstaining(threshold=0.5).predict(TEXTS) == expected


def test_top_k_ranks_labels_and_breaks_ties_as_predict_does():
    model = model_of()
    for text, row in zip(TEXTS, model.predict_proba(TEXTS), strict=True):
        ranked = sorted(zip("abc", row.tolist(), strict=True), key=lambda pair: -pair[1])
        assert (model.predict_top(text, 2), model.predict_top([text], 9)) == (ranked[:2], [ranked])
    assert model.rank(np.array([[0.25, 0.5, 0.25]], np.float32), 2) == [[("b", 0.5), ("a", 0.25)]]
    assert model.predict_top([], 2) == []


def test_precision_raises_a_multi_label_models_thresholds_and_a_plain_one_replaces_them():
    model = with_calibration(model_of("multi", thresholds=[0.1, 0.6, 0.9]), {"cuts": CUTS})
    strict = model.abstaining(min_precision=0.99)
    assert strict.thresholds == [0.7, 0.7, 0.9]
    assert strict.abstaining(min_precision=0.95).thresholds == [0.5, 0.6, 0.9]
    assert strict.abstaining(threshold=0.3).thresholds == [0.3] * 3
    assert strict.rank(np.array([[0.75, 0.2, 0.875]], np.float32), 1) == [[("a", 0.75)]]


def test_a_cut_is_a_quantile_of_the_validation_scores():
    model = with_calibration(model_of("score"), {"quantiles": [0, 10, 50]})
    assert [model.cut(top) for top in (0, 0.25, 1)] == [50, 30, 0]


@pytest.mark.parametrize(
    ("task", "call", "message"),
    [
        ("single", lambda m: m.abstaining(min_precision=0.9), "no record of validation"),
        ("single", lambda m: m.abstaining(min_precision=1), "above 0 and below 1"),
        ("single", lambda m: m.abstaining(threshold=float("nan")), "from 0 to 1"),
        ("single", lambda m: m.abstaining(threshold="0.5"), "from 0 to 1"),
        ("single", lambda m: m.abstaining(threshold=0.5, min_precision=0.5), "not both"),
        ("single", lambda m: m.predict_top("a", 0), "k must be"),
        ("single", lambda m: m.cut(0.1), "gives labels"),
        ("score", lambda m: m.abstaining(threshold=0.5), "no label to withhold"),
        ("score", lambda m: m.predict_top("a", 1), "gives a score"),
    ],
)
def test_mistakes_are_named(task, call, message):
    with pytest.raises(ConfigError, match=message):
        call(model_of(task))


@pytest.mark.parametrize(
    "changes",
    [
        {"calibration": []},
        {"calibration": {"cuts": [[0.5, 0, 0]]}},
        {"calibration": {"cuts": [[0.5, 3, 4]]}},
        {"calibration": {"cuts": [[0.5, 10**12, 10**11]]}},
        {"abstention": {"threshold": "high", "min_precision": None, "coverage": None}},
        {"abstention": {"threshold": 0.5}},
    ],
)
def test_a_damaged_record_is_refused(changes, tmp_path):
    metadata, tensors = container.unpack(model_of().file.to_bytes())
    container.write(tmp_path / "m.tblend", metadata | changes, tensors)
    with pytest.raises(ModelFileError, match="is invalid"):
        textblend.load(tmp_path / "m.tblend")
