"""Keeping each stage's state on disk, so that a run that is cut off can go on."""

import io
import pickle
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from textblend.files import replacing
from textblend.training import distributed

State = dict[str, Any]  # tensors, numbers and strings, in any nesting of lists and dicts

_SUFFIX = ".state"


class Checkpoints:
    """The files of one run in `folder`. `key` tells them from those of any other run.

    A stage's state rests on the stages before it. So from the first stage that has work left, the
    files of later ones are void. In a team, only the leader touches them.
    """

    def __init__(self, folder: Path, key: str) -> None:
        self.folder, self._key = (
            folder,
            key if distributed.world_size() == 1 else f"{key}x{distributed.world_size()}",
        )
        self._unread = set(
            folder.glob(f"{self._key}-*{_SUFFIX}") if distributed.is_main_process() else ()
        )
        self.is_resumed = bool(self._unread)

    def load(self, stage: str) -> State | None:
        path, record = self._path(stage), None
        if path in self._unread:
            self._unread.remove(path)
            with suppress(EOFError, OSError, RuntimeError, pickle.UnpicklingError):  # damaged
                record = torch.load(path, map_location="cpu", weights_only=True)
        if record is None or not record["finished"]:
            while self._unread:
                self._unread.pop().unlink(missing_ok=True)
        return distributed.broadcast(record)

    def save(self, stage: str, record: State) -> None:
        if not distributed.is_main_process():
            return
        buffer = io.BytesIO()  # writing a file itself, torch would hide why that failed
        torch.save(record, buffer)
        self.folder.mkdir(exist_ok=True)
        with replacing(self._path(stage)) as temporary:
            temporary.write_bytes(buffer.getbuffer())

    def _path(self, stage: str) -> Path:
        return self.folder / f"{self._key}-{re.sub('[^a-z0-9]+', '-', stage.lower())}{_SUFFIX}"


def checkpoint_folder(output: Path) -> Path | None:
    """Where the run that writes `output` keeps its state. A device or a pipe has no such place."""
    if output.exists() and not output.is_file():
        return None
    return output.with_name(f"{output.name}.checkpoint")


def has_checkpoints(folder: Path) -> bool:
    """On a full disk the folder is made, but nothing is written in it."""
    return any(not path.name.startswith(".") for path in folder.glob(f"*{_SUFFIX}"))


def remove_checkpoints(folder: Path) -> None:
    """Every run's files, half-written ones included. Anything else in the folder stays."""
    with suppress(OSError):
        for path in folder.glob(f"*{_SUFFIX}"):
            path.unlink()
        folder.rmdir()
