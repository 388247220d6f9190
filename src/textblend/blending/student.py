"""Training the student: alone on the labels, or blended from a teacher."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from textblend.blending.corpus import Corpus
from textblend.blending.lessons import Lessons
from textblend.blending.scratch import fit_from_scratch, random_vectors
from textblend.config import TrainConfig
from textblend.models.cnn import Cnn
from textblend.training.clock import Stage
from textblend.training.loop import fit, sparse_adam
from textblend.training.schedule import Schedule

MAX_TOKENS = 2048  # in training only, to bound a batch's memory; prediction reads everything

_ALONE_DROPOUT, _BLENDED_DROPOUT = 0.5, 0.05
_BATCH_TOKENS = 4096
_EPOCHS = 6
_MIN_STEPS = 600
_RATE = 3e-3
_EMBEDDING_RATE = 4e-4  # low, so that words in the lessons stay comparable with those that are not


def _network(embeddings: Tensor, corpus: Corpus, config: TrainConfig, dropout: float) -> Cnn:
    network = Cnn(
        embeddings,
        widths=config.widths,
        n_filters=config.n_filters,
        n_classes=corpus.n_classes,
        dropout=dropout,
    )
    network.head.bias.data += corpus.neutral_logits()
    return network


def train_alone(
    corpus: Corpus, config: TrainConfig, stage: Stage, device: torch.device
) -> tuple[Cnn, int]:
    """The student with no teacher, and the steps it took."""
    embeddings = random_vectors(len(corpus.tokeniser.vocabulary), config.embedding_size)
    network = _network(embeddings, corpus, config, _ALONE_DROPOUT).to(device)
    steps = fit_from_scratch(
        network, corpus, stage, steps=config.alone_steps, max_tokens=MAX_TOKENS, seed=config.seed
    )
    return network, steps


def train_blended(
    lessons: Lessons,
    embeddings: Tensor,
    config: TrainConfig,
    stage: Stage,
    device: torch.device,
) -> tuple[Cnn, int]:
    """The student that starts at `embeddings` and learns the lessons, and the steps it took."""
    tokens = lessons.tokens
    network = _network(embeddings, lessons.corpus, config, _BLENDED_DROPOUT).to(device)
    mean_length = np.minimum(tokens.lengths, MAX_TOKENS).mean() + 1
    batch_size = int(np.clip(min(_BATCH_TOKENS / mean_length, len(tokens) / 200), 32, 128))
    max_steps = max(_EPOCHS * len(tokens) // batch_size, _MIN_STEPS)
    schedule = Schedule(stage, max_steps=max_steps, steps=config.student_steps)
    fit(
        network,
        lessons.batches(batch_size=batch_size, max_tokens=MAX_TOKENS, seed=config.seed),
        partial(lessons.loss, soft_weight=config.soft_weight, temperature=config.temperature),
        sparse_adam(network, rate=_RATE, embedding_rate=_EMBEDDING_RATE),
        schedule,
        precision=config.precision or "float32",
    )
    return network, schedule.n_steps
