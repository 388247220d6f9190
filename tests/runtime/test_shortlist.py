"""`predict` scores only a shortlist of labels in C, and must give what every probability would."""

from dataclasses import replace

import numpy as np
import pytest
from students import TEXTS, VOCABULARY, make_model, random_weights
from test_kernels import NATIVE, awkward_texts

from textblend.runtime.model_file import ModelFile
from textblend.runtime.table_model import TableModel

SHAPES = [
    {"n_labels": 6, "orders": ()},
    {"n_labels": 19},  # its head reads the n-gram term, so it has no screen
    {"n_labels": 17, "orders": (), "widths": (2,)},
    {"n_labels": 79, "widths": (1, 3), "token_table": True, "is_diagonal": True, "ngram_dim": 80},
    {"n_labels": 130, "widths": (1, 3), "token_table": True, "entries": (9, 8)},
]
SHAPES = [{"orders": (2,)} | shape for shape in SHAPES]
MANY_TEXTS = TEXTS + awkward_texts(20)


def on_kernel(kernel, model):
    return TableModel(model.file, kernel=kernel)


def predicted(model, texts=MANY_TEXTS):
    expected = model.decide(model.predict_proba(texts))
    assert model.predict(texts) == expected
    assert [model.predict(text) for text in texts] == expected
    return expected


@pytest.mark.parametrize("kernel", NATIVE)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_best_of_labels_that_are_nearly_alike(kernel, shape):
    weights = random_weights(**shape)
    n_pooled = 2 * sum(map(len, weights.filters))
    for difference in (1, 1e-2, 1e-5, 1e-7):
        head = weights.head * np.float32(difference)
        head[:, :n_pooled] += weights.head[0, :n_pooled]
        alike = replace(
            weights, head=head, head_bias=weights.head_bias * np.float32(difference / 9)
        )
        assert len(set(predicted(on_kernel(kernel, make_model(alike))))) > 1


@pytest.mark.parametrize("kernel", NATIVE)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_labels_that_just_reach_or_just_miss_their_thresholds(kernel, shape):
    weights = random_weights(**shape)
    model = on_kernel(kernel, make_model(weights, task="multi"))
    for text in TEXTS[3:6]:
        thresholds = model.predict_proba(text).astype(float)
        thresholds[::2] = np.nextafter(thresholds[::2], 1)
        exact = model.with_file(model.file.changed(thresholds=thresholds.tolist()))
        assert sorted(predicted(exact, [text, *TEXTS])[0]) == sorted(model.labels[1::2])


@pytest.mark.parametrize("kernel", NATIVE)
@pytest.mark.parametrize("steps", [0.49, 0.51, 30.49, 31])
def test_the_screen_allows_for_weights_that_all_round_the_same_way(kernel, steps):
    """Every feature is the same, so the errors add up. At 31 the products are at their largest."""
    weights = random_weights(widths=(1,), orders=(), n_labels=16)
    head = np.full_like(weights.head, steps / 1e3) * np.float32([[1], [-1]] * 8)
    head[:, 0] = 31 / 1e3
    flat = {"filters": [weights.filters[0] * 0], "biases": [np.ones(64, np.float32)]}
    weights = replace(weights, head=head, **flat)
    model = on_kernel(kernel, make_model(weights, task="multi"))
    thresholds = model.predict_proba("ok").tolist()
    exact = model.with_file(model.file.changed(thresholds=thresholds))
    assert len(predicted(exact, ["ok"])[0]) == 16


@pytest.mark.parametrize("kernel", NATIVE)
def test_thresholds_at_the_ends_of_the_range(kernel):
    """A probability can round to 0 or to 1, and labels that tie keep their own order."""
    weights = random_weights(orders=(), n_labels=20)
    weights = replace(weights, head_bias=np.float32([-200, -60, 0, 40] * 5))
    model = on_kernel(kernel, make_model(weights, task="multi"))
    for threshold, n_given in [(0, 20), (1e-40, 15), (1e-20, 10), (1, 5)]:
        [given] = predicted(model.abstaining(threshold=threshold), ["refund"])
        assert (len(given), given[:5]) == (n_given, model.labels[3::4])


@pytest.mark.parametrize("kernel", NATIVE)
def test_one_label_is_withheld_just_below_the_threshold(kernel):
    model = on_kernel(kernel, make_model(random_weights(**SHAPES[3])))
    top = float(model.predict_proba("refund").max())
    assert None in predicted(model.abstaining(threshold=top))
    assert predicted(model.abstaining(threshold=top), ["refund"]) == [model.predict("refund")]
    assert predicted(model.abstaining(threshold=np.nextafter(top, 1)), ["refund"]) == [None]


@pytest.mark.parametrize("kernel", NATIVE)
def test_a_tie_that_the_scope_term_makes_goes_to_the_first_label(kernel):
    weights = random_weights(orders=(), n_labels=2)
    weights = replace(weights, head=weights.head * 0, head_bias=np.float32([0, 3e-6]))
    plain = on_kernel(kernel, make_model(weights))
    metadata = plain.file.metadata | {"format_version": 2}
    scope = np.float32([0] * len(VOCABULARY) + [0, -9])
    doubting = TableModel(ModelFile(metadata, plain.file.tensors | {"scope": scope}), kernel=kernel)
    assert set(predicted(plain)) == {"label 1"} and set(predicted(doubting)) == {"label 0"}


@pytest.mark.parametrize("kernel", NATIVE)
@pytest.mark.parametrize("task", ["single", "multi"])
@pytest.mark.parametrize("size", [0, 1e-30, 1e8])
def test_weights_of_any_size(kernel, task, size):
    weights = random_weights(orders=(), n_labels=16)
    weights = replace(weights, head=weights.head * np.float32(size))
    assert any(predicted(on_kernel(kernel, make_model(weights, task=task)), TEXTS))
