"""Toy models and rows for the adapters."""

import random
from pathlib import Path

import numpy as np

from textblend.runtime.building import StudentWeights, build_model
from textblend.text.vocabulary import build_vocabulary

ROOT = Path(__file__).parents[2]
CUES = {"delivery": "parcel", "billing": "card", "account": "login"}
QUICK = {"embedding_size": 8, "n_filters": 8, "alone_steps": 1, "vocabulary_size": 500}

_HEADS = {
    "single": (["other", "billing", "delivery"], [[0, 0], [5, 0], [0, 4]], [1, 0, -0.1]),
    "multi": (["billing", "delivery"], [[5, 0], [0, 7]], [-3, -2.5]),
    "score": (["rating"], [[5.5, 2]], [-1.5]),
}


def cue_model(task="single", labels=None):
    """The word "card" means billing or scores 4, "parcel" delivery or 0.5, and any other -1.5."""
    vocabulary = list(build_vocabulary(["card parcel"] * 5, pieces=[], max_size=500))
    embeddings = np.zeros((len(vocabulary), 2), np.float32)
    embeddings[[vocabulary.index("card"), vocabulary.index("parcel")]] = np.eye(2)
    names, head, bias = _HEADS[task]
    weights = StudentWeights(
        embeddings=embeddings,
        filters=[np.eye(2, dtype=np.float32)[:, None]],
        biases=[np.zeros(2, np.float32)],
        head=np.pad(np.array(head, np.float32), [(0, 0), (0, 2)]),
        head_bias=np.array(bias, np.float32),
    )
    return build_model(
        weights, vocabulary=vocabulary, labels=labels or names, task=task, training={}
    )


def cue_rows(n_rows, seed=0):
    """Texts, and the labels that one word of each decides."""
    rng = random.Random(seed)
    labels = [list(CUES)[row % len(CUES)] for row in range(n_rows)]
    filler = ["my", "the", "please", "today", "help", "is", "again", "now"]
    words = [[CUES[label], *rng.sample(filler, 3)] for label in labels]
    return [" ".join(rng.sample(row, 4)) for row in words], labels


def shorten_training(monkeypatch):
    """Whatever an example asks for, train it small and for one step."""
    from textblend.distil import recipe

    train = recipe.train
    monkeypatch.setattr(
        recipe, "train", lambda rows, config, **rest: train(rows, config.changed(**QUICK), **rest)
    )
