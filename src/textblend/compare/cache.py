"""Keep each model's files between runs, so that a comparison resumes where it stopped.

Every file has a key, which is a hash of all that it was made from. The file is made again only if
its key has changed or the file is damaged.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import textblend
from textblend.data.examples import Examples
from textblend.files import replacing
from textblend.settings import Settings

Result = dict[str, Any]

_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class ModelFolder:
    """The files of one model. `keys.json` holds each file's key and a hash of its contents."""

    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.tblend"

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs.npz"

    @property
    def result(self) -> Path:
        return self.folder / "result.json"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoint"

    def read(self) -> Result | None:
        """The stored result, even if it is out of date. None if the model is unfinished."""
        return read_json(self.result) or None

    def keep(self, path: Path, key: str, write: Callable[[Path], object]) -> str:
        """Bring a file up to date, and return the hash of its contents.

        `write(path)` is called unless the file is undamaged and was made from `key`.
        """
        index = self.folder / "keys.json"
        keys = read_json(index)
        digest = _file_hash(path) if path.is_file() else None
        if digest is None or keys.get(path.name) != [key, digest]:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.result.unlink(missing_ok=True)
            write(path)
            digest = _file_hash(path)
            write_json(index, keys | {path.name: [key, digest]})
        return digest


def read_json(path: Path) -> Result:
    """The object in a JSON file, or an empty one if the file is missing or damaged."""
    try:
        found = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def write_json(path: Path, value: Result) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def key_of(*columns: Sequence[object]) -> str:
    """A hash of some sequences, taken in chunks so that a large dataset is never copied whole."""
    digest = hashlib.sha256()
    for column in columns:
        digest.update(f"{len(column)}:".encode())
        for row in range(0, len(column), _CHUNK_ROWS):
            digest.update(repr(list(column[row : row + _CHUNK_ROWS])).encode())
    return digest.hexdigest()


def examples_key(examples: Examples) -> str:
    kind = [examples.task, *examples.label_names]
    return key_of(kind, examples.texts, examples.targets, examples.weights or ())


def settings_key(config: Settings) -> str:
    """A hash of the settings that differ from the defaults, and of the files that they name.

    The package's version stands in for the defaults. A file of word vectors can take gigabytes, so
    files count by their size and modification time instead of their contents.
    """
    defaults = Settings().to_dict()
    chosen = sorted(item for item in config.to_dict().items() if item[1] != defaults[item[0]])
    paths = [Path(config.vectors)] if config.vectors else []
    if paths and paths[0].is_dir():
        paths = sorted(paths[0].iterdir())
    paths += [Path(n) for n in (config.teacher, config.backward_teacher) if n and n != "none"]
    files = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.is_file()]
    return key_of([textblend.__version__], chosen, files)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
