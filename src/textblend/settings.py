"""Training settings. With every open field filled in, a config is the plan of one run."""

import dataclasses
import json
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from msgspec import inspect

from textblend.architectures import ARCHITECTURES, PRESETS, SIZE_KEYS, Architecture
from textblend.errors import ConfigError
from textblend.runtime import container
from textblend.runtime.model_file import LOCAL_PREFIX, public_name
from textblend.units import parse_duration, parse_latency, parse_share, parse_size

CONFIG_PARSERS: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".json": json.loads}

Struct = TypeVar("Struct", bound=msgspec.Struct)

BALANCED = "balanced"
TUNE = "tune"
DEFAULT_MODEL = "cnn"
DEVICES = ("cpu", "cuda", "mps")
SEARCHED_MODELS = ("cnn", "kim-cnn", "deep-cnn")

RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {  # Pahwa (2018)
        "model": "kim-cnn",
        "teacher": "lstm",
        "teacher_weight": 0.4,
        "soft_weight": 0.5,
        "temperature": 1.0,
        "augment": False,
        "teacher_vectors": False,
        "batch_size": 64,
        "weight_decay": 0.0,
    },
}

# Inclusive ranges of the numeric fields. The type of the lower end is the type of the field.
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "time_budget": (1.0, 1e7),
    "soft_weight": (0.0, 1.0),
    "temperature": (0.1, 100.0),
    "teacher_weight": (0.0, 1.0),
    "batch_size": (1, 4096),
    "weight_decay": (0.0, 1.0),
    "lm_rate": (1e-9, 10.0),
    "teacher_rate": (1e-9, 10.0),
    "min_precision": (0.01, 0.999999),
    "threshold": (0.0, 1.0),
    "max_size": (1, math.inf),
    "max_latency": (0.001, 1e9),
    "vocabulary_size": (500, 500_000),
    "teacher_max_tokens": (8, 8192),
    "n_frozen_layers": (0, math.inf),
    "n_valid": (1, math.inf),
    "n_ngram_texts": (0, math.inf),
    "ngram_bits": (8, 21),
    "alone_steps": (1, math.inf),
    "lm_steps": (0, math.inf),
    "teacher_steps": (1, math.inf),
    "n_word_vectors": (1, math.inf),
    "n_scored": (0, math.inf),
    "student_steps": (1, math.inf),
    "student_vocabulary_size": (200, 500_000),
}
_CHOICES = {
    "model": tuple(ARCHITECTURES),
    "preset": PRESETS,
    "precision": ("float32", "bfloat16"),
    "device": DEVICES,
}
_TUNABLE = ("soft_weight", "teacher_weight")
_SWITCHES = ("augment", "balanced_sampling", "baseline", "teacher_vectors", "ensemble")
_WITH_UNITS = {
    "time_budget": parse_duration,
    "max_size": parse_size,
    "max_latency": parse_latency,
    "min_precision": parse_share,
}
_CHOSEN = (
    "model",
    *SIZE_KEYS,
    "student_vocabulary_size",
    "ngram_bits",
    "n_ngram_texts",
    "soft_weight",
)
_PATH_KEYS = ("teacher", "backward_teacher", "vectors")
_STEPS = ("alone_steps", "lm_steps", "teacher_steps", "student_steps", "n_scored")
PLAN_KEYS = (
    *_STEPS,
    *("precision", "teacher_max_tokens"),
    *("n_valid", "n_ngram_texts", "n_word_vectors", "chosen"),
)


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """What to train. A field left at None is decided by the run."""

    model: str | None = None
    teacher: str = "auto"
    backward_teacher: str | None = None
    preset: str | None = None
    vectors: str | None = None
    seed: int = 0
    time_budget: float = 600.0  # seconds
    max_size: int | None = None  # bytes
    max_latency: float | None = None  # microseconds
    min_precision: float | None = None
    threshold: float | None = None
    device: str | None = None

    soft_weight: float | str = 0.8  # λ of Pahwa (2018)
    temperature: float = 4.0
    augment: bool = True
    teacher_vectors: bool = True
    baseline: bool = True
    ensemble: bool = False
    teacher_weight: float | str = TUNE  # γ of Pahwa (2018)
    batch_size: int | None = None
    weight_decay: float = 0.01
    lm_rate: float | None = None  # this and the next are for a language model as the teacher
    teacher_rate: float | None = None
    n_frozen_layers: int | None = None
    class_weight: str | Mapping[str, float] = dataclasses.field(default_factory=dict)
    balanced_sampling: bool = False

    vocabulary_size: int = 30_000
    student_vocabulary_size: int | None = None
    ngram_bits: int | None = None
    embedding_size: int | None = None
    widths: tuple[int, ...] | None = None
    n_filters: int | None = None
    n_layers: int | None = None
    hidden_sizes: tuple[int, ...] | None = None
    chunk_size: int | None = None
    pooling: str | None = None
    n_buckets: int | None = None
    max_length: int | None = None
    teacher_sizes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    precision: str | None = None
    teacher_max_tokens: int | None = None
    n_valid: int | None = None
    n_ngram_texts: int | None = None
    alone_steps: int | None = None
    lm_steps: int | None = None
    teacher_steps: int | None = None
    n_word_vectors: int | None = None
    n_scored: int | None = None
    student_steps: int | None = None
    chosen: Mapping[str, Any] | None = None  # the settings that a search or tuning arrived at

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if (value is None and field.default is None) or field.name in SIZE_KEYS:
                continue
            if expected := _unmet_requirement(field.name, value):
                raise ConfigError(f"{field.name} must be {expected}, not {value!r:.60}.")
        self.architecture.sizes(changes=self.given_sizes)
        if self.teacher in ARCHITECTURES:
            ARCHITECTURES[self.teacher].sizes(changes=self.teacher_sizes)
        elif self.teacher_sizes:
            raise ConfigError(f"teacher_sizes cannot change the teacher {self.teacher!r}.")
        if self.min_precision and self.threshold is not None:
            raise ConfigError("Give either --min-precision or --threshold, not both.")
        if self.class_weight and self.balanced_sampling:
            raise ConfigError("Use either class weights or balanced sampling, not both.")
        if self.has_limits and (self.ensemble or self.architecture.name not in SEARCHED_MODELS):
            raise ConfigError(
                f"--max-size and --max-latency are for one student: {', '.join(SEARCHED_MODELS)}."
            )
        if self.chosen and self.settled().soft_weight == TUNE and self.teacher != "none":
            raise ConfigError(f"With chosen settings, soft_weight cannot be {TUNE!r}.")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """The key `recipe` names settings to start from."""
        known = ["recipe", *(field.name for field in dataclasses.fields(cls))]
        if unknown := [key for key in settings if key not in known]:
            raise ConfigError(f"Unknown setting {unknown[0]!r}. Settings: {', '.join(known)}.")
        values = {**recipe_settings(settings.get("recipe", "default")), **settings}
        values.pop("recipe", None)
        for key, value in values.items():
            if key in SIZE_KEYS and isinstance(value, list):
                values[key] = tuple(value)
            elif key in _WITH_UNITS and isinstance(value, str):
                values[key] = _WITH_UNITS[key](value)
        return cls(**values)

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.model or DEFAULT_MODEL]

    @property
    def given_sizes(self) -> dict[str, Any]:
        """Where the model departs from its preset."""
        return {key: value for key in SIZE_KEYS if (value := getattr(self, key)) is not None}

    @property
    def has_limits(self) -> bool:
        return bool(self.max_size or self.max_latency)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.from_dict({**self.to_dict(), **changes})

    def settled(self) -> Self:
        """With what was `chosen` in place."""
        return self.changed({**(self.chosen or {}), "chosen": None})

    def without_paths(self) -> Self:
        """The plan as a model stores it, which tells nothing of the machine that it ran on."""
        names: dict[str, Any] = {key: public_name(getattr(self, key)) for key in _PATH_KEYS}
        return dataclasses.replace(self, device=None, **names)

    def missing_paths(self) -> list[str]:
        """The settings of a stored plan that named a file or folder, which must be given again."""
        return [key for key in _PATH_KEYS if (getattr(self, key) or "").startswith(LOCAL_PREFIX)]

    def fixes_steps(self) -> bool:
        return any(getattr(self, key) for key in _STEPS)

    def to_dict(self) -> dict[str, Any]:
        items = dataclasses.asdict(self).items()
        return {key: list(value) if isinstance(value, tuple) else value for key, value in items}


