"""Which models a comparison has, and the settings that each is trained with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from textblend.architectures import ARCHITECTURES, SIZE_KEYS
from textblend.errors import ConfigError
from textblend.inference.loading import is_language_model
from textblend.settings import Settings

PAPER_MODELS = (
    *("fasttext", "lstm", "bilstm", "awd-lstm"),
    *("kim-cnn", "vdcnn", "char-cnn", "dense-cnn"),
)
PAPER_TEACHERS = ("lstm", "awd-lstm")
ULMFIT = "ulmfit"  # the classifier made from a language model

_OTHER_TEACHERS = ", a language model's file, or just none"
_BLENDING = ("soft_weight", "temperature", "teacher_vectors")
_ULMFIT_KEYS = ("backward_teacher", "lm_rate", "teacher_rate")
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
        is_exempt = self.model in ("fasttext", ULMFIT)
        return not is_exempt and ARCHITECTURES[self.model].reads == "tokens"


@dataclass(frozen=True)
class Lineup:
    entries: tuple[Entry, ...]  # each comes after those that it is made from
    reference: str  # the CNN that is taught, and that times are relative to
    base: Settings  # what the user asked for
    language_model: str = ""  # the file that ULMFiT starts from

    def settings(self, entry: Entry) -> Settings:
        """The entry's settings, apart from its teacher. Sizes apply only to the model they are for.

        Settings that the entry does not use stay at their defaults, so that changing one does not
        retrain it.
        """
        defaults = Settings()
        changes: dict[str, Any] = {key: getattr(defaults, key) for key in _UNUSED[entry.kind]}
        changes |= {"model": entry.model, "teacher": "none", "teacher_sizes": {}, "ensemble": False}
        changes["n_folds"] = 0  # every model must hold out the same validation rows
        if entry.model == ULMFIT:
            changes |= {"model": None, "teacher": self.language_model}
        else:
            changes |= {key: getattr(defaults, key) for key in _ULMFIT_KEYS}
        if entry.model != (self.base.model or self.reference):
            changes |= dict.fromkeys(SIZE_KEYS)
        if not entry.takes_vectors:
            changes["vectors"] = None
        return self.base.changed(**changes)


def line_up(
    config: Settings,
    models: Sequence[str] | None = None,
    teachers: Sequence[str] | None = None,
) -> Lineup:
    """By default, the models of Pahwa (2018) and our CNN, with the paper's teachers.

    One of the `teachers` may be a language model's file.
    """
    if teachers is None:
        teachers = PAPER_TEACHERS if models is None else ()
    models = (*PAPER_MODELS, "cnn") if models is None else models
    teachers = () if list(teachers) == ["none"] else tuple(dict.fromkeys(teachers))
    files = [name for name in teachers if name not in ARCHITECTURES and Path(name).is_file()]
    if len(files) > 1 or not all(map(is_language_model, files)):
        raise ConfigError("Only one of the teachers may be a file, and only a language model.")
    for role, names in (("model", models), ("teacher", [t for t in teachers if t not in files])):
        if unknown := [name for name in names if name not in ARCHITECTURES]:
            known = ", ".join(ARCHITECTURES) + _OTHER_TEACHERS * (role == "teacher")
            raise ConfigError(f"Cannot compare the {role} {unknown[0]!r:.60}. Choose from {known}.")
    teachers = [ULMFIT if name in files else name for name in teachers]
    reference = "cnn" if "cnn" in models and "kim-cnn" not in models else "kim-cnn"
    if reference in teachers:
        raise ConfigError(f"{reference} is the student here. Choose another teacher.")

    alone = dict.fromkeys([*models, *teachers, reference])
    is_sized = bool(config.sizes)
    if is_sized and config.model and config.model not in alone:
        raise ConfigError(f"The sizes in the config are for {config.model}. Add it to --models.")
    entries = [Entry(name) for name in alone]
    entries += [Entry(reference, "ensemble", teacher) for teacher in teachers]
    entries += [Entry(reference, "blended", teacher) for teacher in teachers]
    lineup = Lineup(tuple(entries), reference, config, *files)
    for entry in entries:
        lineup.settings(entry)  # so that a mistake shows before any training
    return lineup
