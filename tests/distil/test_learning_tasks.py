"""Each kind of label, and uneven ones, through teacher, blending and the runtime."""

import dataclasses

import numpy as np
import pytest
import toy

from textblend.distil import recipe
from textblend.errors import ConfigError, DataError
from textblend.settings import Settings
from textblend.supervised.calibration import choose_thresholds
from textblend.supervised.imbalance import weigh_rows

ALONE = Settings.of(teacher="none", **toy.QUICK)
# One step alone, no n-grams and no hard term: whatever the model knows came from the teacher.
TAUGHT = {
    **toy.QUICK,
    "alone_steps": 1,
    "n_ngram_texts": 0,
    "soft_weight": 1.0,
    "teacher_steps": 120,
}


def taught(rows, teacher, **fields):
    plan = TAUGHT if teacher == "bilstm" else {**TAUGHT, "teacher_steps": 500}  # it is untrained
    model = recipe.train(toy.table(rows, **fields), Settings.of(teacher=teacher, **plan))
    assert model.info()["training"]["kept"] == "blended student"
    return model


def test_several_labels_or_none(teacher):
    model = taught(toy.tagged(400), teacher, task="multi")
    texts, labels = zip(*toy.tagged(100, seed=1), strict=True)
    right = [set(a) == set(b) for a, b in zip(model.predict(texts), labels, strict=True)]
    assert np.mean(right) >= 0.9
    assert model.predict(["", "qzx vvkj 88213"]) == [[], []]


def test_a_score_comes_back_in_its_own_units(teacher):
    model = taught(toy.scored(300), teacher, task="score", label_names=("price",))
    texts, scores = zip(*toy.scored(60, seed=1), strict=True)
    assert model.labels == ["price"]
    assert np.abs(np.array(model.predict(texts)) - scores).mean() < 15


def test_probabilities_survive_the_teacher(teacher):
    shares = {"zebra": 0.9, "apple": 0.6, "mango": 0.1}
    rows = [(text, {"yes": shares[x], "no": 1 - shares[x]}) for text, x in toy.examples(300)]
    model = taught(rows, teacher, label_names=("yes", "no"))
    texts, labels = zip(*toy.examples(60, seed=1), strict=True)
    assert np.abs(model.predict_proba(texts)[:, 0] - [shares[x] for x in labels]).mean() < 0.08


def disputed():
    """After "refund", one row in four is rare. Every other row is common."""
    rows = [(text, "common") for text, _ in toy.examples(500, cues={"": ["parcel"]})]
    shared = toy.examples(400, cues={"": ["refund"]})
    return rows + [(text, "common" if i % 4 else "rare") for i, (text, _) in enumerate(shared)]


@pytest.mark.parametrize("teacher", ["none", "bilstm"])
@pytest.mark.parametrize(
    ("settings", "row_weight", "expected"),
    [
        ({}, 1, "common"),
        ({}, 9, "rare"),
        ({"class_weight": {"rare": 9}}, 1, "rare"),
        ({"class_weight": "balanced"}, 1, "rare"),
        ({"balanced_sampling": True}, 1, "rare"),
    ],
)
def test_weights_and_sampling_move_a_close_call(teacher, settings, row_weight, expected):
    rows = disputed()
    examples = toy.table(rows, weights=[row_weight if x == "rare" else 1 for _, x in rows])
    plan = {**TAUGHT, "teacher_steps": 60} if teacher == "bilstm" else toy.QUICK
    model = recipe.train(examples, Settings.of(teacher=teacher, **plan, **settings))
    refunds = [text for text, _ in toy.examples(50, seed=1, cues={"": ["refund"]})]
    assert model.predict(refunds).count(expected) > 35
    assert model.predict("my parcel today") == "common"


def test_a_sorted_file_with_hundreds_of_labels_and_a_lone_example():
    cues = {f"label {n}": [f"cue{n}"] for n in range(200)}
    rows = sorted(toy.examples(2400, cues=cues), key=lambda row: row[1])
    config = Settings.of(teacher="none", embedding_size=32, alone_steps=600)
    model = recipe.train(toy.table([*rows, ("my llama is lonely", "lone")]), config)
    texts, labels = zip(*toy.examples(400, seed=1, cues=cues), strict=True)
    assert np.mean(np.array(model.predict(texts)) == labels) >= 0.95
    assert model.predict("my llama is lonely") == "lone"


def test_balancing_is_capped_and_follows_a_rows_rarest_label():
    rows = [("t", ())] * 1000 + [("t", ("a", "c"))] * 98 + [("t", ("a",)), ("t", ("a", "b"))]
    examples = toy.table(rows, task="multi")
    weights, valid_weights, draws = weigh_rows(
        examples, examples, Settings.of(class_weight="balanced")
    )
    assert weights.mean() == pytest.approx(1)
    for counted in (weights * draws, valid_weights):
        assert counted[[1000, 1098, 1099]] / counted[0] == pytest.approx([1000 / 98, 10, 100])


@pytest.mark.parametrize(
    ("targets", "fields", "message"),
    [
        (["a"] * 30, {}, "Every row has the label 'a'"),
        ([()] * 30, {"task": "multi"}, "no label at all"),
        ([2.5] * 30, {"task": "score"}, "Every row has the score 2.5"),
        ([0.0, 1e12] * 15, {"task": "score"}, "Scale them down"),
        (["a", "b"], {}, "Too few rows"),
        (["a", "b"] * 15, {"weights": [0] * 30}, "weight of 0"),
        (["a", "b"] * 15, {"weights": [1, 0] * 15}, "Every row has the label 'a'"),
        (list(range(20_001)), {}, "The limit is 20,000"),
    ],
)
def test_what_cannot_be_learnt_gets_a_plain_message(targets, fields, message):
    examples = toy.table([(f"text {n}", target) for n, target in enumerate(targets)], **fields)
    with pytest.raises(DataError, match=message):
        recipe.train(examples, ALONE)


def test_class_weights_must_fit_the_data():
    config = ALONE.changed(class_weight={"Zebra": 2})
    with pytest.raises(ConfigError, match="'Zebra', but the labels are 'apple'"):
        recipe.train(toy.table(toy.examples(30)), config)
    with pytest.raises(ConfigError, match="--weight-column"):
        recipe.train(toy.table(toy.scored(30), task="score"), config)


def test_a_validation_file_needs_every_label_column():
    rows = toy.table(toy.tagged(30), task="multi", label_names=tuple(toy.CUES))
    with pytest.raises(DataError, match="no column for the label 'apple'"):
        recipe.train(rows, ALONE, valid=dataclasses.replace(rows, label_names=("zebra",)))


def test_each_label_gets_its_own_threshold_if_it_has_the_rows():
    truths = np.arange(40)[:, None] < [10, 10, 1]
    probabilities = np.where(truths, [0.3, 0.9, 0.9], [0.1, 0.7, 0.0]).astype(np.float32)
    rows = probabilities, truths.astype(np.float32), np.ones(40, np.float32)
    assert choose_thresholds(*rows) == pytest.approx([0.2, 0.8, 0.8])
    assert choose_thresholds(*rows, {0: 0.6, 2: 0.6}) == pytest.approx([0.2, 0.8, 0.6])
