"""The texts of one run, with their targets, their weights and the student's tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile
from typing import Self

import numpy as np
import numpy.typing as npt
import torch
from scipy import sparse
from torch import Tensor

from textblend.blending.imbalance import weigh
from textblend.blending.targets import Outputs
from textblend.blending.tasks import TASKS, Floats, Task
from textblend.config import TrainConfig
from textblend.data.examples import Examples
from textblend.runtime.encoding import encode_texts
from textblend.runtime.model import Label, Model
from textblend.text.tokeniser import CONTINUATION, Tokeniser
from textblend.text.vocabulary import build_vocabulary
from textblend.training.batches import Rows, TokenIds, head_and_tail

_VOCABULARY_CHARACTERS = 50_000_000  # more text than this hardly changes the commonest words


@dataclass(frozen=True)
class Tokens:
    """Many texts' token ids end to end. Text i is `ids[offsets[i] : offsets[i + 1]]`."""

    ids: npt.NDArray[np.int32]
    offsets: npt.NDArray[np.int64]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([[0], *(part.lengths for part in parts)])
        return cls(np.concatenate([part.ids for part in parts]), lengths.cumsum())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> npt.NDArray[np.int64]:
        return np.diff(self.offsets)

    def part(self, start: int, stop: int) -> "Tokens":
        offsets = self.offsets[start : stop + 1]
        return Tokens(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, rows: Rows) -> "Tokens":
        return Tokens.join([self.part(row, row + 1) for row in rows.tolist()])

    def sequences(self, max_tokens: int, rows: Rows | None = None) -> list[TokenIds]:
        rows = np.arange(len(self)) if rows is None else rows
        bounds = zip(self.offsets[rows].tolist(), self.offsets[rows + 1].tolist(), strict=True)
        return [head_and_tail(self.ids[start:end], max_tokens) for start, end in bounds]


def tokenise(tokeniser: Tokeniser, texts: Sequence[str]) -> Tokens:
    # Python keeps the UTF-8 that the C core asks for, so it is asked of a copy that soon goes.
    return Tokens(*encode_texts(tokeniser, (t if t.isascii() else t + " " for t in texts)))


@dataclass(frozen=True)
class Split:
    """Labelled texts in random order, so that the first n are a fair sample."""

    texts: list[str]
    targets: sparse.csr_matrix  # (n_texts, n_classes)
    weights: Floats  # (n_texts,)
    tokens: Tokens

    def __len__(self) -> int:
        return len(self.texts)

    def first(self, n: int) -> "Split":
        return Split(self.texts[:n], self.targets[:n], self.weights[:n], self.tokens.part(0, n))

    def batch(self, rows: Rows, device: torch.device) -> tuple[Tensor, Tensor]:
        """The targets, (n_rows, n_classes), and the weights of these rows."""
        targets = torch.from_numpy(self.targets[rows].toarray())
        return targets.to(device), torch.from_numpy(self.weights[rows]).to(device)

    @cached_property
    def dense_targets(self) -> Floats:
        return np.asarray(self.targets.toarray())


@dataclass(frozen=True, kw_only=True)
class Corpus:
    task: Task
    outputs: Outputs
    tokeniser: Tokeniser
    train: Split
    valid: Split
    draws: Floats | None  # how often each training row comes in an epoch, if not once
    unlabelled: list[str]

    @property
    def labels(self) -> list[Label]:
        return self.outputs.labels

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    def neutral_logits(self) -> Tensor:
        means = np.asarray(self.train.targets.mean(axis=0), np.float32).ravel()
        return torch.from_numpy(self.task.neutral_logits(means))

    def score(self, outputs: npt.ArrayLike) -> float:
        """The task's metric, from the validation rows' logits or a model's outputs for them."""
        valid = self.valid
        return self.task.score(np.asarray(outputs), valid.dense_targets, valid.weights)


def _counting_cost(text: str) -> int:
    """In ASCII characters. Other scripts take several times as long to fold and count."""
    return len(text) + 4 * (len(text.encode(errors="replace")) - len(text))


def build_corpus(
    train: Examples,
    valid: Examples,
    unlabelled: Sequence[str],
    config: TrainConfig,
    *,
    pieces: Sequence[str] = (),
    known_vocabulary: Sequence[str] = (),
    start: Model | None = None,
) -> Corpus:
    """Shuffles and tokenises. A model to `start` from keeps its token ids and its columns."""
    rng = random.Random(config.seed)
    train, valid = (rows.take(rng.sample(range(len(rows)), len(rows))) for rows in (train, valid))
    unlabelled = rng.sample(unlabelled, len(unlabelled))
    train_weights, valid_weights, draws = weigh(train, valid, config)

    texts = train.texts + unlabelled
    costs = accumulate(map(_counting_cost, texts))
    n_counted = sum(1 for _ in takewhile(lambda cost: cost <= _VOCABULARY_CHARACTERS, costs)) + 1
    vocabulary = build_vocabulary(texts[:n_counted], pieces=pieces, max_size=config.vocabulary_size)
    tokeniser = Tokeniser(_extended(known_vocabulary, vocabulary))
    outputs = Outputs.of(train, start)

    def split(rows: Examples, weights: Floats) -> Split:
        return Split(rows.texts, outputs.encode(rows), weights, tokenise(tokeniser, rows.texts))

    return Corpus(
        task=TASKS[train.task],
        outputs=outputs,
        tokeniser=tokeniser,
        train=split(train, train_weights),
        valid=split(valid, valid_weights),
        draws=draws,
        unlabelled=unlabelled,
    )


def _extended(known: Sequence[str], wanted: list[str]) -> list[str]:
    """`known`, then the wanted entries that have a new character. No other word is cut anew."""
    if not known:
        return wanted
    old = set(known)
    added = [p for p in wanted if p not in old and not old.issuperset(p.removeprefix(CONTINUATION))]
    return [*known, *added]
