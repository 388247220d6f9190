"""NumPy against the float network, and each C kernel against NumPy.

test_sanitisers.py runs this file again on an instrumented build.
"""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from students import (
    FRAGMENTS,
    SKIPPING,
    TEXTS,
    VOCABULARY,
    cluttered_texts,
    float_logits,
    float_probabilities,
    make_model,
    outputs,
    random_weights,
)

import textblend
from textblend.runtime.building import dequantise
from textblend.runtime.kernels import available_kernels, encode_texts
from textblend.runtime.model_file import ModelFile
from textblend.runtime.student import Student
from textblend.runtime.table_model import TableModel
from textblend.text.tokeniser import Tokeniser

NATIVE = available_kernels()[1:]
SHAPES = [
    {},
    {"widths": (1, 3), "n_filters": 64},  # the default student, which has its own code
    {"widths": (1,), "n_filters": 5, "orders": ()},
    {"widths": (1,), "n_filters": 64, "ngram_dim": 16, "bits": 1},
    {"widths": (3, 4, 5), "n_filters": 100, "orders": (2, 3), "ngram_dim": 8},
    {"widths": (8, 2, 6), "n_filters": 129, "orders": (3,), "ngram_dim": 1},
    {"widths": (7,), "n_filters": 16, "n_labels": 2000, "orders": (1,), "ngram_dim": 2},
]
TOKEN_TABLE_SHAPES = [
    {"widths": (2,), "n_filters": 9, "token_table": True, "ngram_dim": dim, "orders": orders}
    for dim, hashed in [
        *((dim, (2, 3)) for dim in (1, 4, 16, 48, 256)),
        *[(32, (2,)), (160, (3,)), (240, (2, 3))],
    ]
    for orders in ((), hashed)
]
BY_LABEL_SHAPES = [  # their n-gram terms do not go through the head
    {"token_table": True, "orders": (2, 3), "n_filters": 9} | shape
    for shape in [
        {"is_diagonal": True, "ngram_dim": 80, "n_labels": 79},
        {"entries": (33, 8), "n_labels": 735, "damps_repeats": True},
    ]
]


def awkward_texts(n):
    rng = random.Random(0)
    ascii_only = [fragment for fragment in FRAGMENTS if fragment.isascii()]
    sources = [ascii_only, [*FRAGMENTS, "\ud800"]]
    return ["".join(rng.choices(sources[i % 2], k=rng.randrange(150))) for i in range(n)]


def reload(model, kernel, tmp_path):
    model.save(tmp_path / "model.tblend")
    return textblend.load(tmp_path / "model.tblend", kernel=kernel)


def constant_model(logits, task, kernel):
    weights = random_weights(widths=(1,), n_filters=1, orders=(), n_labels=len(logits))
    weights = replace(weights, head=weights.head * 0, head_bias=logits)
    return TableModel(make_model(weights, task=task).file, kernel=kernel)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_numpy_is_close_to_the_float_network(shape, tmp_path):
    weights = random_weights(**shape)
    found = reload(make_model(weights), "numpy", tmp_path).predict_proba(TEXTS)
    expected = np.array([float_probabilities(weights, text) for text in TEXTS])
    np.testing.assert_allclose(np.log(found), np.log(expected), atol=0.1)


@pytest.mark.parametrize("shape", TOKEN_TABLE_SHAPES[::3], ids=str)
def test_numpy_sums_a_token_table_as_the_float_network_does(shape, tmp_path):
    """With no filters and with weights already rounded, only float32's error is left."""
    weights = random_weights(n_labels=1, **shape)
    weights.head[:, : -shape["ngram_dim"]] = 0
    model = reload(make_model(weights, task="score"), "numpy", tmp_path)
    expected = [float_logits(dequantise(model)[0], text) for text in TEXTS]
    np.testing.assert_allclose(outputs(model, TEXTS), expected, 1e-5, 1e-5)


def test_both_tables_are_rounded_with_one_scale_for_each_column():
    weights = random_weights(token_table=True, ngram_dim=32, orders=(2,))
    weights.token_table[:, :8] *= 10
    weights.ngram_table[:, 8:16] *= 10
    found, _ = dequantise(make_model(weights))
    before, after = (np.vstack([w.token_table, w.ngram_table]) for w in (weights, found))
    assert after.dtype == np.float32
    assert (np.abs(after - before) <= 0.501 * np.abs(before).max(axis=0) / 127).all()


