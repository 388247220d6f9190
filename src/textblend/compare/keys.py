"""Digests of all that a kept file was made from."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import textblend
from textblend.data.examples import Examples
from textblend.settings import TrainConfig

_CHUNK_ROWS = 1024


def key_of(*columns: Sequence[object]) -> str:
    digest = hashlib.sha256()
    for column in columns:
        digest.update(f"{len(column)}:".encode())
        for row in range(0, len(column), _CHUNK_ROWS):
            digest.update(repr(list(column[row : row + _CHUNK_ROWS])).encode())
    return digest.hexdigest()


def examples_key(examples: Examples) -> str:
    kind = [examples.task, *examples.label_names]
    return key_of(kind, examples.texts, examples.targets, examples.weights or ())


def settings_key(config: TrainConfig) -> str:
    """The version stands for the defaults. A vectors file can be gigabytes, so it is not read."""
    defaults = TrainConfig().to_dict()
    chosen = sorted(item for item in config.to_dict().items() if item[1] != defaults[item[0]])
    paths = [Path(config.vectors)] if config.vectors else []
    if paths and paths[0].is_dir():
        paths = sorted(paths[0].iterdir())
    paths += [Path(n) for n in (config.teacher, config.backward_teacher) if n and n != "none"]
    files = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.is_file()]
    return key_of([textblend.__version__], chosen, files)


def file_key(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
