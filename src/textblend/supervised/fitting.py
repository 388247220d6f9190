"""Setting up and training one of our own networks, be it a student or a teacher."""

import dataclasses
import random
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textblend.architectures import Architecture
from textblend.distil.transfer import TransferSet
from textblend.networks import Network, build_network
from textblend.networks.batches import run_in_batches
from textblend.networks.fasttext import FastText
from textblend.networks.inputs import Inputs, Tokens
from textblend.settings import TrainConfig
from textblend.supervised.dataset import Dataset
from textblend.supervised.noise import noise_texts
from textblend.supervised.training_set import TrainingSet
from textblend.supervised.vectors import StartingVectors
from textblend.text.privacy import common_ngrams
from textblend.text.vocabulary import build_alphabet
from textblend.training.clock import Stage
from textblend.training.loop import fit, sparse_adam
from textblend.training.schedule import Schedule

_MIN_STEPS = 600
_N_VALIDATIONS = 10
_COVERED_SHARE = 0.98  # of the training texts, by the input length of a small preset
_BATCH_SIZE, _TRANSFER_BATCH_TOKENS = 32, 4096
_TRANSFER_EPOCHS = 6
_TRANSFER_RATE = 1.5  # times the usual one
_TRANSFER_DROPOUT = 0.1  # times the usual one: a transfer set leaves little to overfit


@dataclass(frozen=True, kw_only=True)
class _Pace:
    """How an architecture learns the labelled rows."""

    epochs: int = 5
    rate: float = 2e-3
    embedding_rate: float = 5e-3  # from random vectors
    vector_rate: float = 1e-3  # from pretrained ones
    # A low rate on a transfer set keeps the words in the training_set comparable with the others.
    transfer_vector_rate: float = 4e-4


_PACES = {
    "kim-cnn": _Pace(epochs=12, vector_rate=4e-3, transfer_vector_rate=4e-3),
    "deep-cnn": _Pace(epochs=10),
    "lstm": _Pace(epochs=15, rate=3e-3),
    "bilstm": _Pace(epochs=15, rate=3e-3),
    "awd-lstm": _Pace(epochs=20, rate=4e-3),
    "on-lstm": _Pace(epochs=20, rate=4e-3),
    "dense-cnn": _Pace(epochs=15),
    "char-cnn": _Pace(epochs=30, rate=1e-3),
    "vdcnn": _Pace(epochs=20),
    "fasttext": _Pace(
        epochs=15, rate=2e-2, embedding_rate=2e-2, vector_rate=2e-2, transfer_vector_rate=8e-3
    ),
}


def inputs_for(
    architecture: Architecture,
    dataset: Dataset,
    preset: str | None,
    changes: Mapping[str, Any],
    vectors: StartingVectors | None = None,
) -> Inputs:
    """A preset gives way to narrower vectors and, if it is the small one, to shorter texts."""
    sizes = architecture.sizes(preset or "small", changes)
    if vectors and vectors.are_given and "embedding_size" not in changes:
        size = sizes.embedding_size if architecture.reads == "characters" else vectors.size
        sizes = dataclasses.replace(sizes, embedding_size=min(sizes.embedding_size, size))
    if architecture.reads == "characters":
        inputs = Inputs(architecture, sizes, build_alphabet(dataset.sample()))
    else:
        inputs = Inputs(architecture, sizes, dataset.tokeniser)
    if architecture.min_length and preset != "published" and "max_length" not in changes:
        lengths = dataset.tokens(dataset.train.first(2000), inputs).lengths
        length = np.quantile(lengths, _COVERED_SHARE).clip(
            architecture.min_length, sizes.max_length
        )
        return inputs.with_length(int(length))
    return inputs


