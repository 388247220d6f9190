"""Settings for pretraining a language model: their defaults, limits and presets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import msgspec
from msgspec import Meta

from textblend.architectures import ARCHITECTURES, Sizes
from textblend.errors import ConfigError
from textblend.inference.loading import is_language_model
from textblend.settings import CONFIG_PARSERS, Precision, check_keys, convert, read_settings
from textblend.text.privacy import MIN_ROWS
from textblend.units import parse_duration

Cell = Literal["awd-lstm", "on-lstm"]
Dropout = Annotated[float, Meta(ge=0.0, le=0.95)]
Penalty = Annotated[float, Meta(ge=0.0, le=1e3)]
Widths = Annotated[int | tuple[int, ...], Meta(description="one or more whole numbers")]

LM_MODELS: tuple[str, ...] = get_args(Cell)
NT_ASGD = "nt-asgd"

DROPOUT_KEYS = tuple(f"{at}_dropout" for at in ("embedding", "input", "weight", "hidden", "output"))
_SIZES = ("embedding_size", "hidden_sizes", "chunk_size")
_PUBLISHED_AWD_LSTM: dict[str, Any] = {  # Merity et al. (2017), on the Penn Treebank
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
_PUBLISHED = {
    "awd-lstm": _PUBLISHED_AWD_LSTM,
    "on-lstm": {  # Shen et al. (2019)
        **_PUBLISHED_AWD_LSTM,
        **dict(zip(DROPOUT_KEYS, (0.1, 0.5, 0.45, 0.3, 0.45), strict=True)),
        "chunk_size": 10,
    },
}
_NT_ASGD_DEFAULTS = {"learning_rate": 30.0, "weight_decay": 1.2e-6, "restart_epochs": 500}


class _Preset(msgspec.Struct):
    """The two keys that choose the defaults of all the others."""

    preset: Literal["small", "published"] = "small"
    model: Cell = "awd-lstm"


class LmSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What the user asks of pretraining. The defaults are the small preset, which suits a CPU.

    Build one from a user's values with `from_dict`, which checks their types and ranges.
    """

    model: Cell = "awd-lstm"
    tokens: Literal["auto", "pieces", "words"] = "auto"
    backward: bool = False
    vocabulary_size: Annotated[int, Meta(ge=500, le=500_000)] | None = None
    # For privacy, a word must occur in this many unrelated texts. A public corpus can use 1.
    min_rows: Annotated[int, Meta(ge=1)] = MIN_ROWS
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    device: Literal["cpu", "cuda", "mps"] | None = None
    time_budget: Annotated[float, Meta(ge=1.0, le=1e7)] = 600.0  # seconds

    # The architecture checks the ranges of these.
    embedding_size: int = 256
    hidden_sizes: Widths = (256, 256)
    chunk_size: int | None = None

    embedding_dropout: Dropout = 0.1
    input_dropout: Dropout = 0.4
    weight_dropout: Dropout = 0.5
    hidden_dropout: Dropout = 0.25
    output_dropout: Dropout = 0.4
    # Epochs over which the dropouts grow from zero, since a first epoch cannot overfit.
    dropout_ramp: Annotated[float, Meta(ge=0.0, le=1e4)] = 16.0
    ar: Penalty = 2.0  # activation regularisation
    tar: Penalty = 1.0  # temporal activation regularisation
    # Vocabulary entries in each step's sampled softmax. 0 means the full softmax.
    n_sampled: Annotated[int, Meta(ge=0, le=500_000)] = 1024

    optimiser: Literal["adam", "nt-asgd"] = "adam"
    learning_rate: Annotated[float, Meta(ge=1e-9, le=1e3)] = 6e-3
    weight_decay: Annotated[float, Meta(ge=0.0, le=1.0)] = 0.1
    max_gradient_norm: Annotated[float, Meta(ge=1e-3, le=1e3)] = 0.25
    batch_size: Annotated[int, Meta(ge=1, le=4096)] = 48
    bptt: Annotated[int, Meta(ge=5, le=1000)] = 30
    epochs: Annotated[int, Meta(ge=1, le=100_000)] = 40
    # At most this many more epochs, in which NT-ASGD averages again from the best weights.
    restart_epochs: Annotated[int, Meta(ge=0, le=100_000)] = 0

    # Fixed numbers of steps, as a stored plan has them. With None, the time budget decides.
    steps: Annotated[int, Meta(ge=1)] | None = None
    restart_steps: Annotated[int, Meta(ge=0)] | None = None
    precision: Precision | None = None  # None is bfloat16 on a CPU that is quicker in it

    def __post_init__(self) -> None:
        if self.sizes.hidden_sizes[-1] != self.embedding_size:
            raise ConfigError(
                "The decoder shares the embedding's weights, so the last of hidden_sizes must "
                f"equal embedding_size, which is {self.embedding_size}."
            )
        if self.restart_epochs and self.optimiser != NT_ASGD:
            raise ConfigError(f"restart_epochs must be 0 unless the optimiser is {NT_ASGD!r}.")

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> Self:
        """Check the values, and fill in the defaults of their `preset` and their optimiser."""
        check_keys(given, ["preset", *cls.__struct_fields__])
        base = convert({key: given[key] for key in ("preset", "model") if key in given}, _Preset)
        values = {**(_PUBLISHED[base.model] if base.preset == "published" else {}), **given}
        values.pop("preset", None)
        if values.get("optimiser") == NT_ASGD:
            values = _NT_ASGD_DEFAULTS | values
        if isinstance(values.get("time_budget"), str):
            values["time_budget"] = parse_duration(values["time_budget"])
        return convert(values, cls)

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"hidden_sizes": list(self.sizes.hidden_sizes)}

    @property
    def sizes(self) -> Sizes:
        given = {key: value for key in _SIZES if (value := getattr(self, key)) is not None}
        return ARCHITECTURES[self.model].sizes(changes=given)

    @property
    def dropouts(self) -> tuple[float, ...]:
        return tuple(getattr(self, key) for key in DROPOUT_KEYS)


def load_lm_settings(config: Path | None, overrides: Mapping[str, Any]) -> LmSettings:
    """Apply `overrides` to the settings in a TOML or JSON file, or to a language model's plan."""
    stored = read_settings(config) if config else {}
    if config and config.suffix.lower() not in CONFIG_PARSERS:
        if not is_language_model(config):
            raise ConfigError(f"{config} is a classifier, so its plan is not for this command.")
        if overrides.keys() & {"model", "preset"}:
            raise ConfigError(f"The plan in {config} has its own model and preset.")
        if "time_budget" in overrides:  # the plan's steps were fitted to another budget
            stored |= {"steps": None, "restart_steps": None}
    return LmSettings.from_dict({**stored, **overrides})