def recipe_settings(name: object) -> dict[str, Any]:
    if not isinstance(name, str) or name not in RECIPES:
        raise ConfigError(f"recipe must be {' or '.join(map(repr, RECIPES))}, not {name!r:.60}.")
    return RECIPES[name]


def _unmet_requirement(name: str, value: object) -> str | None:
    if name in _RANGES:
        expected = unmet_range(value, *_RANGES[name])
        if expected and name in _TUNABLE:
            return None if value == TUNE else f"{TUNE!r} or {expected}"
        return expected
    if name in _CHOICES:
        return None if value in _CHOICES[name] else " or ".join(map(repr, _CHOICES[name]))
    if name == "teacher_sizes":
        return None if isinstance(value, dict) else "a table of sizes"
    if name == "chosen":
        fits = isinstance(value, dict) and all(key in _CHOSEN for key in value)
        return None if fits else f"a table with keys among {', '.join(_CHOSEN)}"
    if name == "class_weight":
        fits = isinstance(value, dict) and all(
            isinstance(label, str) and _is_number(weight, 1e-6, 1e6, whole=False)
            for label, weight in value.items()
        )
        return (
            None if fits or value == BALANCED else "'balanced', or a number above 0 for each label"
        )
    if name in _SWITCHES:
        return None if isinstance(value, bool) else "true or false"
    return None if isinstance(value, str) and value.strip() else "a name"


