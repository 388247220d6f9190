"""One config from a file, a recipe and flags. Each of those overrides the one before."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from textblend.architectures import SIZE_KEYS
from textblend.cli.output import notice
from textblend.errors import ConfigError
from textblend.inference.loading import is_language_model
from textblend.runtime.model_file import public_name
from textblend.settings import (
    CONFIG_PARSERS,
    PLAN_KEYS,
    TUNE,
    TrainConfig,
    read_settings,
    recipe_settings,
)

_BALANCE: dict[str, Any] = {"class_weight": {}, "balanced_sampling": False}
_ABSTENTION: dict[str, Any] = {"min_precision": None, "threshold": None}
_REPLANNED = (
    *("model", "teacher", "backward_teacher", "preset", "vectors", "time_budget"),
    *("max_size", "max_latency", "teacher_sizes", "augment", "batch_size", "n_frozen_layers"),
)
_TEACHER_SIZES = "teacher_sizes"


def merge_settings(
    config: Path | None,
    assignments: Sequence[str] | None,
    defaults: Mapping[str, Any],
    **flags: Any,
) -> TrainConfig:
    """`assignments` are those of --set, and a flag that is None was not given."""
    given = _assigned(assignments or ()) | {k: v for k, v in flags.items() if v is not None}
    if given.keys() & _BALANCE.keys():  # either flag replaces the config's choice of the other
        given = _BALANCE | given
    stored = {**defaults, **(read_settings(config) if config else {})}
    if "recipe" in given:
        stored.pop("recipe", None)
        given = recipe_settings(given.pop("recipe")) | given
    if given.keys() & _ABSTENTION.keys():
        given = _ABSTENTION | given
    if "teacher" in stored and given.get("teacher", stored["teacher"]) != stored["teacher"]:
        stored.pop(_TEACHER_SIZES, None)
        if public_name(given["teacher"]) != stored["teacher"]:
            stored.pop("backward_teacher", None)
    if config and config.suffix.lower() not in CONFIG_PARSERS:
        if is_language_model(config):
            raise ConfigError(f"{config} is a language model. Give it as --teacher, not --config.")
        settings = _replayed(config, TrainConfig.from_dict(stored), given)
    else:
        settings = TrainConfig.from_dict(_merged(stored, given))
    if config and settings.fixes_steps():
        notice(f"Following the steps fixed in {config}, whatever the data and the time they take.")
    return settings


def named_keys(config: Path | None, assignments: Sequence[str] | None) -> set[str]:
    """The settings that the user has typed, as opposed to those of a recipe or a model's plan."""
    is_typed = config and config.suffix.lower() in CONFIG_PARSERS
    typed = (read_settings(config) if config and is_typed else {}) | _assigned(assignments or ())
    return {key for key, value in typed.items() if value is not None}


def _replayed(path: Path, stored: TrainConfig, given: dict[str, Any]) -> TrainConfig:
    base = stored.to_dict()
    if given.get("model", stored.architecture.name) != stored.architecture.name:
        base |= dict.fromkeys(SIZE_KEYS)
    afresh = TrainConfig.from_dict(_merged(base | dict.fromkeys(PLAN_KEYS), given))
    keys = (*_REPLANNED, *SIZE_KEYS, *(stored.chosen or ()))
    if given.get("soft_weight") == TUNE:
        keys += ("soft_weight",)
    new, old = afresh.without_paths(), stored.without_paths()
    changed = [key for key in keys if key in given and getattr(new, key) != getattr(old, key)]
    if not changed:
        return TrainConfig.from_dict(_merged(base, given))
    notice(f"The plan in {path} is for another {changed[0].replace('_', ' ')}. Making a new one.")
    return afresh


def _merged(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    sizes = stored.get(_TEACHER_SIZES), given.get(_TEACHER_SIZES)
    if isinstance(sizes[0], dict) and isinstance(sizes[1], dict):
        return {**stored, **given, _TEACHER_SIZES: sizes[0] | sizes[1]}
    return {**stored, **given}


def _assigned(assignments: Sequence[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    teacher_sizes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise ConfigError(f"Write --set KEY=VALUE, such as n_filters=100, not {assignment!r}.")
        key = key.replace("-", "_")
        table, _, size = key.partition(".")
        if table == _TEACHER_SIZES and size:
            teacher_sizes[size] = _value(text)
        else:
            settings[key] = _value(text)
    return _merged(settings, {_TEACHER_SIZES: teacher_sizes} if teacher_sizes else {})


def _value(text: str) -> Any:
    """TOML, in which a word needs no quotes and a list of numbers no brackets."""
    is_list = re.fullmatch(r"\d+(\s*,\s*\d+)+", text)
    try:
        return tomllib.loads(f"value = {f'[{text}]' if is_list else text}")["value"]
    except ValueError:
        return text
