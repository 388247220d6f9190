"""Combine a config file or a stored plan, a recipe and the user's own values into `Settings`.

Each of those overrides the one before it.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from textblend.architectures import SIZE_KEYS
from textblend.errors import ConfigError
from textblend.inference.loading import is_language_model
from textblend.progress import Reporter
from textblend.runtime.model import Model
from textblend.runtime.model_file import LOCAL_PREFIX, public_name
from textblend.settings import (
    CONFIG_PARSERS,
    PLAN_KEYS,
    TUNE,
    Settings,
    read_settings,
    recipe_settings,
)

Config = Path | Model | Mapping[str, Any]  # the path is of a config file or a model

# Pairs of settings that exclude each other. Giving one clears the config's value of the other.
_ALTERNATIVES: tuple[dict[str, Any], ...] = (
    {"class_weight": {}, "balanced_sampling": False},
    {"min_precision": None, "threshold": None},
)
# If one of these changes, the stored amounts of work no longer apply.
_KEYS_THAT_REPLAN = (
    *("model", "teacher", "backward_teacher", "preset", "vectors", "time_budget"),
    *("max_size", "max_latency", "teacher_sizes", "augment", "batch_size", "n_frozen_layers"),
    *SIZE_KEYS,
)
_NO_PLAN = {key: None for key in PLAN_KEYS if key != "n_frozen_layers"}  # that one is never timed


def resolve_settings(
    config: Config | None,
    given: Mapping[str, Any],
    reporter: Reporter,
    defaults: Mapping[str, Any] | None = None,
) -> Settings:
    """`config` holds settings, or is a model whose plan to replay. `given` overrides it."""
    given = dict(given)
    stored = {**(defaults or {}), **(_stored_settings(config) if config else {})}
    for cleared in _ALTERNATIVES:
        if given.keys() & cleared.keys():
            given = cleared | given
    if "recipe" in given:
        stored.pop("recipe", None)
        given = recipe_settings(given.pop("recipe")) | given
    if "teacher" in stored and given.get("teacher", stored["teacher"]) != stored["teacher"]:
        stored.pop("teacher_sizes", None)
        if public_name(given["teacher"]) != stored["teacher"]:
            stored.pop("backward_teacher", None)
    name = str(config) if isinstance(config, Path) else "--config"
    if config and _is_model(config):
        if isinstance(config, Path) and is_language_model(config):
            raise ConfigError(f"{config} is a language model. Give it as --teacher, not --config.")
        settings = _replay(name, Settings.of(**stored), given, reporter)
    else:
        settings = Settings.of(**_override(stored, given))
    if config and settings.fixed.has_steps:
        reporter.info(
            f"Following the steps fixed in {name}, whatever the data and the time they take."
        )
    return settings


def keys_set_by_user(config: Config | None, given: Mapping[str, Any]) -> set[str]:
    """The keys that the user wrote, as opposed to those of a recipe or of a model's plan."""
    written = _stored_settings(config) if config and not _is_model(config) else {}
    return {key for key, value in {**written, **given}.items() if value is not None}


def plain(value: Any) -> Any:
    """A Python caller's value as a config file would hold it: no paths, tuples or NumPy numbers."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def teacher_name(teacher: object) -> str:
    """What a plan records for a teacher. A model is named as its file would be, by its size."""
    if isinstance(teacher, str):
        return str(teacher)
    return f"{LOCAL_PREFIX}{teacher.n_bytes if isinstance(teacher, Model) else 'python'}"


def is_config_file(config: Path) -> bool:
    """False for a model."""
    return config.suffix.lower() in CONFIG_PARSERS


def _is_model(config: Config) -> bool:
    return not is_config_file(config) if isinstance(config, Path) else isinstance(config, Model)


def _stored_settings(config: Config) -> dict[str, Any]:
    if isinstance(config, Path):
        return read_settings(config)
    settings = config.info()["training"].get("plan") if isinstance(config, Model) else plain(config)
    if not isinstance(settings, dict):
        raise ConfigError("The model given as --config holds no training settings.")
    return settings


def _replay(name: str, stored: Settings, given: dict[str, Any], reporter: Reporter) -> Settings:
    """A model's settings and plan. The plan is dropped if `given` asks for other work."""
    base = stored.to_dict()
    if given.get("model", stored.architecture.name) != stored.architecture.name:
        base |= dict.fromkeys(SIZE_KEYS)
    unplanned = Settings.of(**_override(base | _NO_PLAN, given))
    keys = (*_KEYS_THAT_REPLAN, *(stored.fixed.chosen or ()))
    if given.get("soft_weight") == TUNE:
        keys += ("soft_weight",)
    new, old = unplanned.without_paths().to_dict(), stored.without_paths().to_dict()
    changed = [key for key in keys if key in given and new[key] != old[key]]
    if not changed:
        return Settings.of(**_override(base, given))
    what = changed[0].replace("_", " ")
    reporter.notice(f"The plan in {name} is for another {what}. Making a new one.")
    return unplanned


def _override(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`teacher_sizes` is overridden size by size, and any other value whole."""
    old, new = stored.get("teacher_sizes"), given.get("teacher_sizes")
    if isinstance(old, dict) and isinstance(new, dict):
        return {**stored, **given, "teacher_sizes": old | new}
    return {**stored, **given}
