"""Opening a model file of any kind."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from textblend.errors import ModelFileError
from textblend.inference.ensemble import EnsembleModel
from textblend.inference.kinds import lone_model
from textblend.runtime import container
from textblend.runtime.container import Metadata, Tensors, require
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


_SCHEME = "hf://"
_REFERENCE = re.compile(
    _SCHEME + r"(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>refs/pr/\d+|[^/]+))?/(?P<file>.*[^/])"
)


def local_path(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The cached copy of `hf://owner/repo[@revision]/file`. Any other path is left as it is."""
    if not (isinstance(path, str) and path.startswith(_SCHEME)):
        return path
    with container.loading(path):
        if not (found := _REFERENCE.fullmatch(path)):
            raise ModelFileError("write it as hf://owner/repo[@revision]/file.tblend")
        revision = found["revision"] and unquote(found["revision"])
        parts = f"{revision}/{found['file']}".replace("\\", "/").split("/")
        require(not {"", ".", ".."} & set(parts), "a part of it is empty, or is . or ..")
        return _download(found["repository"], revision, found["file"])


def _download(repository: str, revision: str | None, file: str) -> Path:
    require(
        find_spec("huggingface_hub"),
        "the Hub needs huggingface-hub, which comes with the train extra; "
        "to get it alone, run `pip install huggingface-hub`",
    )
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # each layer below has its own types, HTTP clients included
        reasons = {
            errors.GatedRepoError: "the repository is gated; ask for access, and set HF_TOKEN",
            errors.RepositoryNotFoundError: "the Hub has no such repository; if it is private, "
            "set HF_TOKEN",
            errors.RevisionNotFoundError: "the repository has no such revision",
            errors.LocalEntryNotFoundError: "it is not in the cache, and the Hub cannot be reached",
            errors.EntryNotFoundError: "the repository has no such file",
        }
        known = (reason for kind, reason in reasons.items() if isinstance(error, kind))
        other = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ModelFileError(next(known, other)) from error
