"""Opening the teacher that a run names, and finding how much work it can do in the time."""

import time
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textblend.architectures import ARCHITECTURES
from textblend.distil.run import MAX_VALID, Run
from textblend.errors import ConfigError, TeacherError
from textblend.inference.loading import is_language_model
from textblend.supervised.dataset import Dataset
from textblend.teachers.network import NetworkTeacher
from textblend.teachers.protocol import Layered, Teacher
from textblend.teachers.saved import SavedTeacher
from textblend.teachers.ulmfit import UlmfitTeacher
from textblend.training.checkpoints import State
from textblend.training.device import best_precision

_NAMES = ("auto", "none", *ARCHITECTURES)
_PROBE_TEXTS = 16
_MIN_TOKENS = 64
_MIN_TEXTS = 5000  # a teacher that cannot read this many once reads less of each
_TRAINING_COST = 3.5  # of a training step, in forward passes
_VALIDATION_SHARE, _TRAINING_SHARE = 0.06, 0.5  # of the time left


def open_teacher(run: Run, texts: Sequence[str]) -> Teacher | None:
    name, clock = run.plan.teacher, run.clock
    is_file = name not in _NAMES and Path(name).is_file()
    if run.plan.backward_teacher and not (is_file and is_language_model(name)):
        raise ConfigError("--backward-teacher goes with a language model as --teacher.")
    if name == "none":
        return None
    if name in ARCHITECTURES:
        return NetworkTeacher(run.plan, run.device)
    with clock.stage("Loading the teacher"):
        torch.manual_seed(run.plan.seed)  # unused weights that a checkpoint lacks are random
        if is_file and is_language_model(name):
            return UlmfitTeacher(run)
        if is_file:
            return SavedTeacher(Path(name), run.device, clock.reporter)
        if name.endswith(".tblend"):
            raise TeacherError(f"There is no teacher file {name}.")
        _check_spelling(name)
        # transformers takes seconds to import, which the other teachers need not wait for.
        from textblend.teachers.huggingface import choose_encoder, load_encoder
        from textblend.teachers.transformer import TransformerTeacher

        if name == "auto":
            name = choose_encoder(texts, clock)
            clock.reporter.notice(f"Teacher: {name}")
            run.decide(teacher=name)
        encoder = load_encoder(name, clock)
        return TransformerTeacher(
            name, encoder, run.device, batch_size=run.plan.batch_size, reporter=clock.reporter
        )


def _check_spelling(name: str) -> None:
    """A slip in one of our own names would otherwise be looked for on the Hub."""
    if name in _NAMES or "/" in name or Path(name).exists():
        return
    if near := get_close_matches(name.lower(), _NAMES, n=1, cutoff=0.75):
        raise TeacherError(f"There is no teacher {name!r}. Did you mean {near[0]}?")


def size_up(teacher: Teacher, dataset: Dataset, run: Run) -> int:
    """Prepares and times the teacher, and sets how much of a text it reads and which layers learn.

    Returns how many validation rows there is time for.
    """
    plan, clock = run.plan, run.clock

    def prepare(precision: str) -> None:
        torch.manual_seed(plan.seed)
        teacher.prepare(dataset, precision=precision, seed=plan.seed)

    def measure() -> State:
        precision = plan.precision or best_precision(run.device)
        prepare(precision)
        n_tokens = clock.remaining() / _seconds_per_token(teacher, dataset)
        length = min(plan.teacher_max_tokens or teacher.max_tokens, teacher.max_tokens)
        if not (
            plan.teacher_max_tokens or teacher.is_trained or "max_length" in plan.teacher_sizes
        ):
            length = affordable_length(teacher, dataset, _TRAINING_SHARE * n_tokens)
        per_text = _n_tokens(dataset.valid.tokens.lengths, length) / len(dataset.valid)
        n_valid = min(int(_VALIDATION_SHARE * n_tokens / per_text), MAX_VALID)
        return {"precision": precision, "length": length, "n_valid": n_valid}

    with clock.stage("Timing the teacher") as stage:
        found = stage.cached(measure)
        if stage.was_finished:
            prepare(found["precision"])
    teacher.max_tokens = max(found["length"], 8)
    run.decide(precision=found["precision"], teacher_max_tokens=min(teacher.max_tokens, 8192))
    if isinstance(teacher, Layered):
        teacher.n_frozen_layers = min(plan.n_frozen_layers or 0, teacher.n_layers)
        run.decide(n_frozen_layers=teacher.n_frozen_layers)
    return int(found["n_valid"])


def _seconds_per_token(teacher: Teacher, dataset: Dataset) -> float:
    probe = dataset.train.first(_PROBE_TEXTS)
    teacher.logits(probe.texts[:1])  # the first call pays for setting up
    start = time.perf_counter()
    teacher.logits(probe.texts)
    return (time.perf_counter() - start) / _n_tokens(probe.tokens.lengths, teacher.max_tokens)


def affordable_length(teacher: Teacher, dataset: Dataset, n_forward_tokens: float) -> int:
    """How much of each text to train on, in the time that labelling so many tokens would take."""
    length, lengths = teacher.max_tokens, dataset.train.tokens.lengths[:_MIN_TEXTS]
    while (
        length >= 2 * _MIN_TOKENS and _TRAINING_COST * _n_tokens(lengths, length) > n_forward_tokens
    ):
        length //= 2
    return length


def _n_tokens(lengths: np.ndarray[Any, Any], max_tokens: int) -> int:
    """About how many tokens the teacher reads, going by the student's count."""
    return int(np.minimum(lengths + 2, max_tokens).sum())
