"""Any saved model as a teacher."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from textblend.errors import TeacherError
from textblend.inference.ensemble import label_columns, members_of
from textblend.inference.loading import load
from textblend.inference.network import NetworkModel, look_up_vectors, word_vectors
from textblend.progress import Reporter
from textblend.runtime.building import dequantise
from textblend.runtime.model import Model, logits_of
from textblend.runtime.overlap import TextSketch
from textblend.runtime.table_model import TableModel
from textblend.supervised.dataset import Dataset
from textblend.text.tokeniser import UNK_ID
from textblend.training.clock import Stage

_TABLE_TOKENS = 2048  # a table model reads all of a text, and a student in training this much
_CHARACTERS_PER_TOKEN = 5


class SavedTeacher:
    is_trained = True

    def __init__(self, path: Path, device: torch.device, reporter: Reporter) -> None:
        self.name, self.model = str(path), load(path)
        self._device, self._reporter = device, reporter
        self._members = sorted(members_of(self.model), key=lambda member: -member.weight)
        self._precision = "float32"
        self._voices = self._open()
        self._noticed: set[str] = set()
        self.is_quick = all(voice.is_quick for voice in self._voices)
        self.max_tokens = max(voice.max_tokens for voice in self._voices)

    def pieces(self) -> list[str]:
        return self._lexical().pieces()

    def prepare(self, dataset: Dataset, *, precision: str, seed: int) -> None:
        task, labels = self.model.task, list(map(str, self.model.labels))
        if task != dataset.task.name:
            raise TeacherError(
                f"The task of {self.name} is {task}, but the data's is {dataset.task.name}."
            )
        known = set(labels)
        missing = [name for name in map(str, dataset.labels) if name not in known]
        if missing and task != "score":
            raise TeacherError(f"{self.name} was not trained on the label {missing[0]!r}.")
        self._columns, self._outputs = label_columns(self.model, dataset.labels), dataset.columns
        if precision != self._precision:
            self._precision = precision
            self._voices = self._open()
        if missing:
            self._notice(f"The teacher learnt {labels[0]!r}, not {missing[0]!r}.")
        if np.ptp(dataset.valid.weights) > 0:
            self._notice(
                "A saved teacher keeps the weights and balance that it was trained with, and "
                "passes them on. For others to take full effect, train a new one."
            )
        if share := TextSketch(dataset.valid.texts).share_seen_by(self.model):
            self._notice(
                f"The teacher was trained on about {share:.0%} of the validation texts, which "
                "flatters the scores. Give --valid rows that it has not seen."
            )

    def fit(self, dataset: Dataset, stage: Stage, steps: int | None) -> int:
        return 0

    def to_model(self, dataset: Dataset) -> Model:
        return self.model

    def freeze(self) -> None:
        pass

    def logits(self, texts: Sequence[str]) -> Tensor:
        if not texts:
            return torch.zeros(0, len(self._columns))
        pairs = zip(self._voices, self._members, strict=True)
        found = torch.stack([voice.logits(texts)[:, member.columns] for voice, member in pairs])
        weights = found.new_tensor([member.weight for member in self._members])
        mean = mean_logits(found, weights[:, None, None], self.model.task)[:, self._columns]
        return ((mean - self._outputs.mean) / self._outputs.scale).float()

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        return self._lexical().word_vectors(pieces)

    def n_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.model.file.tensors.values())

    def _open(self) -> list["_Voice"]:
        return [_voice(member.model, self._device, self._precision) for member in self._members]

    def _lexical(self) -> "_Voice":
        """The heaviest member that reads words."""
        return next((voice for voice in self._voices if voice.reads_words), self._voices[0])

    def _notice(self, message: str) -> None:
        if message not in self._noticed:
            self._noticed.add(message)
            self._reporter.notice(message)


def mean_logits(logits: Tensor, weights: Tensor, task: str) -> Tensor:
    """The logits of the members' mean probability. `logits`: (n_members, n_texts, n_labels)."""
    if task == "score" or len(logits) == 1:
        return (weights * logits).sum(dim=0)
    if task == "single":
        return (weights.log() + logits.log_softmax(dim=2)).logsumexp(dim=0)
    yes, no = (weights.log() + functional.logsigmoid(side) for side in (logits, -logits))
    return yes.logsumexp(dim=0) - no.logsumexp(dim=0)


@dataclass(frozen=True, kw_only=True)
class _Voice:
    """What one member, of whichever kind, has to give."""

    logits: Callable[[Sequence[str]], Tensor]  # (n_texts, n_labels), float64
    pieces: Callable[[], list[str]]
    word_vectors: Callable[[Sequence[str]], Tensor]
    max_tokens: int
    is_quick: bool
    reads_words: bool = True


def _voice(model: Model, device: torch.device, precision: str) -> _Voice:
    if isinstance(model, TableModel):
        return _table_voice(model)
    if isinstance(model, NetworkModel):
        return _network_voice(model, device)
    return _transformer_voice(model, device, precision)


def _table_voice(model: TableModel) -> _Voice:
    vectors, tokeniser = torch.from_numpy(dequantise(model)[0].embeddings), model.student.tokeniser

    return _Voice(
        logits=lambda texts: torch.from_numpy(logits_of(model.outputs(texts), model.task)),
        pieces=lambda: tokeniser.vocabulary[UNK_ID + 1 :],
        word_vectors=lambda pieces: look_up_vectors(vectors, tokeniser, pieces),
        max_tokens=_TABLE_TOKENS,
        is_quick=True,
    )


def _network_voice(model: NetworkModel, device: torch.device) -> _Voice:
    inputs = model.inputs
    reads_words = inputs.architecture.reads == "tokens"
    return _Voice(
        logits=model.runner.on(device).logits,
        pieces=lambda: list(inputs.vocabulary[UNK_ID + 1 :]) if reads_words else [],
        word_vectors=lambda pieces: word_vectors(model.network, inputs, pieces),
        max_tokens=math.ceil(inputs.max_length / (1 if reads_words else _CHARACTERS_PER_TOKEN)),
        is_quick=reads_words,
        reads_words=reads_words,
    )


def _transformer_voice(model: Model, device: torch.device, precision: str) -> _Voice:
    # transformers takes seconds to import, which the other teachers need not wait for.
    from textblend.inference.transformer import TransformerModel
    from textblend.teachers.transformer import TransformerTeacher

    assert isinstance(model, TransformerModel)
    teacher = TransformerTeacher.frozen_copy(model, device, precision)
    runner = dataclasses.replace(
        model.runner, network=teacher.network, device=device, precision=precision
    )
    return _Voice(
        logits=runner.logits,
        pieces=teacher.pieces,
        word_vectors=teacher.word_vectors,
        max_tokens=model.max_tokens,
        is_quick=False,
    )
