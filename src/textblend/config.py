"""Training settings. With every open field filled in, a config is the plan of one run."""

import dataclasses
import json
import math
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from textblend.errors import ConfigError
from textblend.runtime.model import load

CONFIG_PARSERS: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".json": json.loads}

BALANCED = "balanced"

_UNITS = {"h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"

# Inclusive ranges of the numeric fields. The type of the lower end is the type of the field.
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "time_budget": (1.0, 1e7),
    "soft_weight": (0.0, 1.0),
    "temperature": (0.1, 100.0),
    "vocabulary_size": (500, 500_000),
    "embedding_size": (4, 1024),
    "n_filters": (1, 1024),
    "teacher_max_tokens": (8, 8192),
    "n_valid": (1, math.inf),
    "ngram_rows": (0, math.inf),
    "alone_steps": (1, math.inf),
    "teacher_steps": (1, math.inf),
    "n_word_vectors": (1, math.inf),
    "n_scored": (0, math.inf),
    "student_steps": (1, math.inf),
}
_CHOICES = {"model": ("cnn",), "precision": ("float32", "bfloat16")}


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """What to train. A field left at None is decided from measured speed and the time budget."""

    model: str = "cnn"
    teacher: str = "auto"
    seed: int = 0
    time_budget: float = 600.0  # seconds

    soft_weight: float = 0.8  # λ of Pahwa (2018), whose own value is 0.5
    temperature: float = 4.0
    augment: bool = True
    class_weight: str | Mapping[str, float] = dataclasses.field(default_factory=dict)
    balanced_sampling: bool = False

    vocabulary_size: int = 30_000
    embedding_size: int = 128
    widths: tuple[int, ...] = (1, 2, 3)
    n_filters: int = 64

    precision: str | None = None
    teacher_max_tokens: int | None = None
    n_valid: int | None = None
    ngram_rows: int | None = None
    alone_steps: int | None = None
    teacher_steps: int | None = None
    n_word_vectors: int | None = None
    n_scored: int | None = None
    student_steps: int | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if expected := _unmet_requirement(field.name, value):
                raise ConfigError(f"{field.name} must be {expected}, not {value!r}.")
        if self.class_weight and self.balanced_sampling:
            raise ConfigError("Use either class weights or balanced sampling, not both.")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := [key for key in settings if key not in known]:
            raise ConfigError(f"Unknown setting {unknown[0]!r}. Settings: {', '.join(known)}.")
        values = dict(settings)
        if isinstance(values.get("widths"), list):
            values["widths"] = tuple(values["widths"])
        if isinstance(values.get("time_budget"), str):
            values["time_budget"] = parse_duration(values["time_budget"])
        return cls(**values)

    def fixes_steps(self) -> bool:
        return any((self.alone_steps, self.teacher_steps, self.student_steps, self.n_scored))

    def without_plan(self) -> Self:
        fields = dataclasses.fields(self)
        open_fields: dict[str, Any] = {f.name: None for f in fields if f.default is None}
        return dataclasses.replace(self, **open_fields)

    def to_dict(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "widths": list(self.widths)}


def _unmet_requirement(name: str, value: object) -> str | None:
    if name in _RANGES:
        low, high = _RANGES[name]
        whole = isinstance(low, int)
        if _is_number(value, low, high, whole=whole):
            return None
        kind = "a whole number" if whole else "a number"
        return f"{kind} from {low}" + (f" to {high}" if high < math.inf else " up")
    if name in _CHOICES:
        return None if value in _CHOICES[name] else " or ".join(map(repr, _CHOICES[name]))
    if name == "widths":
        fits = isinstance(value, tuple) and 1 <= len(value) <= 8
        if (
            isinstance(value, tuple)
            and fits
            and all(_is_number(w, 1, 8, whole=True) for w in value)
        ):
            return None
        return "a list of at most eight whole numbers from 1 to 8"
    if name == "class_weight":
        fits = isinstance(value, dict) and all(
            isinstance(label, str) and _is_number(weight, 1e-6, 1e6, whole=False)
            for label, weight in value.items()
        )
        return (
            None if fits or value == BALANCED else "'balanced', or a number above 0 for each label"
        )
    if name in ("augment", "balanced_sampling"):
        return None if isinstance(value, bool) else "true or false"
    return None if isinstance(value, str) and value.strip() else "a name"


def _is_number(value: object, low: float, high: float, *, whole: bool) -> bool:
    if isinstance(value, bool) or not isinstance(value, int if whole else (int, float)):
        return False
    return low <= value <= high


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `10m` or `1h30m`. A bare number is refused: it could mean any unit."""
    cleaned = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", cleaned):
        raise ConfigError(f"Cannot read the duration {text!r}. Write it like 90s, 10m or 1h30m.")
    return sum(float(n) * _UNITS[unit[0]] for n, unit in re.findall(_DURATION_PART, cleaned))


def parse_class_weights(items: Sequence[str]) -> str | dict[str, float]:
    """`balanced`, or any number of `LABEL=WEIGHT`."""
    if list(items) == [BALANCED]:
        return BALANCED
    try:
        pairs = (item.rsplit("=", 1) for item in items)
        return {label.strip(): float(weight) for label, weight in pairs}
    except ValueError:
        raise ConfigError(
            "Write --class-weight balanced, or --class-weight LABEL=NUMBER once for each label."
        ) from None


def read_config(path: Path) -> TrainConfig:
    """Settings from a TOML or JSON file, or the plan that a model was trained by."""
    parse = CONFIG_PARSERS.get(path.suffix.lower())
    if parse is None:
        with path.open("rb") as file:
            is_model = file.read(9)[8:] == b"{"  # a header length, then a JSON header
        if not is_model:
            raise ConfigError(f"{path} must be a .toml file, a .json file or a textblend model.")
        settings = load(path).info()["training"].get("plan")
    else:
        try:
            settings = parse(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise ConfigError(f"Cannot read {path}: {error}") from error
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} holds no training settings.")
    return TrainConfig.from_dict(settings)
