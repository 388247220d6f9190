"""An untrained model of each kind, with weights large enough for texts to get different answers."""

from functools import cache

import numpy as np
import torch

from textblend.architectures import ARCHITECTURES
from textblend.inference.ensemble import ensemble_model
from textblend.inference.network import network_model
from textblend.networks import build_network
from textblend.networks.inputs import Inputs
from textblend.runtime.building import StudentWeights, build_model
from textblend.text.tokeniser import Tokeniser
from textblend.text.vocabulary import build_alphabet, build_vocabulary

TASKS = ("single", "multi", "score")
KINDS = ("table", "bilstm", "vdcnn", "transformer", "ensemble")
LABELS = ("zebra", "apple", "mango")
WORDS = ["my", "parcel", "is", "late", "refund", "please", "card", "declined", "reset", "login"]
TEXTS = [
    *["My parcel is late", "refund please", "card declined,\r\nreset my login", "login"],
    *["", "?", "Straße 退款 🙂 \0 \ud800", "my refund is late " * 200 + "card"],
]
VOCABULARY = build_vocabulary([" ".join(WORDS)] * 5, pieces=[], max_size=500)

_SMALL = {
    "embedding_size": 4,
    "n_filters": 2,
    "hidden_sizes": [4, 4],
    "chunk_size": 2,
    "n_buckets": 16,
    "max_length": 128,
}


def _names(task, labels):
    return list(labels or (["rating"] if task == "score" else LABELS))


def _units(task):
    return {"scale": 10.0, "shift": 100.0} if task == "score" else {}


def table(task="single", labels=None, *, seed=0, thresholds=None):
    rng, labels = np.random.default_rng(seed), _names(task, labels)

    def normal(*shape):
        return rng.normal(scale=0.7, size=shape).astype(np.float32)

    weights = StudentWeights(
        embeddings=normal(len(VOCABULARY), 4),
        filters=[normal(3, 2, 4)],
        biases=[normal(3)],
        head=normal(len(labels), 6),
        head_bias=normal(len(labels)),
    )
    return build_model(
        weights, vocabulary=VOCABULARY, labels=labels, task=task, thresholds=thresholds, training={}
    )


def network_parts(name, n_classes):
    architecture = ARCHITECTURES[name]
    changes = {key: _SMALL[key] for key in _SMALL.keys() & architecture.small.to_dict()}
    tokeniser = Tokeniser(VOCABULARY) if architecture.reads == "tokens" else build_alphabet([])
    inputs = Inputs(architecture, architecture.sizes(changes=changes), tokeniser)
    torch.manual_seed(0)
    module = build_network(name, inputs.sizes, inputs.vocabulary, n_classes)
    for weight in (module.embedding.weight, module.head.weight):
        torch.nn.init.normal_(weight)
    return module.eval(), inputs


def network(name, task="single", labels=None):
    labels = _names(task, labels)
    parts = network_parts(name, len(labels))
    return network_model(*parts, labels=labels, task=task, **_units(task))


def encoder():
    from tiny_bert import tokeniser_of
    from transformers import BertConfig, BertModel

    from textblend.networks.transformer import Encoder

    tokeniser = tokeniser_of([*WORDS, "##ing"])
    config = BertConfig(
        vocab_size=len(tokeniser),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        max_position_embeddings=32,
        initializer_range=0.5,
    )
    torch.manual_seed(0)
    return Encoder(BertModel(config).eval(), tokeniser)


def transformer(task="single", labels=None):
    from textblend.inference.transformer import transformer_model

    labels, body = _names(task, labels), encoder()
    head = torch.nn.Linear(8, len(labels))
    return transformer_model(
        "tiny", body, head, max_tokens=20, labels=labels, task=task, **_units(task)
    )


@cache
def model_of(kind, task="single"):
    if kind == "ensemble":
        turned = None if task == "score" else LABELS[1:] + LABELS[:1]
        members = [table(task), network("bilstm", task, turned), model_of("transformer", task)]
        return ensemble_model(members, [0.2, 0.5, 0.3])
    makers = {"table": table, "transformer": transformer}
    return makers[kind](task) if kind in makers else network(kind, task)


def by_label(model, texts, labels):
    """The model's outputs as float64, with a column for each of `labels`."""
    if model.task == "score":
        return np.array(model.predict(texts))[:, None]
    rows = [dict(zip(model.labels, row, strict=True)) for row in model.predict_proba(texts)]
    return np.array([[row[label] for label in labels] for row in rows], np.float64)
