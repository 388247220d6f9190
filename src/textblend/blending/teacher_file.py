"""A finished teacher in a model file, to teach another student."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from textblend.blending.corpus import Corpus
from textblend.blending.recurrent_teacher import RecurrentTeacher
from textblend.blending.teacher import Teacher
from textblend.errors import TeacherError
from textblend.runtime import container
from textblend.training.clock import Clock, Reporter


def save_teacher(path: Path, teacher: Teacher, corpus: Corpus, seen: "SavedTeacher | None") -> None:
    head = teacher.head()
    weight, bias = (part.detach().cpu().numpy() for part in (head.weight, head.bias))
    weight, bias = corpus.outputs.export_head(weight, bias)
    metadata = {
        "role": "teacher",
        "architecture": teacher.architecture,
        "name": teacher.name,
        "task": corpus.task.name,
        "labels": corpus.labels,
        "max_tokens": teacher.max_tokens,
    }
    trained_on = seen.trained_on if seen else _digests(corpus.train.texts)
    tensors = {f"body.{name}": tensor for name, tensor in teacher.body().items()}
    tensors |= {"head": weight, "head_bias": bias, "trained_on": trained_on}
    container.write(path, metadata, tensors)


@dataclass(frozen=True, kw_only=True)
class SavedTeacher:
    path: Path
    teacher: Teacher
    task: str
    labels: list[str]
    head: npt.NDArray[np.float32]
    head_bias: npt.NDArray[np.float32]
    trained_on: npt.NDArray[np.uint64]

    def adopt(self, corpus: Corpus, reporter: Reporter) -> None:
        """Give the prepared teacher its trained head, with the corpus's labels in their order."""
        if self.task != corpus.task.name:
            raise TeacherError(
                f"The task of {self.path} is {self.task}, but the data's is {corpus.task.name}."
            )
        columns = {label: column for column, label in enumerate(self.labels)}
        names = self.labels if self.task == "score" else list(map(str, corpus.labels))
        if missing := [name for name in names if name not in columns]:
            raise TeacherError(f"{self.path} was not trained on the label {missing[0]!r}.")
        rows = [columns[name] for name in names]
        weight, bias = corpus.outputs.import_head(self.head[rows], self.head_bias[rows])
        head = self.teacher.head()
        if weight.shape != head.weight.shape:
            raise TeacherError(f"The parts of {self.path} do not fit together.")
        head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
        if self.task == "score" and self.labels != corpus.labels:
            reporter.notice(f"The teacher learnt {self.labels[0]!r}, not {corpus.labels[0]!r}.")
        if np.ptp(corpus.valid.weights) > 0:
            reporter.notice(
                "A saved teacher keeps the weights and balance that it was trained with, and "
                "passes them on. For others to take full effect, train a new one."
            )
        if n_seen := np.isin(_digests(corpus.valid.texts), self.trained_on).sum():
            reporter.notice(
                f"The teacher was trained on {n_seen:,} of the validation texts, which flatters "
                "the scores. The same data and --seed as then give the same split."
            )


def load_teacher(path: Path, device: torch.device, clock: Clock) -> SavedTeacher:
    if not container.is_teacher(container.read_metadata(path)):
        raise TeacherError(
            f"{path} is a student. Train it further with --from, "
            "or write a teacher with --save-teacher."
        )
    with container.loading(path):
        contents = container.read(path, teacher=True)
    try:
        return _from_file(path, *contents, device, clock)
    except (KeyError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise TeacherError(f"The parts of {path} do not fit together: {error}") from error


def _from_file(
    path: Path,
    metadata: dict[str, Any],
    tensors: container.Tensors,
    device: torch.device,
    clock: Clock,
) -> SavedTeacher:
    body = {name[5:]: tensor for name, tensor in tensors.items() if name.startswith("body.")}
    teacher: Teacher
    if metadata["architecture"] == RecurrentTeacher.architecture:
        teacher = RecurrentTeacher.from_body(body, device)
    elif metadata["architecture"] == "transformer":
        from textblend.blending.pretrained import unpack_encoder
        from textblend.blending.transformer_teacher import TransformerTeacher

        teacher = TransformerTeacher(str(metadata["name"]), *unpack_encoder(body, clock), device)
    else:
        raise TeacherError(f"The architecture of {path} is unknown. Upgrade textblend.")
    teacher.max_tokens = int(np.clip(metadata["max_tokens"], 8, teacher.max_tokens))
    labels = [str(label) for label in metadata["labels"]]
    return SavedTeacher(
        path=path,
        teacher=teacher,
        task=metadata["task"],
        labels=labels,
        head=tensors["head"].reshape(len(labels), -1),
        head_bias=tensors["head_bias"].reshape(len(labels)),
        trained_on=tensors["trained_on"],
    )


def _digests(texts: Sequence[str]) -> npt.NDArray[np.uint64]:
    hashes = (hashlib.blake2b(t.encode(errors="surrogatepass"), digest_size=8) for t in texts)
    return np.frombuffer(b"".join(found.digest() for found in hashes), "<u8")
