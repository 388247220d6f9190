"""Which models a comparison has, and the settings that each is trained with."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from textblend.architectures import ARCHITECTURES, SIZE_KEYS
from textblend.config import TrainConfig
from textblend.errors import ConfigError

PAPER_MODELS = (
    *("fasttext", "lstm", "bilstm", "awd-lstm"),
    *("kim-cnn", "vdcnn", "char-cnn", "dense-cnn"),
)
PAPER_TEACHERS = ("lstm", "awd-lstm")

_BLENDING = ("soft_weight", "temperature", "teacher_vectors")
_UNUSED = {
    "alone": (*_BLENDING, "teacher_weight"),
    "ensemble": _BLENDING,
    "blended": ("teacher_weight",),
}


@dataclass(frozen=True)
class Entry:
    """One model to make: `model` alone, averaged with `teacher`, or taught by it."""

    model: str
    kind: Literal["alone", "ensemble", "blended"] = "alone"
    teacher: str = ""

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.teacher}" if self.teacher else self.model

    @property
    def title(self) -> str:
        return f"{self.kind.capitalize()}, {self.teacher}" if self.teacher else self.model

    @property
    def sources(self) -> tuple[str, ...]:
        """The entries that this one is made from."""
        made_from = {"ensemble": (self.teacher, self.model), "blended": (self.teacher,)}
        return made_from.get(self.kind, ())

    @property
    def takes_vectors(self) -> bool:
        return ARCHITECTURES[self.model].reads == "tokens" and self.model != "fasttext"


@dataclass(frozen=True)
class Lineup:
    entries: tuple[Entry, ...]  # each comes after those that it is made from
    reference: str  # the CNN that is taught, and that times are relative to
    config: TrainConfig

    def settings(self, entry: Entry) -> TrainConfig:
        """The entry's settings, but for its teacher. Sizes are for the config's model only.

        What the entry has no use for is left at its default, so a change there does not retrain it.
        """
        defaults = TrainConfig()
        changes: dict[str, Any] = {key: getattr(defaults, key) for key in _UNUSED[entry.kind]}
        changes |= {"model": entry.model, "teacher": "none", "teacher_sizes": {}, "ensemble": False}
        if entry.model != (self.config.model or self.reference):
            changes |= dict.fromkeys(SIZE_KEYS)
        if not entry.takes_vectors:
            changes["vectors"] = None
        return dataclasses.replace(self.config, **changes)


def line_up(
    config: TrainConfig,
    models: Sequence[str] | None = None,
    teachers: Sequence[str] | None = None,
) -> Lineup:
    """With no `models`, those of Pahwa (2018) and our CNN, and by default the paper's teachers."""
    if teachers is None:
        teachers = PAPER_TEACHERS if models is None else ()
    models = (*PAPER_MODELS, "cnn") if models is None else models
    teachers = () if list(teachers) == ["none"] else tuple(dict.fromkeys(teachers))
    for role, names in (("model", models), ("teacher", teachers)):
        if unknown := [name for name in names if name not in ARCHITECTURES]:
            known = ", ".join(ARCHITECTURES) + (", or just none" if role == "teacher" else "")
            raise ConfigError(f"Cannot compare the {role} {unknown[0]!r:.60}. Choose from {known}.")
    reference = "cnn" if "cnn" in models and "kim-cnn" not in models else "kim-cnn"
    if reference in teachers:
        raise ConfigError(f"{reference} is the student here. Choose another teacher.")

    alone = dict.fromkeys([*models, *teachers, reference])
    is_sized = any(getattr(config, key) is not None for key in SIZE_KEYS)
    if is_sized and config.model and config.model not in alone:
        raise ConfigError(f"The sizes in the config are for {config.model}. Add it to --models.")
    entries = [Entry(name) for name in alone]
    entries += [Entry(reference, "ensemble", teacher) for teacher in teachers]
    entries += [Entry(reference, "blended", teacher) for teacher in teachers]
    lineup = Lineup(tuple(entries), reference, config)
    for entry in entries:
        lineup.settings(entry)  # so that a mistake shows before any training
    return lineup
