"""Training a network over the student's own tokens on the labels alone."""

import random

import torch
from torch import Tensor, nn

from textblend.blending.corpus import Corpus, Tokens, tokenise
from textblend.blending.lessons import Lessons
from textblend.blending.nonsense import nonsense
from textblend.training.clock import Stage
from textblend.training.loop import apply, fit, sparse_adam
from textblend.training.schedule import Schedule

VECTOR_SCALE = 0.1  # of random word vectors: small, so that words never trained on say little

_BATCH_SIZE = 32
_EPOCHS = 5
_MIN_STEPS = 600
_N_VALIDATIONS = 10
_RATE = 2e-3
_EMBEDDING_RATE = 5e-3


def random_vectors(n_words: int, size: int) -> Tensor:
    return VECTOR_SCALE * torch.randn(n_words, size)


def network_logits(network: nn.Module, tokens: Tokens, max_tokens: int) -> Tensor:
    return apply(network, tokens.sequences(max_tokens), next(network.parameters()).device)


def fit_from_scratch(
    network: nn.Module,
    corpus: Corpus,
    stage: Stage,
    *,
    steps: int | None,
    max_tokens: int,
    seed: int,
) -> int:
    """Keeps the weights that do best on validation. Returns the steps taken."""
    extra = tokenise(corpus.tokeniser, nonsense(len(corpus.train), random.Random(seed)))
    lessons = Lessons.build(corpus, [extra])
    max_steps = max(_EPOCHS * len(corpus.train) // _BATCH_SIZE, _MIN_STEPS)
    schedule = Schedule(stage, max_steps=max_steps, steps=steps)
    fit(
        network,
        lessons.batches(batch_size=_BATCH_SIZE, max_tokens=max_tokens, seed=seed),
        lessons.loss,
        sparse_adam(network, rate=_RATE, embedding_rate=_EMBEDDING_RATE),
        schedule,
        validate=lambda: corpus.score(network_logits(network, corpus.valid.tokens, max_tokens)),
        validate_every=max_steps // _N_VALIDATIONS,
    )
    return schedule.n_steps
