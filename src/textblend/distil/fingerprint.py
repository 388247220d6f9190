"""Telling whether a checkpoint was made by the same run."""

import hashlib
import pickle
from collections.abc import Sequence
from pathlib import Path

import torch

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.data.examples import Examples
from textblend.runtime.model import Model
from textblend.settings import TrainConfig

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
