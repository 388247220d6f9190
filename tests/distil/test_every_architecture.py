"""What every architecture must do, as the model and as the teacher."""

import random
from functools import cache

import numpy as np
import pytest
import toy

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.distil import recipe
from textblend.settings import Settings

pytestmark = pytest.mark.parametrize("name", ARCHITECTURES)

ROWS = toy.table(toy.examples(300))
NEW_TEXTS, NEW_LABELS = map(list, zip(*toy.examples(60, seed=5), strict=True))
SMALL = {"embedding_size": 16, "n_filters": 16, "hidden_sizes": [32], "n_buckets": 1000}
PLAIN = {"augment": False, "n_ngram_texts": 0}


def small(name):
    sizes = {key: SMALL[key] for key in SMALL.keys() & ARCHITECTURES[name].small.to_dict()}
    return sizes | ({"n_filters": 8} if name == "vdcnn" else {})


def steps(name):
    return {"char-cnn": 450, "dense-cnn": 300, "vdcnn": 250}.get(name, 120)


def accuracy(model):
    return np.mean(np.array(model.predict(NEW_TEXTS)) == NEW_LABELS)


@cache
def trained(name):
    settings = {"model": name, "teacher": "none", "alone_steps": steps(name)}
    return recipe.train(ROWS, Settings.of(**settings | PLAIN | small(name)))


def test_it_learns(name):
    assert trained(name).architecture == name
    assert accuracy(trained(name)) >= 0.9


def test_it_survives_a_file(name, tmp_path):
    trained(name).save(tmp_path / "m.tblend")
    loaded = textblend.load(tmp_path / "m.tblend")
    assert (loaded.predict_proba(NEW_TEXTS) == trained(name).predict_proba(NEW_TEXTS)).all()
    assert loaded.info()["sizes"] == trained(name).info()["sizes"]


def test_a_text_is_scored_alike_whatever_is_beside_it(name):
    texts = [*NEW_TEXTS[:8], "", "退款 🙂", "help my parcel " * 900]
    alone = np.array([trained(name).predict_proba(text) for text in texts])
    order = random.Random(0).sample(range(len(texts)), len(texts))
    together = trained(name).predict_proba([texts[row] for row in order])
    np.testing.assert_allclose(together, alone[order], atol=1e-5)


def test_it_teaches(name):
    # With λ at 1 and no student alone, whatever the model knows came from the teacher.
    settings = {"teacher": name, "teacher_sizes": small(name), "teacher_steps": steps(name)}
    settings |= {"soft_weight": 1.0, "baseline": False, "student_steps": 120, "n_scored": 270}
    assert accuracy(recipe.train(ROWS, Settings.of(**settings | PLAIN))) >= 0.9


def test_it_is_taught_a_score_in_batches_of_one(name):
    settings = {"model": name, "teacher": "fasttext", "teacher_sizes": small("fasttext")}
    settings |= {"batch_size": 1, "baseline": False, "teacher_steps": 3, "student_steps": 3}
    rows = toy.table(toy.scored(33), task="score")
    config = Settings.of(**settings | small(name) | {"n_scored": 50})
    assert all(500 < score < 1700 for score in recipe.train(rows, config).predict(NEW_TEXTS))
