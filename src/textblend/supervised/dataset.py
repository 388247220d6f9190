"""The texts of one run, with their targets, their weights and the student's tokens."""

import dataclasses
import random
from array import array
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

from textblend.data.examples import Examples, shares
from textblend.data.split import strata
from textblend.networks.batches import Rows
from textblend.networks.inputs import Inputs, Tokens, tokenise
from textblend.runtime.model import Label, Model
from textblend.settings import TrainConfig
from textblend.supervised.calibration import ValidationTargets
from textblend.supervised.imbalance import weigh_rows
from textblend.tasks import TASKS, Floats, Task
from textblend.text.near_copies import Groups, group_near_copies
from textblend.text.privacy import has_long_number
from textblend.text.tokeniser import CONTINUATION, Tokeniser, spell
from textblend.text.vocabulary import build_vocabulary

_VOCABULARY_CHARACTERS = 50_000_000  # more text than this hardly changes the commonest words
_SAMPLE_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class OutputColumns:
    """What a network's outputs stand for. A score is `mean + scale * output`."""

    labels: list[Label]
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, examples: Examples, start: Model | None = None) -> Self:
        """The labels of `start`, a model to train further, keep their columns."""
        known = start.labels if start else []
        if examples.task == "score":
            scores = np.array(examples.targets, np.float64)
            name = (*known, *examples.labels())[0]
            # A few corrections can be all alike, and then say nothing of the scale.
            seen = np.append(scores, start.predict(examples.texts[:1000])) if start else scores
            return cls([name], float(scores.mean()), float(seen.std()) if np.ptp(seen) else 1.0)
        by_name: dict[str, Label] = {}
        for label in (*known, *examples.labels()):
            by_name.setdefault(str(label), label)
        is_mixed = len(set(map(type, by_name.values()))) > 1
        return cls(list(by_name if is_mixed else by_name.values()))

    def encode(self, examples: Examples) -> sparse.csr_matrix:
        """(n_rows, n_labels) float32. A label that has no column is left out.

        Where there is one right answer and it has no column, the row is all zeros.
        """
        if examples.task == "score":
            scores = (np.array(examples.targets, np.float64) - self.mean) / self.scale
            return sparse.csr_matrix(scores[:, None], dtype=np.float32)
        numbers = {str(label): number for number, label in enumerate(self.labels)}
        values, columns, ends = array("f"), array("i"), array("q", [0])
        for target in examples.targets:
            found = shares(target)
            if examples.task == "single" and str(max(found, key=found.__getitem__)) not in numbers:
                found = {}
            for label, share in found.items():
                if (column := numbers.get(str(label))) is not None:
                    columns.append(column)
                    values.append(share)
            ends.append(len(columns))
        shape = len(examples), len(numbers)
        return sparse.csr_matrix((values, columns, ends), shape=shape, dtype=np.float32)

    def export(self, outputs: Floats) -> Floats:
        """A network's outputs, in the user's own units."""
        return outputs * self.scale + self.mean

    def export_head(self, weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """A network's last layer, in the user's own units."""
        return weight * self.scale, bias * self.scale + self.mean

    def import_head(self, weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        return weight / self.scale, (bias - self.mean) / self.scale


@dataclass(frozen=True)
class Split:
    """Labelled texts in random order, so that the first n are a fair sample."""

    texts: list[str]
    targets: sparse.csr_matrix  # (n_texts, n_classes)
    weights: Floats  # (n_texts,)
    tokens: Tokens
    groups: Groups  # (n_texts,): near copies share a number

    def __len__(self) -> int:
        return len(self.texts)

    def first(self, n: int) -> "Split":
        tokens = self.tokens.part(0, n)
        return Split(self.texts[:n], self.targets[:n], self.weights[:n], tokens, self.groups[:n])

    def batch(self, rows: Rows, device: torch.device) -> tuple[Tensor, Tensor]:
        """The targets, (n_rows, n_classes), and the weights of these rows."""
        targets = torch.from_numpy(self.targets[rows].toarray())
        return targets.to(device), torch.from_numpy(self.weights[rows]).to(device)

    @cached_property
    def dense_targets(self) -> Floats:
        return np.asarray(self.targets.toarray())


@dataclass(frozen=True, kw_only=True)
class Dataset:
    task: Task
    columns: OutputColumns
    tokeniser: Tokeniser
    train: Split
    valid: Split
    wider_valid: Split | None = None  # starts with `valid`, and is for calibrating table students
    draws: Floats | None  # how often each training row comes in an epoch, if not once
    unlabelled: list[str]
    groups: Groups  # of the training texts, then of the unlabelled ones whose words were counted

    @property
    def labels(self) -> list[Label]:
        return self.columns.labels

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @property
    def valid_targets(self) -> ValidationTargets:
        return ValidationTargets(self.task, self.valid.dense_targets, self.valid.weights)

    def tokens(self, split: Split, inputs: Inputs) -> Tokens:
        return split.tokens if inputs.tokeniser is self.tokeniser else inputs.encode(split.texts)

    def sample(self) -> list[str]:
        """Enough of the texts to tell which words and characters are common."""
        return _first_texts(self.train.texts + self.unlabelled, _SAMPLE_CHARACTERS)

    def smaller_vocabulary(self, pieces: Sequence[str], size: int) -> list[str]:
        texts = self.sample()
        groups = self.groups[: len(texts)]
        return build_vocabulary(texts, pieces=pieces, max_size=size, groups=groups)

    def with_tokeniser(self, tokeniser: Tokeniser) -> "Dataset":
        if tokeniser is self.tokeniser:
            return self
        train, wider = (
            dataclasses.replace(split, tokens=tokenise(tokeniser, split.texts))
            for split in (self.train, self.widened().valid)
        )
        valid = wider.first(len(self.valid))
        return dataclasses.replace(
            self, tokeniser=tokeniser, train=train, valid=valid, wider_valid=wider
        )

    def widened(self) -> "Dataset":
        return dataclasses.replace(self, valid=self.wider_valid or self.valid)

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


def _first_texts(texts: list[str], most: int) -> list[str]:
    costs = accumulate(map(_counting_cost, texts))
    return texts[: sum(1 for _ in takewhile(lambda cost: cost <= most, costs)) + 1]


def learn_vocabulary(
    texts: list[str], pieces: Sequence[str], max_size: int, groups: Groups | None = None
) -> list[str]:
    counted = _first_texts(texts, _VOCABULARY_CHARACTERS)
    groups = group_near_copies(counted) if groups is None else groups[: len(counted)]
    return build_vocabulary(counted, pieces=pieces, max_size=max_size, groups=groups)


def _groups(train: Examples, unlabelled: list[str]) -> Groups:
    """Unlabelled files often repeat the training rows, so the two are grouped together."""
    counted = _first_texts(train.texts + unlabelled, _VOCABULARY_CHARACTERS)
    if len(counted) <= len(train) and train.groups:
        return np.array(train.groups)
    return group_near_copies(max(counted, train.texts, key=len), strata(train))


def build_dataset(
    train: Examples,
    valid: Examples,
    unlabelled: Sequence[str],
    config: TrainConfig,
    *,
    pieces: Sequence[str] = (),
    known_vocabulary: Sequence[str] = (),
    start: Model | None = None,
) -> Dataset:
    """Shuffles and tokenises. A model to `start` from keeps its token ids and its columns."""
    rng = random.Random(config.seed)
    train, valid = (rows.take(rng.sample(range(len(rows)), len(rows))) for rows in (train, valid))
    unlabelled = rng.sample(unlabelled, len(unlabelled))
    train_weights, valid_weights, draws = weigh_rows(train, valid, config)

    groups = _groups(train, unlabelled)
    vocabulary = learn_vocabulary(train.texts + unlabelled, pieces, config.vocabulary_size, groups)
    tokeniser = Tokeniser(_extended(known_vocabulary, vocabulary))
    outputs = OutputColumns.of(train, start)

    def split(rows: Examples, weights: Floats, groups: Groups) -> Split:
        tokens = tokenise(tokeniser, rows.texts)
        return Split(rows.texts, outputs.encode(rows), weights, tokens, groups)

    return Dataset(
        task=TASKS[train.task],
        columns=outputs,
        tokeniser=tokeniser,
        train=split(train, train_weights, groups[: len(train)]),
        valid=split(valid, valid_weights, np.arange(len(valid))),
        draws=draws,
        unlabelled=unlabelled,
        groups=groups,
    )


def _extended(known: Sequence[str], wanted: list[str]) -> list[str]:
    """`known`, then the wanted entries that it cannot spell, or only letter by letter.

    Other words keep their pieces, and so their meaning to the model. A model from before the
    privacy floor may hold long numbers. Their places are left unused.
    """
    if not known:
        return wanted
    known = [f"[UNUSED:{i:x}]" if has_long_number(p) else p for i, p in enumerate(known)]
    old = set(known)

    def is_new(entry: str) -> bool:
        letters = entry.removeprefix(CONTINUATION)
        return not old.issuperset(letters) or 2 * len(list(spell(letters, old))) > len(letters)

    return [*known, *(entry for entry in wanted if entry not in old and is_new(entry))]
