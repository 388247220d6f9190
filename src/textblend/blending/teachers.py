"""Opening the teacher that a run names, and finding how much work it can do in the time."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textblend.blending.corpus import Corpus
from textblend.blending.recurrent_teacher import RecurrentTeacher
from textblend.blending.teacher import Teacher
from textblend.blending.teacher_file import SavedTeacher, load_teacher
from textblend.config import TrainConfig
from textblend.errors import TeacherError
from textblend.training.clock import Clock

_PROBE_TEXTS = 16
_MIN_TOKENS = 64
_MIN_TEXTS = 5000  # a teacher that cannot read this many once reads less of each
_TRAINING_COST = 3.5  # of a training step, in forward passes


def open_teacher(
    config: TrainConfig, texts: Sequence[str], device: torch.device, clock: Clock
) -> tuple[Teacher | None, SavedTeacher | None]:
    """The teacher, and what its file says of it if it is a finished one."""
    name = config.teacher
    if name == "none":
        return None, None
    if name == RecurrentTeacher.name:
        return RecurrentTeacher(device), None
    with clock.stage("Loading the teacher"):
        torch.manual_seed(config.seed)  # weights that a checkpoint lacks start at random
        if name != "auto" and Path(name).is_file():
            saved = load_teacher(Path(name), device, clock)
            return saved.teacher, saved
        if name.endswith(".tblend"):
            raise TeacherError(f"There is no teacher file {name}.")
        # transformers takes seconds to import, which the other teachers need not wait for.
        from textblend.blending.pretrained import choose_encoder, load_encoder
        from textblend.blending.transformer_teacher import TransformerTeacher

        if name == "auto":
            name = choose_encoder(texts, clock)
            clock.reporter.notice(f"Teacher: {name}")
        return TransformerTeacher(name, *load_encoder(name, clock), device), None


def seconds_per_token(teacher: Teacher, corpus: Corpus) -> float:
    probe = corpus.train.first(_PROBE_TEXTS)
    teacher.logits(probe.texts[:1])  # the first call pays for setting up
    start = time.perf_counter()
    teacher.logits(probe.texts)
    return (time.perf_counter() - start) / n_tokens(probe.tokens.lengths, teacher.max_tokens)


def affordable_length(teacher: Teacher, corpus: Corpus, n_forward_tokens: float) -> int:
    """How much of each text to train on, in the time that labelling so many tokens would take."""
    length, lengths = teacher.max_tokens, corpus.train.tokens.lengths[:_MIN_TEXTS]
    while (
        length >= 2 * _MIN_TOKENS and _TRAINING_COST * n_tokens(lengths, length) > n_forward_tokens
    ):
        length //= 2
    return length


def n_tokens(lengths: np.ndarray[Any, Any], max_tokens: int) -> int:
    """About how many tokens the teacher reads, going by the student's count."""
    return int(np.minimum(lengths + 2, max_tokens).sum())
