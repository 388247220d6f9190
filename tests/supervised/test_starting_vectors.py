import gzip

import numpy as np
import pytest
import torch
import toy

from textblend.distil import recipe
from textblend.errors import DataError
from textblend.settings import Settings
from textblend.supervised.vectors import StartingVectors

ROWS = toy.table(toy.examples(300))
SYNONYMS = {"reimburse": "zebra", "shipment": "apple", "password": "mango"}


@pytest.fixture
def vector_file(tmp_path):
    """A label's cues, and a synonym that no training text has, share a vector."""
    rng = np.random.default_rng(0)
    vectors = {word: 0.3 * rng.normal(size=12) for word in [*toy.FILLER[1:], "new york"]}
    for synonym, label in SYNONYMS.items():
        vectors |= dict.fromkeys([synonym, *toy.CUES[label]], 2 * rng.normal(size=12))
    lines = [f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors.items()]
    (tmp_path / "words.vec.gz").write_bytes(gzip.compress("".join(lines).encode()))
    return str(tmp_path / "words.vec.gz")


@pytest.mark.parametrize("model", ["kim-cnn", "lstm"])
def test_a_file_teaches_words_that_the_data_lacks(model, vector_file):
    notices = toy.Notices()
    config = Settings.of(model=model, teacher="none", vectors=vector_file, alone_steps=80)
    trained = recipe.train(ROWS, config, reporter=notices)
    assert trained.predict([f"please {word} now" for word in SYNONYMS]) == list(SYNONYMS.values())
    assert trained.info()["sizes"]["embedding_size"] == 12
    assert "cover 15 of the training texts' 16 distinct tokens" in notices.text


def test_a_search_does_not_widen_a_files_vectors(vector_file):
    config = Settings.of(teacher="none", vectors=vector_file, max_size=10**7, alone_steps=2)
    trained = recipe.train(ROWS, config, spent=1e3)
    assert trained.info()["sizes"]["embedding_size"] == 12


def test_vectors_are_derived_from_an_encoder(encoder_folder):
    notices = toy.Notices()
    config = Settings.of(teacher="bilstm", vectors=str(encoder_folder), **toy.QUICK)
    assert recipe.train(ROWS, config, reporter=notices).predict("my refund") == "zebra"
    assert "100.0% of their running text" in notices.text


def test_vectors_of_another_language_are_refused(tmp_path):
    (tmp_path / "v.txt").write_text("gut 1 0\nschlecht 0 1\n")
    with pytest.raises(DataError, match="hardly any word"):
        recipe.train(ROWS, Settings.of(teacher="none", vectors=str(tmp_path / "v.txt")))


def test_given_vectors_are_kept_and_missing_ones_drawn():
    vocabulary = ["[PAD]", "[UNK]", "a", "b", "c"]
    given = torch.tensor([[0, 0], [0, 0], [3, 4], [0, 0], [5, 6]], dtype=torch.float32)
    found = StartingVectors(vocabulary, given, are_given=True).embeddings(vocabulary, 2)
    assert torch.equal(found[[0, 1, 2, 4]], given[[0, 1, 2, 4]])
    assert 0 < found[3].abs().max() <= 0.25
