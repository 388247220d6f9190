"""One model's folder, in which a file is made again only if it is stale or damaged."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textblend.compare.keys import file_key
from textblend.files import replacing

Result = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """`keys.json` has, for each file, the key of what it was made from and its own digest."""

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
        """The result, whatever it was made from, or None if the cell is unfinished."""
        return read_json(self.result) or None

    def keep(self, path: Path, key: str, write: Callable[[Path], object]) -> str:
        """Calls `write(path)` unless the file is whole and made from `key`. Returns its digest."""
        index = self.folder / "keys.json"
        keys = read_json(index)
        digest = file_key(path) if path.is_file() else None
        if digest is None or keys.get(path.name) != [key, digest]:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.result.unlink(missing_ok=True)
            write(path)
            digest = file_key(path)
            write_json(index, keys | {path.name: [key, digest]})
        return digest


def read_json(path: Path) -> Result:
    """Empty if the file is missing or damaged."""
    try:
        found = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def write_json(path: Path, value: Result) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")
