"""The student's lessons: labelled, unlabelled and augmented texts with the teacher's logits."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from textblend.blending.augment import Augmenter, nonsense
from textblend.blending.corpus import Corpus, Tokens, tokenise
from textblend.blending.loss import NO_LABEL
from textblend.blending.teacher import Teacher
from textblend.training.clock import Stage

_AUGMENTED_PER_TEXT = 100
_MAX_AUGMENTED = 150_000
_MAX_TOKENS = 100_000_000  # bounds memory, whatever the budget
_CHUNK_TOKENS = 16_000  # the clock is read between chunks
_WORDS_PER_TOKEN = 0.8
_NONSENSE_SHARE = 0.01


@dataclass(frozen=True)
class TransferSet:
    tokens: Tokens
    classes: Tensor  # (n_rows,), NO_LABEL where there is none
    teacher_logits: Tensor  # (n_rows, n_classes), zero where not scored
    scored: Tensor  # (n_rows,), whether the row has soft targets
    n_scored: int  # texts that the teacher read


def build_transfer_set(
    teacher: Teacher,
    corpus: Corpus,
    embeddings: Tensor,
    stage: Stage,
    *,
    n_scored: int | None,
    augment: bool,
    seed: int,
) -> TransferSet:
    """Has the teacher score `n_scored` texts, or as many as help and fit the stage.

    It reads the labelled texts first, then the unlabelled ones, then augmented ones. Teacher and
    student must see the same input (Beyer et al. 2022), so a labelled text too long for the
    teacher keeps its hard label alone, and other long texts are cropped for both.
    """
    train, rng = corpus.train, random.Random(seed)
    max_words = int(_WORDS_PER_TOKEN * teacher.max_tokens)
    sources = train.texts + corpus.unlabelled
    augmenter = Augmenter(sources, corpus.tokeniser, embeddings, max_words=max_words)
    readable = np.flatnonzero(train.tokens.lengths <= teacher.max_tokens)
    n_augmented = min(_AUGMENTED_PER_TEXT * len(sources), _MAX_AUGMENTED) if augment else 0

    def stream() -> Iterator[str]:
        yield from (train.texts[row] for row in readable)
        yield from (augmenter.window(text, rng) for text in corpus.unlabelled)
        while augment:
            yield augmenter.sample(rng)

    mean_length = np.minimum(train.tokens.lengths, teacher.max_tokens).mean() + 2
    most = n_scored
    if most is None:
        most = len(readable) + len(corpus.unlabelled) + n_augmented
        most = min(most, int(_MAX_TOKENS / mean_length))
    texts = islice(stream(), most)
    tokens, logits, done = [train.tokens], [torch.empty(0, corpus.n_classes)], 0
    while chunk := list(islice(texts, max(int(_CHUNK_TOKENS / mean_length), 1))):
        logits.append(teacher.logits(chunk))
        tokens.append(tokenise(corpus.tokeniser, chunk[max(len(readable) - done, 0) :]))
        done += len(chunk)
        stage.report(done, most, timed=n_scored is None)
        if n_scored is None and stage.elapsed() >= stage.seconds:
            break

    # Equal logits on nonsense teach the student not to be sure of it.
    n_nonsense = int(_NONSENSE_SHARE * (len(train) + done)) + 1 if augment else 0
    tokens.append(tokenise(corpus.tokeniser, [nonsense(rng) for _ in range(n_nonsense)]))

    joined = Tokens.join(tokens)
    rows = np.concatenate([readable[:done], np.arange(len(train), len(joined))])
    teacher_logits = torch.zeros(len(joined), corpus.n_classes)
    teacher_logits[rows[:done]] = torch.cat(logits)
    scored = torch.zeros(len(joined), dtype=torch.bool)
    scored[rows] = True
    classes = torch.full((len(joined),), NO_LABEL)
    classes[: len(train)] = torch.from_numpy(train.classes)
    return TransferSet(joined, classes, teacher_logits, scored, done)
