"""The transfer set: labelled, unlabelled and augmented texts, with the teacher's logits."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import numpy.typing as npt
import torch

from textblend.distil.augment import Augmenter
from textblend.networks.inputs import Tokens
from textblend.settings import Settings
from textblend.supervised.dataset import Dataset
from textblend.supervised.training_set import TransferSet
from textblend.supervised.vectors import StartingVectors
from textblend.tasks import Floats
from textblend.teachers.protocol import Labeller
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

_Row = tuple[int | None, str]  # its index if it is a training text, and the text


@dataclass(frozen=True)
class Embedded:
    """The rows and the transfer set as a frozen encoder has read them, in cross-validation."""

    train: Floats  # (n_rows, n_views, size)
    valid: Floats
    texts: list[str]  # unlabelled and augmented
    tokens: Tokens
    others: Floats  # (len(texts), n_views, size)
    folds: npt.NDArray[np.intp]  # the fold whose rows each of `texts` was made from, if any


def build_transfer_set(
    teacher: Labeller,
    dataset: Dataset,
    vectors: StartingVectors | None,
    settings: Settings,
    stage: Stage,
) -> TransferSet:
    """Have the teacher label `n_scored` texts, or as many as are useful and fit the stage.

    It reads the unlabelled texts first, then the labelled ones, then augmented ones. Teacher and
    student must see the same input (Beyer et al. 2022), so a labelled text too long for the
    teacher keeps its hard label alone, and other long texts are cropped for both.
    Without `augment`, the teacher scores every labelled text, as in Pahwa (2018).
    """
    n_scored, augment, seed = settings.fixed.n_scored, settings.augment, settings.seed
    train, rng = dataset.train, random.Random(seed)
    max_words = int(_WORDS_PER_TOKEN * teacher.max_tokens)
    sources = train.texts + dataset.unlabelled
    drawn = sources
    if dataset.draws is not None:  # a label that is drawn more often is augmented more often too
        epoch = draw_rows(dataset.draws, np.random.default_rng(seed))
        drawn = [train.texts[row] for row in epoch.tolist()] + dataset.unlabelled
    augmenter = Augmenter(
        dataset.tokeniser,
        vectors if augment else None,
        max_words=max_words,
        is_bold=teacher.is_calibrated,
    )
    readable = np.flatnonzero(train.tokens.lengths <= (teacher.max_tokens if augment else np.inf))
    n_augmented = min(_AUGMENTED_PER_TEXT * len(sources), _MAX_AUGMENTED) if augment else 0

    def stream() -> Iterator[_Row]:
        yield from ((None, augmenter.window(text, rng)) for text in dataset.unlabelled)
        yield from ((row, train.texts[row]) for row in readable.tolist())
        while augment:
            yield None, augmenter.sample(drawn, rng)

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
    if teacher.check_answers:
        teacher.check_answers()
    stage.save(state, finished=True)
    if len(rows) < len(dataset.unlabelled):
        stage.reporter.notice(
            f"The teacher read {len(rows):,} of the {len(dataset.unlabelled):,} unlabelled texts."
        )
    return TransferSet(texts, rows, logits, teacher.is_calibrated)


def _chunks(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    chunk, size, before = [], 0, 0
    for row in rows:
        chunk.append(row)
        size += len(row[1]) + _CHARACTERS_PER_TEXT
        if size >= min(max(_CHUNK_SHARE * before, _MIN_CHUNK_CHARACTERS), _MAX_CHUNK_CHARACTERS):
            yield chunk
            chunk, size, before = [], 0, before + size
    if chunk:
        yield chunk
