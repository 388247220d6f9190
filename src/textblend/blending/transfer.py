"""The student's lessons: labelled, unlabelled and augmented texts with the teacher's logits."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from textblend.blending.augment import Augmenter
from textblend.blending.corpus import Corpus, Tokens, tokenise
from textblend.blending.loss import NO_LABEL, padded_classes
from textblend.blending.nonsense import nonsense
from textblend.blending.teacher import Teacher
from textblend.training.clock import Stage

_AUGMENTED_PER_TEXT = 100
_MAX_AUGMENTED = 150_000
_MAX_TOKENS = 100_000_000  # bounds memory, whatever the budget
_CHUNK_CHARACTERS = 64_000  # the clock is read between chunks
_CHARACTERS_PER_TEXT = 10  # what a text costs the teacher besides its own
_WORDS_PER_TOKEN = 0.8

_Lesson = tuple[int | None, str]  # a text, after its row if it is a training text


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

    It reads the unlabelled texts first, then the labelled ones, then augmented ones. Teacher and
    student must see the same input (Beyer et al. 2022), so a labelled text too long for the
    teacher keeps its hard label alone, and other long texts are cropped for both.
    """
    train, rng = corpus.train, random.Random(seed)
    max_words = int(_WORDS_PER_TOKEN * teacher.max_tokens)
    sources = train.texts + corpus.unlabelled
    augmenter = Augmenter(sources, corpus.tokeniser, embeddings, max_words=max_words)
    readable = np.flatnonzero(train.tokens.lengths <= teacher.max_tokens)
    n_augmented = min(_AUGMENTED_PER_TEXT * len(sources), _MAX_AUGMENTED) if augment else 0

    def stream() -> Iterator[_Lesson]:
        yield from ((None, augmenter.window(text, rng)) for text in corpus.unlabelled)
        yield from ((row, train.texts[row]) for row in readable.tolist())
        while augment:
            yield None, augmenter.sample(rng)

    most = len(corpus.unlabelled) + len(readable) + n_augmented if n_scored is None else n_scored
    tokens, logits = [train.tokens], [torch.empty(0, corpus.n_classes)]
    rows: list[int] = []
    new_rows, n_tokens = count(len(train)), 0
    for chunk in _chunks(islice(stream(), most)):
        logits.append(teacher.logits([text for _, text in chunk]))
        tokens.append(tokenise(corpus.tokeniser, [text for row, text in chunk if row is None]))
        rows += [next(new_rows) if row is None else row for row, _ in chunk]
        n_tokens += len(tokens[-1].ids)
        stage.report(len(rows), most, timed=n_scored is None)
        if n_scored is None and (stage.elapsed() >= stage.seconds or n_tokens >= _MAX_TOKENS):
            break
    if len(rows) < len(corpus.unlabelled):
        stage.reporter.notice(
            f"The teacher read {len(rows):,} of the {len(corpus.unlabelled):,} unlabelled texts."
        )
    if augment:
        tokens.append(tokenise(corpus.tokeniser, nonsense(len(train) + len(rows), rng)))

    joined = Tokens.join(tokens)
    teacher_logits = torch.zeros(len(joined), corpus.n_classes)  # nonsense keeps equal logits
    teacher_logits[rows] = torch.cat(logits)
    classes = padded_classes(train.classes, len(joined))
    scored = classes == NO_LABEL
    scored[rows] = True
    return TransferSet(joined, classes, teacher_logits, scored, len(rows))


def _chunks(lessons: Iterable[_Lesson]) -> Iterator[list[_Lesson]]:
    chunk, size = [], 0
    for lesson in lessons:
        chunk.append(lesson)
        size += len(lesson[1]) + _CHARACTERS_PER_TEXT
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