def new_network(
    inputs: Inputs, dataset: Dataset, vectors: StartingVectors | None = None
) -> Network:
    name, sizes, vocabulary = inputs.architecture.name, inputs.sizes, inputs.vocabulary
    network = build_network(name, sizes, vocabulary, dataset.n_classes)
    if vectors and inputs.architecture.reads == "tokens":
        network.embedding.weight.data = vectors.embeddings(vocabulary, sizes.embedding_size)
    if network.head.bias is not None:
        network.head.bias.data += dataset.neutral_logits()
    return network.eval()


def network_logits(network: nn.Module, inputs: Inputs, tokens: Tokens) -> Tensor:
    device = next(network.parameters()).device
    return run_in_batches(
        network, inputs.sequences(tokens), device, min_length=inputs.padded_length
    )


def _common_bigrams(dataset: Dataset, inputs: Inputs) -> tuple[Tensor, Tensor]:
    """The two ids of each bigram that passes the privacy floor. Id 0 marks the end of a text."""
    tokens = dataset.tokens(dataset.train, inputs)
    ids = np.insert(tokens.ids, tokens.offsets[1:], 0)
    offsets = tokens.offsets + np.arange(len(tokens.offsets))
    is_common = common_ngrams(ids, offsets, dataset.train.groups, inputs.vocabulary, 2)[1:]
    return torch.from_numpy(ids[:-1][is_common]), torch.from_numpy(ids[1:][is_common])


def fit_network(
    network: Network,
    inputs: Inputs,
    dataset: Dataset,
    config: TrainConfig,
    stage: Stage,
    *,
    steps: int | None,
    has_vectors: bool,
    transfer: TransferSet | None = None,
    effort: float = 1.0,
) -> int:
    """Trains on the labels and on what a teacher has read, if anything. Returns the steps taken.

    With few texts but the labelled ones, it keeps the weights that do best on validation.
    """
    taught, n_train = transfer or TransferSet(), len(dataset.train)
    if isinstance(network, FastText):
        network.restrict_bigrams(*_common_bigrams(dataset, inputs))
    texts = taught.texts
    if config.augment:
        texts = texts + noise_texts(
            n_train + len(taught.rows), dataset.train.texts, random.Random(config.seed)
        )
    training_set = TrainingSet.build(
        dataset, inputs, [inputs.encode(texts)], taught.rows, taught.logits
    )
    loss = training_set.loss
    if transfer:
        loss = partial(loss, soft_weight=float(config.soft_weight), temperature=config.temperature)

    pace, n_rows = _PACES.get(inputs.architecture.name, _Pace()), len(training_set.tokens)
    batch_size, validate, precision = _BATCH_SIZE, None, "float32"
    if transfer and (config.augment or len(taught.texts) >= n_train):
        pace = dataclasses.replace(
            pace,
            epochs=_TRANSFER_EPOCHS,
            rate=_TRANSFER_RATE * pace.rate,
            vector_rate=pace.transfer_vector_rate,
        )
        length = (
            training_set.tokens.lengths.clip(inputs.padded_length, inputs.max_length).mean() + 1
        )
        batch_size = int(np.clip(min(_TRANSFER_BATCH_TOKENS / length, n_rows / 200), 32, 128))
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p *= _TRANSFER_DROPOUT
        if inputs.architecture.has_tables:
            precision = config.precision or precision
    else:
        valid_tokens = dataset.tokens(dataset.valid, inputs)

        def validate() -> float:
            return dataset.score(network_logits(network, inputs, valid_tokens))

    batch_size = config.batch_size or batch_size
    max_steps = max(pace.epochs * n_rows // batch_size, _MIN_STEPS)
    schedule = Schedule(stage, max_steps=max_steps, steps=steps, effort=effort)
    fit(
        network,
        training_set.batches(batch_size=batch_size, seed=config.seed),
        loss,
        sparse_adam(
            network,
            rate=pace.rate,
            embedding_rate=pace.vector_rate if has_vectors else pace.embedding_rate,
            weight_decay=config.weight_decay,
        ),
        schedule,
        precision=precision,
        validate=validate,
        validate_every=max_steps // _N_VALIDATIONS,
    )
    return schedule.n_steps