def test_numpy_gives_a_sigmoid_for_each_label_and_a_score_as_it_is(tmp_path):
    weights = random_weights(n_labels=1)
    logits = np.array([float_logits(weights, text) for text in TEXTS])
    for task, expected in (("multi", 1 / (1 + np.exp(-logits))), ("score", logits)):
        found = outputs(reload(make_model(weights, task=task), "numpy", tmp_path), TEXTS)
        np.testing.assert_allclose(found, expected, atol=0.02 if task == "multi" else 0.08)


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        *(("single", shape) for shape in SHAPES + TOKEN_TABLE_SHAPES + BY_LABEL_SHAPES),
        ("multi", TOKEN_TABLE_SHAPES[-1] | {"n_labels": 301}),
        *(("multi", shape) for shape in ({}, {"n_labels": 1}, SHAPES[-1])),
        *(("score", shape | {"n_labels": 1}) for shape in SHAPES[:2]),
    ],
    ids=str,
)
def test_every_kernel_matches_numpy(task, shape, tmp_path):
    built, texts = make_model(random_weights(**shape), task=task), TEXTS + awkward_texts(20)
    expected = outputs(reload(built, "numpy", tmp_path), texts)
    for kernel in NATIVE:
        model = reload(built, kernel, tmp_path)
        assert model.info()["kernel"] == kernel
        found = outputs(model, texts)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5 if task == "score" else 1e-7)
        np.testing.assert_array_equal(np.vstack([outputs(model, text) for text in texts]), found)
        assert [model.predict(text) for text in texts] == model.predict(texts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", available_kernels())
def test_a_sigmoid_is_right_at_any_logit(kernel):
    logits = np.array([-1e9, -80, -20, 0, 20, 1e9], np.float32)
    found = constant_model(logits, "multi", kernel).predict_proba("ok")
    np.testing.assert_allclose(found, [0, np.exp(-80), np.exp(-20), 0.5, 1, 1], rtol=1e-6)


@pytest.mark.parametrize("kernel", NATIVE)
@pytest.mark.parametrize("task", ["single", "multi"])
def test_many_labels_get_probabilities_to_float32_rounding(kernel, task):
    """The C core has its own exponential for them. It gives 0 for less than about 1e-38."""
    logits = np.float32([*np.linspace(-110, 0 if task == "single" else 30, 3001), -1e9, -0.0])
    found = constant_model(logits, task, kernel).predict_proba("ok")
    odds = np.exp(logits.astype(float))
    expected = odds / (odds.sum() if task == "single" else 1 + odds)
    np.testing.assert_allclose(found, expected, rtol=3 * np.finfo(np.float32).eps, atol=2e-38)


@pytest.mark.parametrize("kernel", NATIVE)
@pytest.mark.parametrize("n_labels", [2, 15, 16, 300])
def test_the_best_label_is_the_first_with_the_largest_probability(kernel, n_labels):
    """Logits that differ can round to the same probability, and then the first label wins."""
    rng = np.random.default_rng(0)
    for centre, step in [(0, 0), (0, 1e-9), (0, 4e-7), (-3, 3e-7), (-50, 4e-6), (-2, 1), (1e8, 8)]:
        logits = np.float32(centre + step * rng.permutation(n_labels))
        model = constant_model(logits, "single", kernel)
        expected = model.labels[model.predict_proba("ok").argmax()]
        assert [model.predict("ok"), *model.predict(["ok"])] == [expected] * 2


@pytest.mark.parametrize("shape", SHAPES[:5] + TOKEN_TABLE_SHAPES[6:8], ids=str)
def test_dequantised_weights_are_the_models_network(shape):
    model = make_model(random_weights(**shape))
    weights, vocabulary = dequantise(model)
    assert vocabulary == VOCABULARY
    arrays = [weights.embeddings, *weights.filters, *weights.biases, weights.head]
    assert {array.dtype for array in arrays} == {np.dtype(np.float32)}
    found = np.array([float_probabilities(weights, text) for text in TEXTS])
    np.testing.assert_allclose(np.log(found), np.log(model.predict_proba(TEXTS)), atol=0.05)
    again = make_model(weights).predict_proba(TEXTS)  # so training further starts with no loss
    np.testing.assert_allclose(again, model.predict_proba(TEXTS), atol=1e-4)


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_values_do_not_overflow(kernel, sign, tmp_path):
    """Every table entry, bias and n-gram weight is at its limit, for thousands of tokens."""
    weights = random_weights(widths=(8,), dim=1)
    weights = replace(
        weights,
        embeddings=np.ones_like(weights.embeddings),
        filters=[np.full_like(weights.filters[0], sign * 0.127)],
        biases=[np.full_like(weights.biases[0], sign * 1.024)],
        ngram_table=np.full_like(weights.ngram_table, sign * 0.01),
    )
    text = "!" * 5000 + " refund" * 5000
    found = reload(make_model(weights), kernel, tmp_path).predict_proba(text)
    np.testing.assert_allclose(found, float_probabilities(weights, text), atol=1e-4)


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("ngram_dim", [16, 240])
@pytest.mark.parametrize("entry", [127, -128])
def test_the_largest_token_rows_do_not_overflow(kernel, ngram_dim, entry):
    shape = {"token_table": True, "ngram_dim": ngram_dim, "orders": (2, 3), "n_labels": 1}
    weights = random_weights(widths=(1,), n_filters=1, **shape)
    head = np.float32([[0, 0, *[1 / ngram_dim] * ngram_dim]])
    file = make_model(replace(weights, head=head, head_bias=np.zeros(1)), task="score").file
    tensors = {n: np.full_like(file.tensors[n], entry) for n in ("token_table", "ngram_table")}
    tensors["ngram_scales"] = np.ones(ngram_dim, np.float32)
    model = TableModel(ModelFile(file.metadata, file.tensors | tensors), kernel=kernel)
    found = model.predict("!" * 5000 + " refund" * 5000)
    assert found == pytest.approx(3 * entry * 10_000 / 10_000**0.5, rel=1e-5)


@pytest.mark.parametrize("bias", [0, 1])
def test_a_filter_of_zeros_keeps_its_bias(bias):
    weights = random_weights(widths=(2,), orders=())
    weights = replace(
        weights, filters=[weights.filters[0] * 0], biases=[weights.biases[0] * np.float32(bias)]
    )
    found = make_model(weights).predict_proba("refund")
    np.testing.assert_allclose(found, float_probabilities(weights, "refund"), atol=1e-4)


@pytest.mark.parametrize("kernel", NATIVE)
def test_kernel_tokenises_as_python_does(kernel):
    tokeniser = Tokeniser(VOCABULARY)
    texts = [*awkward_texts(300), "a" + "\u0301\u0323\u0345" * 2000]
    texts += [" " * n + "Refund" + end for n in range(330) for end in ("", "é")]
    texts += [" " * n + "Refund" for n in range(1400, 1480)]
    texts += [unit * (3000 // len(unit)) for unit in ("!", "qzx", "о ", "о", "พั", "包", "οδοσ ")]
    found = encode_texts(tokeniser, texts, kernel=kernel)
    for array, expected in zip(found, encode_texts(tokeniser, texts, kernel="numpy"), strict=True):
        np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("kernel", NATIVE)
def test_with_a_c_kernel_python_reads_the_weights_once_and_only_if_asked(kernel, tmp_path):
    built = make_model()
    with (
        mock.patch.object(Student, "from_file", wraps=Student.from_file) as reading,
        mock.patch("hashlib.sha256", wraps=hashlib.sha256) as hashing,
    ):
        model = reload(built, kernel, tmp_path)
        copy = model.abstaining(threshold=0.5)
        expected = np.log(model.predict_proba(TEXTS))
        logits = copy.logits(TEXTS)
        assert (reading.call_count, hashing.call_count) == (0, 2)  # to save, and to load
        assert copy.explain("late refund") == model.explain("late refund")
        assert reading.call_count == 1
    np.testing.assert_allclose(logits - logits[:, :1], expected - expected[:, :1], atol=1e-4)


@pytest.mark.parametrize("kernel", NATIVE)
@pytest.mark.parametrize("n_labels", [2, 300])
def test_each_single_result_has_memory_of_its_own(kernel, n_labels, tmp_path):
    model = reload(make_model(random_weights(n_labels=n_labels)), kernel, tmp_path)
    texts = TEXTS * 15  # some long enough to let another thread in
    expected = model.predict_proba(texts)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.predict_proba, texts))
    found[0][:] = expected[0] = 7
    del model, pool
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("kernel", available_kernels())
def test_a_text_that_is_not_a_str_is_named(kernel, tmp_path):
    model = reload(make_model(), kernel, tmp_path)
    for bad in (None, float("nan"), b"refund", 404):
        with pytest.raises(textblend.TextBlendError, match="position 1 "):
            model.predict(["\ud800", bad, "ok"])


@pytest.mark.parametrize("kernel", available_kernels()[1:])
def test_clutter_that_is_cut_short_anywhere(kernel):
    whole = "<!--a--><style x>b</style><td c d=1>&#39;<mailto:e@f.gh> i.com/\nthanks,\nJ K\n--\n"
    texts = [whole[start:end] for end in range(len(whole)) for start in range(0, end, 9)]
    texts += [*cluttered_texts(30), "<p>a</p>&amp;" * 2000]
    tokeniser = Tokeniser(VOCABULARY, SKIPPING)
    ids = [token for text in texts for token in tokeniser.encode(text)]
    assert encode_texts(tokeniser, texts, kernel=kernel)[0].tolist() == ids
