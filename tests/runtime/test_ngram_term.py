"""Damped, sparse and diagonal n-gram terms, against the plain transcription in students.py.

test_sanitisers.py runs this file again on an instrumented build.
"""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from students import (
    TEXTS,
    VOCABULARY,
    added_positions,
    float_logits,
    make_model,
    outputs,
    random_weights,
)

from textblend.errors import ModelFileError
from textblend.runtime import container, ngrams, tables
from textblend.runtime.building import dequantise, rescaled
from textblend.runtime.kernels import available_kernels
from textblend.runtime.model_file import ModelFile
from textblend.runtime.table_model import TableModel

SMALL = {"widths": (2,), "n_filters": 3, "token_table": True, "orders": (2, 3)}
DAMPED = SMALL | {"damps_repeats": True}
SPARSE = SMALL | {"entries": (11, 3), "n_labels": 301}
DIAGONAL = SMALL | {"is_diagonal": True, "ngram_dim": 32, "n_labels": 19}
SHAPES = [
    DAMPED | {"ngram_dim": 1, "bits": 18},
    DAMPED | {"ngram_dim": 2, "orders": ()},
    DAMPED | {"widths": (1, 8), "n_filters": 65},
    DAMPED | {"ngram_dim": 16, "orders": (3,), "bits": 1},
    DAMPED | {"ngram_dim": 240, "orders": (2,)},
    SPARSE,
    SPARSE | DAMPED,
    SPARSE | DAMPED | {"entries": (1, 256), "orders": (3,), "n_labels": 2},
    SPARSE | {"entries": (256, 0), "orders": (), "n_labels": 1},
    DIAGONAL,
    DIAGONAL | DAMPED | {"ngram_dim": 256, "n_labels": 256},
]


@cache
def repetitive_texts():
    """The longest has many n-grams that differ, but whose hashes have the same top bits."""
    rng = random.Random(0)
    words = [piece for piece in VOCABULARY if piece.isalnum()]
    sizes = [(1, 127), (1, 128), (1, 129), (1, 300), (3, 40), (9, 700), (len(words), 2500)]
    return [" ".join(rng.choices(words[:n_words], k=length)) for n_words, length in sizes]


def without_filters(shape):
    """Weights whose logits only the n-gram term decides."""
    weights = random_weights(**shape)
    weights.head[:, : 2 * shape["n_filters"] * len(shape["widths"])] = 0
    return weights


