import numpy as np
import pytest

from benchmarks.confidence import deletion
from textblend.runtime.quantise import StudentWeights, build_model
from textblend.text.vocabulary import build_vocabulary


def test_deleting_the_top_phrase_costs_more_than_deleting_any():
    vocabulary = build_vocabulary(["card my"] * 2, max_size=500)
    weights = StudentWeights(
        embeddings=np.float32([[word == "card"] for word in vocabulary]),
        filters=[np.ones((1, 1, 1), np.float32)],
        biases=[np.zeros(1, np.float32)],
        head=np.float32([[0, 0], [np.log(9), 0]]),
        head_bias=np.zeros(2, np.float32),
    )
    model = build_model(weights, vocabulary=vocabulary, labels=["no", "yes"], training={})
    found = deletion(model, ["my my card my"] * 400)
    assert found == pytest.approx([0.9, 0.5, 0.9 - 0.4 / 4], abs=0.02)
