"""Settings for pretraining a language model."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from textblend.architectures import ARCHITECTURES, PRESETS, Sizes
from textblend.errors import ConfigError
from textblend.settings import DEVICES, unmet_range
from textblend.text.privacy import MIN_ROWS
from textblend.units import parse_duration

LM_MODELS = ("awd-lstm", "on-lstm")
LM_PLAN_KEYS = ("steps", "restart_steps")
NT_ASGD = "nt-asgd"

_DROPOUTS = tuple(f"{at}_dropout" for at in ("embedding", "input", "weight", "hidden", "output"))
_SIZES = ("embedding_size", "hidden_sizes", "chunk_size")
_PENN_TREEBANK: dict[str, Any] = {  # Merity et al. (2017)
    "tokens": "words",
    "time_budget": 1e7,
    "embedding_size": 400,
    "hidden_sizes": (1150, 1150, 400),
    "dropout_ramp": 0.0,
    "n_sampled": 0,
    "optimiser": NT_ASGD,
    "batch_size": 20,
    "bptt": 70,
    "epochs": 500,
}
_ASGD: dict[str, Any] = {"learning_rate": 30.0, "weight_decay": 1.2e-6, "restart_epochs": 500}
_PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("small", "awd-lstm"): {},
    ("small", "on-lstm"): {},
    ("published", "awd-lstm"): _PENN_TREEBANK,
    ("published", "on-lstm"): {  # Shen et al. (2019)
        **_PENN_TREEBANK,
        **dict(zip(_DROPOUTS, (0.1, 0.5, 0.45, 0.3, 0.45), strict=True)),
        "chunk_size": 10,
    },
}
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "time_budget": (1.0, 1e7),
    "vocabulary_size": (500, 500_000),
    "min_rows": (1, math.inf),
    **dict.fromkeys(_DROPOUTS, (0.0, 0.95)),
    "dropout_ramp": (0.0, 1e4),
    "ar": (0.0, 1e3),
    "tar": (0.0, 1e3),
    "n_sampled": (0, 500_000),
    "learning_rate": (1e-9, 1e3),
    "weight_decay": (0.0, 1.0),
    "max_gradient_norm": (1e-3, 1e3),
    "batch_size": (1, 4096),
    "bptt": (5, 1000),
    "epochs": (1, 100_000),
    "restart_epochs": (0, 100_000),
    "steps": (1, math.inf),
    "restart_steps": (0, math.inf),
}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "model": LM_MODELS,
    "preset": PRESETS,
    "device": DEVICES,
    "tokens": ("auto", "pieces", "words"),
    "optimiser": ("adam", NT_ASGD),
}


@dataclass(frozen=True, kw_only=True)
class LmConfig:
    """The defaults are the small preset, which suits a CPU."""

    model: str = "awd-lstm"
    tokens: str = "auto"
    backward: bool = False
    vocabulary_size: int | None = None
    min_rows: int = MIN_ROWS  # the privacy floor, which a public corpus can do without
    seed: int = 0
    device: str | None = None
    time_budget: float = 600.0  # seconds

    embedding_size: int = 256
    hidden_sizes: tuple[int, ...] = (256, 256)
    chunk_size: int | None = None

    embedding_dropout: float = 0.1
    input_dropout: float = 0.4
    weight_dropout: float = 0.5
    hidden_dropout: float = 0.25
    output_dropout: float = 0.4
    dropout_ramp: float = 16.0  # epochs until full strength: a first one has nothing to overfit
    ar: float = 2.0
    tar: float = 1.0
    n_sampled: int = 1024  # rivals of the right token in a training step; 0 is all

    optimiser: str = "adam"
    learning_rate: float = 6e-3
    weight_decay: float = 0.1
    max_gradient_norm: float = 0.25
    batch_size: int = 48
    bptt: int = 30
    epochs: int = 40
    restart_epochs: int = 0  # at most, with NT-ASGD's mean begun anew from the best weights

    steps: int | None = None
    restart_steps: int | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name not in _SIZES and not (value is None and field.default is None):
                _check(field.name, value)
        if self.sizes.hidden_sizes[-1] != self.embedding_size:
            raise ConfigError(
                "The decoder shares the embedding's weights, so the last of hidden_sizes must "
                f"equal embedding_size, which is {self.embedding_size}."
            )
        if self.restart_epochs and self.optimiser != NT_ASGD:
            raise ConfigError(f"restart_epochs must be 0 unless the optimiser is {NT_ASGD!r}.")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """The key `preset` names settings to start from, and an optimiser brings its rates."""
        known = ["preset", *(field.name for field in dataclasses.fields(cls))]
        if unknown := [key for key in settings if key not in known]:
            raise ConfigError(f"Unknown setting {unknown[0]!r}. Settings: {', '.join(known)}.")
        values = dict(settings)
        preset = values.pop("preset", "small")
        values = _preset_settings(preset, values.get("model", cls.model)) | values
        if values.get("optimiser") == NT_ASGD:
            values = _ASGD | values
        if isinstance(values.get("hidden_sizes"), list):
            values["hidden_sizes"] = tuple(values["hidden_sizes"])
        if isinstance(values.get("time_budget"), str):
            values["time_budget"] = parse_duration(values["time_budget"])
        return cls(**values)

    @property
    def sizes(self) -> Sizes:
        given = {key: value for key in _SIZES if (value := getattr(self, key)) is not None}
        return ARCHITECTURES[self.model].sizes(changes=given)

    @property
    def dropouts(self) -> tuple[float, ...]:
        return tuple(getattr(self, key) for key in _DROPOUTS)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"hidden_sizes": list(self.sizes.hidden_sizes)}


def _preset_settings(preset: Any, model: Any) -> dict[str, Any]:
    _check("preset", preset)
    _check("model", model)
    return _PRESETS[preset, model]


def _check(name: str, value: object) -> None:
    if name in _RANGES:
        expected = unmet_range(value, *_RANGES[name])
    elif name in _CHOICES:
        expected = None if value in _CHOICES[name] else " or ".join(map(repr, _CHOICES[name]))
    else:
        expected = None if isinstance(value, bool) else "true or false"
    if expected:
        raise ConfigError(f"{name} must be {expected}, not {value!r:.60}.")
