"""The weighted mean, and finding its weights."""

import numpy as np
import pytest
from scipy import optimize, special
from tiny_models import LABELS, TASKS, TEXTS, by_label, model_of, network, table

import textblend
from textblend import tasks
from textblend.errors import ConfigError, ModelFileError
from textblend.inference.ensemble import ensemble_model
from textblend.runtime.building import with_training
from textblend.runtime.overlap import TextSketch
from textblend.supervised.ensembles import tune_weights


def three_models(task):
    orders = [["stars"], ["rank"]] if task == "score" else [LABELS[1:] + LABELS[:1], LABELS[::-1]]
    return [table(task), network("bilstm", task, orders[0]), table(task, orders[1], seed=1)]


@pytest.mark.parametrize("task", TASKS)
def test_an_ensemble_is_the_weighted_mean_whatever_the_order_of_labels(task):
    models = three_models(task)
    first, second, third = (by_label(model, TEXTS, LABELS) for model in models)
    ensemble = ensemble_model(models, [2, 5, 3])
    assert ensemble.labels == models[0].labels
    expected = 0.2 * first + 0.5 * second + 0.3 * third
    np.testing.assert_allclose(by_label(ensemble, TEXTS, LABELS), expected, rtol=1e-6)
    if task == "single":
        assert ensemble.predict(TEXTS) == [LABELS[best] for best in expected.argmax(axis=1)]


@pytest.mark.parametrize("task", TASKS)
def test_an_ensemble_in_an_ensemble_gives_its_members(task, tmp_path):
    first, *others = three_models(task)
    ensemble_model([first, ensemble_model(others, [5, 3])], [0.2, 0.8]).save(tmp_path / "nested")
    nested, flat = textblend.load(tmp_path / "nested"), ensemble_model([first, *others], [2, 5, 3])
    members = nested.info()["sizes"]["members"]
    assert [member["weight"] for member in members] == pytest.approx([0.2, 0.5, 0.3])
    np.testing.assert_allclose(nested.outputs(TEXTS), flat.outputs(TEXTS), rtol=1e-6)


def test_thresholds_are_the_weighted_mean_too():
    first = table("multi", thresholds=[0.1, 0.2, 0.3])
    second = table("multi", LABELS[::-1], thresholds=[0.7, 0.6, 0.9])
    assert ensemble_model([first, second], [3, 1]).thresholds == pytest.approx([0.3, 0.3, 0.4])


def test_labels_match_as_text_and_keep_the_first_models_type():
    numbers, strings = table(labels=[10, 2, 1]), table(labels=["1", "10", "2"], seed=1)
    ensemble = ensemble_model([numbers, strings], [0, 1])
    assert ensemble.predict(TEXTS) == list(map(int, strings.predict(TEXTS)))


def test_a_model_of_weight_0_is_left_out():
    models = [model_of("bilstm"), table(), table(seed=1)]
    sketches = [TextSketch(f"text {i} of set {n}" for i in range(200)) for n in range(3)]
    pairs = zip(models, sketches, strict=True)
    seen = [with_training(model, {"sketches": [sketch.stored()]}) for model, sketch in pairs]
    ensemble = ensemble_model(seen, [0, 1e308, 1e308])
    assert "torch" not in ensemble.info()["kernel"]
    assert [round(sketch.share_seen_by(ensemble)) for sketch in sketches] == [0, 1, 1]


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, np.nan], [1, np.inf]])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(ConfigError, match=r"[Ww]eight"):
        ensemble_model([table(), table()], weights)


def test_there_is_a_limit_to_the_members():
    eight = ensemble_model([table()] * 8, [1] * 8)
    with pytest.raises(ModelFileError, match="from 1 to 64 members"):
        ensemble_model([eight] * 9, [1] * 9)


def noisy_members(task, n_members):
    """Members that see the truth through more and more noise; the last of many is no use."""
    rng = np.random.default_rng(0)
    truth = rng.normal(scale=2, size=(300, 1 if task == "score" else 4))
    logits = [truth + rng.normal(scale=1 + i / 2, size=truth.shape) for i in range(n_members)]
    if n_members > 2:
        logits[-1] = -truth
    if task == "single":
        outputs = special.softmax(logits, axis=2)
        targets = rng.multinomial(1, special.softmax(truth, axis=1))
    elif task == "multi":
        outputs, targets = special.expit(logits), rng.binomial(1, special.expit(truth))
    else:
        outputs, targets = np.array(logits), truth
    return [
        array.astype(np.float32) for array in (outputs, targets, rng.exponential(size=300) ** 2)
    ]


@pytest.mark.parametrize("n_members", [2, 6])
@pytest.mark.parametrize("task", TASKS)
def test_tuned_weights_are_those_of_a_general_optimiser(task, n_members):
    outputs, targets, row_weights = noisy_members(task, n_members)

    def loss(weights):
        mean = np.tensordot(weights, outputs, axes=1)
        if task == "score":
            cells = (mean - targets) ** 2
        else:
            mean = mean.clip(1e-9, 1 - 1e-9)
            cells = -targets * np.log(mean) - (task == "multi") * (1 - targets) * np.log(1 - mean)
        return np.average(cells.sum(axis=1), weights=row_weights)

    expected = optimize.minimize(
        loss,
        np.full(n_members, 1 / n_members),
        method="SLSQP",
        bounds=[(0, 1)] * n_members,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    found = tune_weights(list(outputs), targets, row_weights, tasks.TASKS[task])
    assert found == pytest.approx(expected.x, abs=1e-3)
    assert sum(found) == pytest.approx(1)


@pytest.mark.parametrize("task", ["single", "multi"])
def test_sure_mistakes_and_equal_members_can_be_tuned(task):
    targets, ones = np.eye(2, dtype=np.float32), np.ones(2, np.float32)
    assert tune_weights([1 - targets, targets], targets, ones, tasks.TASKS[task]) == [0, 1]
    assert tune_weights([1 - targets] * 2, targets, ones, tasks.TASKS[task]) == [0.5, 0.5]
