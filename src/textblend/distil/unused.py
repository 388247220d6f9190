"""Notices about settings that a run has no use for."""

from collections.abc import Collection, Iterator
from pathlib import Path

from textblend.architectures import ARCHITECTURES
from textblend.inference.loading import is_language_model
from textblend.settings import TrainConfig


def unused_settings(named: Collection[str], settings: TrainConfig) -> Iterator[str]:
    """`named` are the keys that the user has typed, as opposed to those of a recipe or a plan."""
    teacher = settings.teacher
    is_file = teacher not in ("auto", "none", *ARCHITECTURES) and Path(teacher).is_file()
    needs = {
        "a teacher": (teacher != "none", ("soft_weight", "temperature", "teacher_vectors")),
        "--ensemble": (settings.ensemble, ("teacher_weight",)),
        "a language model as the teacher": (
            is_file and is_language_model(teacher),
            ("lm_rate", "teacher_rate", "lm_steps"),
        ),
        "a pretrained encoder as the teacher": (
            not is_file and teacher not in ("none", *ARCHITECTURES),
            ("n_frozen_layers",),
        ),
    }
    for need, (is_met, keys) in needs.items():
        if not is_met and (unused := [key for key in keys if key in named]):
            yield f"Ignoring {' and '.join(unused)}, which would need {need}."
