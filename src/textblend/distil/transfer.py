"""The transfer set: labelled, unlabelled and augmented texts, with the teacher's logits."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from textblend.distil.augment import Augmenter
from textblend.supervised.dataset import Dataset
from textblend.teachers.protocol import Teacher
from textblend.training import distributed
from textblend.training.batches import draw_rows
from textblend.training.checkpoints import State
from textblend.training.clock import Stage

_AUGMENTED_PER_TEXT = 100
_MAX_AUGMENTED = 150_000
_MAX_CHARACTERS = 400_000_000  # bounds memory, whatever the budget
_MAX_LOGITS = 200_000_000  # likewise
# The clock is read between chunks. Each is a share of those before it, which bounds an overrun.
_MIN_CHUNK_CHARACTERS, _MAX_CHUNK_CHARACTERS, _CHUNK_SHARE = 8_000, 64_000, 0.2
_CHARACTERS_PER_TEXT = 10  # what a text costs the teacher besides its own
_WORDS_PER_TOKEN = 0.8

_Lesson = tuple[int | None, str]  # a text, after its row if it is a training text


@dataclass(frozen=True)
class TransferSet:
    """What the teacher has read. It is text, so students of any vocabulary can share it."""

    texts: list[str] = field(default_factory=list)  # those that are not training texts
    rows: list[int] = field(default_factory=list)  # counting the training texts, then `texts`
    logits: list[Tensor] = field(default_factory=list)  # of `rows`, in parts


def build_transfer_set(
    teacher: Teacher,
    dataset: Dataset,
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
    Without `augment`, the teacher scores every labelled text, as in Pahwa (2018).
    """
    train, rng = dataset.train, random.Random(seed)
    max_words = int(_WORDS_PER_TOKEN * teacher.max_tokens)
    sources = train.texts + dataset.unlabelled
    drawn = sources
    if dataset.draws is not None:  # a label that is drawn more often is augmented more often too
        epoch = draw_rows(dataset.draws, np.random.default_rng(seed))
        drawn = [train.texts[row] for row in epoch.tolist()] + dataset.unlabelled
    augmenter = Augmenter(drawn, dataset.tokeniser, embeddings, max_words=max_words)
    readable = np.flatnonzero(train.tokens.lengths <= (teacher.max_tokens if augment else np.inf))
    n_augmented = min(_AUGMENTED_PER_TEXT * len(sources), _MAX_AUGMENTED) if augment else 0

    def stream() -> Iterator[_Lesson]:
        yield from ((None, augmenter.window(text, rng)) for text in dataset.unlabelled)
        yield from ((row, train.texts[row]) for row in readable.tolist())
        while augment:
            yield None, augmenter.sample(rng)

    saved = stage.restore()
    earlier = saved["logits"] if saved else torch.empty(0, dataset.n_classes)
    if stage.was_finished:
        n_scored = len(earlier)
    wanted = len(dataset.unlabelled) + len(readable) + n_augmented
    most = min(wanted, _MAX_LOGITS // dataset.n_classes) if n_scored is None else n_scored
    logits = [earlier]
    texts: list[str] = []
    rows: list[int] = []
    new_rows, n_characters = count(len(train)), 0

    def state() -> State:
        return {"logits": torch.cat(logits)}

    for chunk in _chunks(islice(stream(), most)):
        texts += [text for row, text in chunk if row is None]
        rows += [next(new_rows) if row is None else row for row, _ in chunk]
        n_characters += sum(len(text) for row, text in chunk if row is None)
        if len(rows) <= len(earlier):  # the seed gives the same texts as before the interruption
            stage.restore_time()
            continue
        logits.append(distributed.map_sharded(teacher.logits, [text for _, text in chunk]))
        stage.report(len(rows), most, timed=n_scored is None)
        is_enough = stage.elapsed() >= stage.seconds or n_characters >= _MAX_CHARACTERS
        if n_scored is None and is_enough:
            break
        stage.save(state)
    stage.save(state, finished=True)
    if len(rows) < len(dataset.unlabelled):
        stage.reporter.notice(
            f"The teacher read {len(rows):,} of the {len(dataset.unlabelled):,} unlabelled texts."
        )
    return TransferSet(texts, rows, logits)


def _chunks(training_set: Iterable[_Lesson]) -> Iterator[list[_Lesson]]:
    chunk, size, before = [], 0, 0
    for lesson in training_set:
        chunk.append(lesson)
        size += len(lesson[1]) + _CHARACTERS_PER_TEXT
        if size >= min(max(_CHUNK_SHARE * before, _MIN_CHUNK_CHARACTERS), _MAX_CHUNK_CHARACTERS):
            yield chunk
            chunk, size, before = [], 0, before + size
    if chunk:
        yield chunk
