"""Checkpoints: each stage's state on disk, so that an interrupted run can resume."""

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
    """The checkpoints of one run, a file for each stage. `key` identifies the run within `folder`.

    A stage's state depends on the stages before it. So when a stage turns out to be unfinished,
    the checkpoints of all later stages are deleted. Only the main process touches the files.
    """

    def __init__(self, folder: Path, key: str) -> None:
        world_size = distributed.world_size()
        self.folder = folder
        self._key = key if world_size == 1 else f"{key}x{world_size}"  # each rank has its own state
        paths = folder.glob(f"{self._key}-*{_SUFFIX}")
        self._unread = set(paths) if distributed.is_main_process() else set()
        self.is_resumed = bool(self._unread)

    def load(self, stage: str) -> State | None:
        """The stage's checkpoint, or None if it is missing or damaged."""
        path, checkpoint = self._path(stage), None
        if path in self._unread:
            self._unread.remove(path)
            with suppress(EOFError, OSError, RuntimeError, pickle.UnpicklingError):
                checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        if checkpoint is None or not checkpoint["finished"]:
            while self._unread:
                self._unread.pop().unlink(missing_ok=True)
        return distributed.broadcast(checkpoint)

    def save(self, stage: str, checkpoint: State) -> None:
        if not distributed.is_main_process():
            return
        buffer = io.BytesIO()  # if torch wrote the file, it would hide the reason for a failure
        torch.save(checkpoint, buffer)
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(stage)) as temporary:
            temporary.write_bytes(buffer.getbuffer())

    def _path(self, stage: str) -> Path:
        return self.folder / f"{self._key}-{re.sub('[^a-z0-9]+', '-', stage.lower())}{_SUFFIX}"


def has_checkpoints(folder: Path) -> bool:
    """Whether any checkpoint was written. On a full disk, the folder can exist and be empty."""
    return any(not path.name.startswith(".") for path in folder.glob(f"*{_SUFFIX}"))


def remove_checkpoints(folder: Path) -> None:
    """Delete the checkpoints of every run, even half-written ones, but no other file."""
    with suppress(OSError):
        for path in folder.glob(f"*{_SUFFIX}"):
            path.unlink()
        folder.rmdir()
