"""Build and train one of our own networks, as a student or as a teacher."""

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
from textblend.networks import Network, build_network
from textblend.networks.batches import run_in_batches
from textblend.networks.fasttext import FastText
from textblend.networks.inputs import Inputs, Tokens
from textblend.settings import DEFAULT_MODEL, Settings
from textblend.supervised.dataset import Dataset
from textblend.supervised.noise_texts import noise_texts
from textblend.supervised.training_set import TrainingSet, TransferSet
from textblend.supervised.typing_slips import with_slips
from textblend.supervised.vectors import StartingVectors
from textblend.text.privacy import common_ngrams
from textblend.text.vocabulary import build_alphabet
from textblend.training.clock import Stage
from textblend.training.device import network_precision
from textblend.training.loop import fit, sparse_adam
from textblend.training.schedule import Schedule

_MIN_STEPS = 600
_MAX_HEAD_WEIGHTS = 2_000_000  # so that a default student with any number of labels is under 20 MB
_N_VALIDATIONS = 10
_COVERED_SHARE = 0.98  # of the training texts fit whole in a small preset's fixed-length input
_BATCH_SIZE, _TRANSFER_BATCH_TOKENS = 32, 4096
_TRANSFER_EPOCHS = 6
_OVERCONFIDENCE = 4.0  # of a fine-tuned teacher, which the default temperature makes up for
_CALIBRATED_RATE, _CALIBRATED_VECTOR_RATE = 7e-3, 2e-3  # such targets are learnt more slowly
_TRANSFER_RATE = 1.5  # times the usual one
_TRANSFER_DROPOUT = 0.1  # times the usual one: a transfer set leaves little to overfit


@dataclass(frozen=True, kw_only=True)
class _Hyperparameters:
    """The most epochs, and the learning rates, for training on the labelled rows."""

    epochs: int = 5
    rate: float = 2e-3
    embedding_rate: float = 5e-3  # if the embeddings start at random
    vector_rate: float = 1e-3  # if they start from word vectors. Faster, an LSTM overfits
    # On a transfer set, a low rate keeps the words that are trained close to those that are not.
    transfer_vector_rate: float = 4e-4


_HYPERPARAMETERS = {
    "kim-cnn": _Hyperparameters(epochs=12, vector_rate=4e-3, transfer_vector_rate=4e-3),
    "deep-cnn": _Hyperparameters(epochs=10),
    "lstm": _Hyperparameters(epochs=30, rate=3e-3),
    "bilstm": _Hyperparameters(epochs=30, rate=3e-3),
    "awd-lstm": _Hyperparameters(epochs=40, rate=4e-3),
    "on-lstm": _Hyperparameters(epochs=40, rate=4e-3),
    "dense-cnn": _Hyperparameters(epochs=30),
    "char-cnn": _Hyperparameters(epochs=60, embedding_rate=4e-2),
    "vdcnn": _Hyperparameters(epochs=40, embedding_rate=4e-2),
    "fasttext": _Hyperparameters(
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
    """The preset with `changes`, fitted to the data.

    The embedding is no wider than a user's word vectors. A small preset with a fixed input length
    is shortened if the texts are short. With thousands of labels, `cnn` has fewer filters.
    """
    sizes = architecture.sizes(preset or "small", changes)
    if vectors and vectors.are_given and "embedding_size" not in changes:
        size = sizes.embedding_size if architecture.reads == "characters" else vectors.size
        sizes = dataclasses.replace(sizes, embedding_size=min(sizes.embedding_size, size))
    if architecture.name == DEFAULT_MODEL and "n_filters" not in changes:
        affordable = _MAX_HEAD_WEIGHTS // (2 * len(sizes.widths) * dataset.n_classes)
        sizes = dataclasses.replace(sizes, n_filters=min(sizes.n_filters, max(affordable, 1)))
    if architecture.reads == "characters":
        inputs = Inputs(
            architecture, sizes, build_alphabet(dataset.sample(), dataset.tokeniser.rules)
        )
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
    settings: Settings,
    stage: Stage,
    *,
    steps: int | None,
    has_vectors: bool,
    transfer: TransferSet | None = None,
    precision: str = "float32",
    effort: float = 1.0,
) -> int:
    """Train on the labelled rows and on any `transfer` set. Return the schedule's length.

    Without `steps`, it trains for `effort` times the usual epochs, or as long as the stage allows.
    Unless there is a large transfer set, the network can overfit, so it ends with the weights that
    did best on validation. Any but the default student then also stops once validation stalls.
    """
    labelled, n_train = transfer or TransferSet(), len(dataset.train)
    if isinstance(network, FastText):
        network.restrict_bigrams(*_common_bigrams(dataset, inputs))
    texts = labelled.texts
    if settings.augment:
        noise = noise_texts(
            n_train + len(labelled.rows), dataset.train.texts, random.Random(settings.seed)
        )
        texts = with_slips(texts, random.Random(settings.seed)) + noise
    training_set = TrainingSet.build(
        dataset, inputs, [inputs.encode(texts)], labelled.rows, labelled.logits
    )
    loss = training_set.loss
    if transfer:
        temperature = settings.temperature / (_OVERCONFIDENCE if transfer.is_calibrated else 1)
        loss = partial(loss, soft_weight=float(settings.soft_weight), temperature=temperature)

    tuning, n_rows = (
        _HYPERPARAMETERS.get(inputs.architecture.name, _Hyperparameters()),
        len(training_set.tokens),
    )
    batch_size, validate = _BATCH_SIZE, None
    if transfer and (settings.augment or len(labelled.texts) >= n_train):
        tuning = dataclasses.replace(
            tuning,
            epochs=_TRANSFER_EPOCHS,
            rate=_TRANSFER_RATE * tuning.rate,
            vector_rate=tuning.transfer_vector_rate,
        )
        if transfer.is_calibrated:
            tuning = dataclasses.replace(
                tuning, rate=_CALIBRATED_RATE, vector_rate=_CALIBRATED_VECTOR_RATE
            )
        length = (
            training_set.tokens.lengths.clip(inputs.padded_length, inputs.max_length).mean() + 1
        )
        batch_size = int(np.clip(min(_TRANSFER_BATCH_TOKENS / length, n_rows / 200), 32, 128))
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p *= _TRANSFER_DROPOUT
    else:
        valid_tokens = dataset.tokens(dataset.valid, inputs)

        def validate() -> float:
            return dataset.score(network_logits(network, inputs, valid_tokens))

    batch_size = settings.batch_size or batch_size
    max_steps = max(tuning.epochs * n_rows // batch_size, _MIN_STEPS)
    schedule = Schedule(stage, max_steps=max_steps, steps=steps, effort=effort)
    validate_every = max_steps // _N_VALIDATIONS
    if stops_early := inputs.architecture.name != DEFAULT_MODEL:
        validate_every = min(
            validate_every, max(n_rows // batch_size, _MIN_STEPS // _N_VALIDATIONS)
        )
    if not inputs.architecture.has_tables:
        precision = network_precision(network.head.weight.device, precision)
    elif validate is not None:  # a table student is lowered only for a large transfer set
        precision = "float32"
    has_vectors &= inputs.architecture.reads == "tokens"
    fit(
        network,
        training_set.batches(batch_size=batch_size, seed=settings.seed),
        loss,
        sparse_adam(
            network,
            rate=tuning.rate,
            embedding_rate=tuning.vector_rate if has_vectors else tuning.embedding_rate,
            weight_decay=settings.weight_decay,
        ),
        schedule,
        precision=precision,
        validate=validate,
        validate_every=validate_every,
        stops_early=stops_early,
    )
    return schedule.n_steps