def unmet_range(value: object, low: float, high: float) -> str | None:
    """What `value` should be, if it is not. The type of `low` is the type that it must have."""
    whole = isinstance(low, int)
    if _is_number(value, low, high, whole=whole):
        return None
    kind = "a whole number" if whole else "a number"
    return f"{kind} from {low}" + (f" to {high}" if high < math.inf else " up")


def _is_number(value: object, low: float, high: float, *, whole: bool) -> bool:
    if isinstance(value, bool) or not isinstance(value, int if whole else (int, float)):
        return False
    return low <= value <= high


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


def read_settings(path: Path) -> dict[str, Any]:
    """Settings from a TOML or JSON file, or the plan that a model was trained by."""
    parse = CONFIG_PARSERS.get(path.suffix.lower())
    if parse is None:
        with path.open("rb") as file:
            is_model = file.read(9)[8:] == b"{"  # a header length, then a JSON header
        if not is_model:
            raise ConfigError(f"{path} must be a .toml file, a .json file or a textblend model.")
        with container.loading(path):
            record = container.read(path)[0].get("training")
        settings = record.get("plan") if isinstance(record, dict) else None
    else:
        try:
            settings = parse(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise ConfigError(f"Cannot read {path}: {error}") from error
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} holds no training settings.")
    return settings


def convert(values: Mapping[str, Any], kind: type[Struct]) -> Struct:
    """Check `values` against the fields of `kind`. An error names the key and what it should be."""
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    check_keys(values, list(types))
    checked = {}
    for key, value in values.items():
        try:
            checked[key] = msgspec.convert(value, types[key])
        except msgspec.ValidationError:
            expected = _describe(inspect.type_info(types[key]))
            raise ConfigError(f"{key} must be {expected}, not {value!r:.60}.") from None
    return kind(**checked)


def check_keys(keys: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [key for key in keys if key not in known]:
        close = get_close_matches(str(unknown[0]), known, n=1)
        advice = f" Did you mean {close[0]}?" if close else ""
        raise ConfigError(f"Unknown setting {unknown[0]!r}.{advice} Settings: {', '.join(known)}.")


def _describe(kind: inspect.Type) -> str:
    """A type in words, such as "a whole number from 1 to 4096"."""
    match kind:
        case inspect.Metadata(extra_json_schema={"description": description}):
            return str(description)
        case inspect.UnionType(types=types):
            return " or ".join(_describe(t) for t in types if not isinstance(t, inspect.NoneType))
        case inspect.LiteralType(values=values):
            return " or ".join(map(repr, values))
        case inspect.IntType(ge=low, le=high) | inspect.FloatType(ge=low, le=high):
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            start, end = f" from {low}", " up" if high is None else f" to {high}"
            return noun if low is None else noun + start + end
        case inspect.BoolType():
            return "true or false"
        case inspect.DictType():
            return "a table"
        case inspect.CollectionType(item_type=item):
            return f"a list in which each item is {_describe(item)}"
    return "a name"


def parse_assignments(assignments: Sequence[str] | None) -> dict[str, Any]:
    """The `KEY=VALUE` of each `--set`. A key such as `teacher_sizes.n_filters` fills a table."""
    values: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise ConfigError(f"Write --set KEY=VALUE, such as n_filters=100, not {assignment!r}.")
        key = key.replace("-", "_")
        table, _, size = key.partition(".")
        if table == "teacher_sizes" and size and isinstance(values.setdefault(table, {}), dict):
            values[table][size] = _parse_value(text)
        else:
            values[key] = _parse_value(text)
    return values


def _parse_value(text: str) -> Any:
    """TOML, except that a word needs no quotes and a list of numbers needs no brackets."""
    is_list = re.fullmatch(r"\d+(\s*,\s*\d+)+", text)
    try:
        return tomllib.loads(f"value = {f'[{text}]' if is_list else text}")["value"]
    except ValueError:
        return text
