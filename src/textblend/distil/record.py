"""What a model's training record says about its sources, and what a later run can take from it."""

import hashlib
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.data.examples import Examples
from textblend.runtime import container
from textblend.runtime.model import Model
from textblend.runtime.model_file import TRANSFORMER
from textblend.settings import TrainConfig


def saved_models(teacher: str) -> list[dict[str, Any]]:
    """The metadata of a teacher that is a model file, and then that of its members."""
    if teacher in ("auto", "none", *ARCHITECTURES) or not Path(teacher).is_file():
        return []
    with container.loading(teacher):
        metadata = container.read_metadata(teacher)
    members = metadata.get("members")
    found = [metadata, *(members if isinstance(members, list) else ())]
    return [m for m in found if isinstance(m, dict) and isinstance(m.get("training"), dict)]


def split_seed(teacher: str, seed: int) -> int:
    """A saved teacher's own, so that the rows which validated it are held out again."""
    for record in (metadata["training"] for metadata in saved_models(teacher)):
        plan = record.get("plan")
        found = record.get("split_seed", plan.get("seed") if isinstance(plan, dict) else None)
        if isinstance(found, int):
            return found
    return seed


def has_public_words(teacher: str) -> bool:
    """False for a model from before the privacy floor, whose vocabulary may hold secrets."""
    models = saved_models(teacher)

    def is_vetted(metadata: dict[str, Any]) -> bool:
        is_marked = {"min_rows", "imported_from"} & metadata["training"].keys()
        return bool(is_marked) or metadata.get("architecture") == TRANSFORMER

    return not models or is_vetted(models[0]) or all(map(is_vetted, models[1:] or models))


_CHUNK_ROWS = 1024


def fingerprint(
    config: TrainConfig,
    splits: Sequence[Examples],
    unlabelled: Sequence[str],
    start: Model | None,
    device: torch.device,
) -> str:
    digest = hashlib.sha256()

    def add(*values: object) -> None:
        digest.update(pickle.dumps(values))  # far quicker than repr, and never loaded

    add(repr([textblend.__version__, torch.__version__, device, config, start and start.info()]))
    columns: list[Sequence[object]] = [unlabelled]
    for split in splits:
        add(split.task, split.label_names)
        columns += [split.texts, split.targets, split.weights or ()]
    for column in columns:
        add(len(column))
        for row in range(0, len(column), _CHUNK_ROWS):
            add(column[row : row + _CHUNK_ROWS])
    names = {config.teacher, config.backward_teacher or "none", config.vectors or "none"}
    names -= {"auto", "none", *ARCHITECTURES}
    for source in map(Path, sorted(names)):
        for path in sorted(source.iterdir()) if source.is_dir() else [source]:
            if path.is_file():
                add(path.name, path.stat().st_size, path.stat().st_mtime_ns)
    return digest.hexdigest()[:16]
