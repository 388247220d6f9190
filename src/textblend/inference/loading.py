"""Opening a model file of any kind."""

import os

from textblend.inference.ensemble import EnsembleModel
from textblend.inference.hub import local_path
from textblend.inference.kinds import lone_model
from textblend.runtime import container
from textblend.runtime.container import Metadata, Tensors
from textblend.runtime.metadata import ENSEMBLE, LANGUAGE_MODEL
from textblend.runtime.model import Model


def load(path: str | os.PathLike[str], *, kernel: str | None = None) -> Model:
    """Read a model file, or one on the Hugging Face Hub: "hf://owner/repo[@revision]/file.tblend".

    `kernel` runs table models: "numpy", "baseline", "avx2" or "avx512". The default is the one that
    the environment variable TEXTBLEND_KERNEL names, or else the fastest that runs here. Other
    networks run on torch, on the CPU.
    """
    file = local_path(path)
    with container.loading(path):
        return from_contents(*container.read(file), kernel=kernel)


def is_language_model(path: str | os.PathLike[str]) -> bool:
    with container.loading(path):
        return container.read_metadata(path).get("architecture") == LANGUAGE_MODEL


def from_contents(metadata: Metadata, tensors: Tensors, *, kernel: str | None = None) -> Model:
    if metadata.get("architecture") == ENSEMBLE:
        return EnsembleModel(metadata, tensors, kernel=kernel)
    return lone_model(metadata, tensors, kernel=kernel)