@pytest.mark.parametrize("orders", [(), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize("chunk_tokens", [1, 100, 10**6])
def test_numpy_counts_each_text_by_itself(orders, chunk_tokens, monkeypatch):
    monkeypatch.setattr(ngrams, "_CHUNK_TOKENS", chunk_tokens)
    rng = np.random.default_rng(0)
    sizes = [(1, 0), (2, 5), (2, 5), (1, 0), (1, 0), (2, 600), (1, 1), (10**5, 900), (9, 1), (1, 0)]
    texts = [rng.integers(n_tokens, size=length, dtype=np.int32) for n_tokens, length in sizes]
    offsets = np.cumsum([0, *map(len, texts)])
    expected = np.zeros((offsets[-1], 1 + len(orders)), bool)
    for start, ids in zip(offsets, texts, strict=False):
        for column, order in enumerate((1, *orders)):
            expected[start:, column][added_positions(ids.tolist(), order)] = True
    found = ngrams.counted(np.concatenate(texts), offsets, orders)
    np.testing.assert_array_equal(found, expected, strict=True)
    assert ngrams.counted(texts[0], np.array([0, 0]), orders).shape == (0, 1 + len(orders))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_kernel_gives_the_float_networks_term(shape):
    """The weights are already rounded, so only float32's error is left."""
    built = make_model(without_filters({"n_labels": 1} | shape), task="multi")
    texts, weights = [*TEXTS[:-1], *repetitive_texts()], dequantise(built)[0]
    expected = 1 / (1 + np.exp(-np.array([float_logits(weights, text) for text in texts])))
    for kernel in available_kernels():
        model = TableModel(ModelFile(*container.unpack(built.file.to_bytes())), kernel=kernel)
        np.testing.assert_allclose(outputs(model, texts), expected, 1e-4, 1e-7, err_msg=kernel)


def test_numpy_counts_ids_beyond_16_bits_apart():
    ids = np.array([5, 5 + 2**16, 5, 5 + 2**16, 5])
    assert ngrams.counted(ids, np.array([0, 5]), ()).ravel().tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("kernel", available_kernels()[1:])
def test_no_text_is_counted_into_a_later_one(kernel):
    """The C core tells texts apart by a stamp of one byte, so this goes round several times."""
    model = TableModel(make_model(random_weights(**DAMPED)).file, kernel=kernel)
    expected = model.predict_proba(TEXTS[0])
    for n_between in (0, 253, 254, 255, 256, 509):
        found = model.predict_proba([*["ok"] * n_between, TEXTS[0]])[-1]
        np.testing.assert_array_equal(found, expected)


def test_a_repeated_word_shares_its_total_equally():
    weights = without_filters(DAMPED | {"n_labels": 1, "ngram_dim": 1, "orders": ()})
    weights.head[0, -1], weights.token_table[:] = 1, 0
    weights.token_table[VOCABULARY.index("parcel")] = 5
    found = make_model(weights, task="score").explain("parcel late " * 5)
    each = 3 * 5 / (3 + 3) ** 0.5 / 5  # each word adds 3 rows, for its 5 occurrences
    assert [phrase.contribution for phrase in found.supporting()] == pytest.approx([each] * 5)


def test_damping_is_stored_only_where_it_is_used():
    for damps_repeats in (False, True):
        model = make_model(random_weights(**SMALL, damps_repeats=damps_repeats))
        assert ("damps_repeats" in model.file.metadata["student"]) is damps_repeats
        assert model.info()["sizes"]["damps_repeats"] is damps_repeats
        assert dequantise(model)[0].damps_repeats is damps_repeats


def test_damping_needs_a_token_table_and_a_boolean():
    with pytest.raises(ModelFileError, match="only a model with a token table can damp"):
        make_model(replace(random_weights(), damps_repeats=True))
    file = make_model(random_weights(**DAMPED)).file
    for value in (1, "true", None):
        with pytest.raises(ModelFileError, match="damps_repeats"):
            TableModel(file.changed(student=file.metadata["student"] | {"damps_repeats": value}))


def test_a_sparse_term_is_rounded_with_one_scale_for_each_label():
    weights = random_weights(**SPARSE | {"n_labels": 4})
    weights.token_table[weights.token_labels == 1] *= 100
    weights.ngram_table[weights.ngram_labels == 2] *= 100
    model = make_model(weights)
    found, _ = dequantise(model)
    assert model.info()["sizes"]["ngram_dim"] == 0
    assert model.info()["sizes"]["sparse_entries"] == [11, 3]
    np.testing.assert_array_equal(found.token_labels, weights.token_labels, strict=True)
    np.testing.assert_array_equal(found.ngram_labels, weights.ngram_labels, strict=True)
    before, after = (np.append(w.token_table, w.ngram_table) for w in (weights, found))
    labels = np.append(weights.token_labels, weights.ngram_labels)
    for label in range(4):
        errors, sizes = np.abs(after - before)[labels == label], np.abs(before)[labels == label]
        assert errors.max() <= 0.501 * sizes.max() / 127


@pytest.mark.parametrize("shape", [SPARSE, DIAGONAL], ids=["sparse", "diagonal"])
@pytest.mark.parametrize("scale", [0.4, -2, 0])
def test_rescaling_includes_a_term_that_bypasses_the_head(shape, scale):
    model = make_model(random_weights(**shape), task="multi")
    before = model.predict_proba(TEXTS[:9]).astype(float)
    expected = 1 / (1 + np.exp(-(scale * np.log(before / (1 - before)) + 0.5)))
    found = rescaled(model, scale, 0.5).predict_proba(TEXTS[:9])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("place", [(0, -1), (18, -32)])
def test_only_an_exactly_diagonal_block_bypasses_the_head(place):
    weights = random_weights(**DIAGONAL)
    assert make_model(weights).tables.label_scales.shape == (19,)
    weights.head[place] = 1e-9
    assert make_model(weights).tables.label_scales.shape == (0,)


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("entry", [127, -128])
def test_the_largest_sparse_rows_do_not_overflow(kernel, entry):
    """Every entry is at its limit and has the same label, until their sum is beyond int32."""
    weights = without_filters(SMALL | {"entries": (256, 256), "n_labels": 1})
    file = make_model(replace(weights, head_bias=np.zeros(1)), task="score").file
    tensors = {n: np.full_like(file.tensors[n], entry) for n in ("token_table", "ngram_table")}
    tensors["ngram_scales"] = np.ones(1, np.float32)
    model = TableModel(ModelFile(file.metadata, file.tensors | tensors), kernel=kernel)
    lengths = [45_000, 4, 25_000]
    expected = [3 * 256 * entry * length**0.5 for length in lengths]
    assert model.predict(["!" * length for length in lengths]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"token_labels": None}, "needs token_table and token_labels"),
        ({"token_table": None}, "needs token_table and token_labels"),
        ({"ngram_labels": None}, "needs ngram_table and ngram_labels"),
        ({"ngram_labels": np.zeros((256, 4), np.uint16)}, "of one shape"),
        *(
            ({"ngram_labels": np.full((256, 3), label)}, "integers from 0 to 300")
            for label in (-1, 301, 2**16, 0.5)
        ),
        ({"ngram_table": np.full((256, 3), np.nan)}, "not all finite"),
        ({"ngram_table": np.ones((2, 257)), "ngram_labels": np.ones((2, 257), int)}, "at most 256"),
        ({"ngram_orders": (1, 2)}, "order 1"),
        ({"head": np.zeros((301, 6 + 11))}, "head has the wrong shape"),
    ],
)
def test_sparse_weights_that_do_not_fit_make_no_model(change, message):
    with pytest.raises(ModelFileError, match=message):
        make_model(replace(random_weights(**SPARSE), **change))


def test_the_limit_on_tables_counts_a_sparse_entry_at_its_size_in_memory(monkeypatch):
    weights = random_weights(**SPARSE | {"entries": (256, 256), "n_labels": 2})
    n_entries = weights.token_table.size + weights.ngram_table.size
    student = make_model(weights).student
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 4 * n_entries)
    with pytest.raises(ModelFileError, match="exceed 2 GB"):
        tables.build_tables(student)
