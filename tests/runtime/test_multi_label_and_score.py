"""What multi-label and score models give, and what all tasks share."""

import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from students import CORPUS, TEXTS, make_model, random_weights

import textblend
from textblend.errors import ConfigError, DataError
from textblend.limits import MAX_LABELS
from textblend.runtime.kernels import available_kernels


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("labels", [["zebra", "apple", "mango"], [10, 2, 1]])
def test_labels_that_reach_their_thresholds_come_most_probable_first(kernel, labels, tmp_path):
    thresholds = np.median(make_model(task="multi").predict_proba(TEXTS), axis=0)
    make_model(labels=labels, task="multi", thresholds=thresholds).save(tmp_path / "model")
    model = textblend.load(tmp_path / "model", kernel=kernel)
    assert model.thresholds == thresholds.tolist()
    expected = [
        [labels[column] for column in np.argsort(-row) if row[column] >= thresholds[column]]
        for row in model.predict_proba(TEXTS)
    ]
    assert len({len(found) for found in expected}) > 2
    assert model.predict(TEXTS) == [model.predict(text) for text in TEXTS] == expected


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [(None, ["a", "b", "c"]), ([0.6, 0, 0.5], ["b", "c"]), ([1] * 3, [])],
)
def test_ties_keep_the_labels_order_and_an_empty_result_keeps_its_row(thresholds, expected):
    weights = random_weights()
    weights = replace(weights, head=weights.head * 0, head_bias=weights.head_bias * 0)
    model = make_model(weights, list("abc"), task="multi", thresholds=thresholds)
    assert model.predict(["ok", ""]) == [model.predict("ok"), expected]


def test_a_score_is_a_float_and_has_no_probabilities():
    model = make_model(labels=["rating"], task="score")
    assert (model.labels, model.thresholds) == (["rating"], None)
    assert {type(score) for score in [model.predict("ok"), *model.predict(TEXTS)]} == {float}
    for texts in ("ok", ["ok"], []):
        with pytest.raises(ConfigError, match="Use predict"):
            model.predict_proba(texts)


@pytest.mark.parametrize("task", ["single", "multi", "score"])
def test_every_task_pickles_threads_and_describes_itself(task):
    model = make_model(task=task)
    copy, expected = pickle.loads(pickle.dumps(model)), model.predict(CORPUS)
    assert copy.predict(iter(CORPUS * 500), threads=2) == expected * 500
    assert copy.predict([]) == []
    with pytest.raises(DataError, match="position 1 is None"):
        copy.predict(["ok", None])
    facts = json.loads(json.dumps(copy.info()))
    assert (facts["task"], facts["thresholds"]) == (task, [0.5] * 3 if task == "multi" else None)


@pytest.mark.parametrize("task", ["single", "multi"])
def test_the_most_labels_do_not_make_a_batch_large(task):
    weights = random_weights(widths=(1,), n_filters=1, orders=(), n_labels=MAX_LABELS)
    model = make_model(weights, task=task, thresholds=[1] * MAX_LABELS if task == "multi" else None)
    texts = CORPUS * 30  # 22 MB of probabilities
    tracemalloc.start()
    assert model.predict(texts) == model.predict(CORPUS) * 30
    assert tracemalloc.get_traced_memory()[1] < 12e6
    probabilities = model.predict_proba(texts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * probabilities.nbytes + 9e6
    assert probabilities.flags.writeable
    np.testing.assert_array_equal(probabilities[-9:], model.predict_proba(CORPUS))
