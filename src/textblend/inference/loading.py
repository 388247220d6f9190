"""Load a model file of any kind, from disk or from the Hugging Face Hub."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from textblend.architectures import ARCHITECTURES
from textblend.errors import ModelFileError
from textblend.extras import where_to_get
from textblend.inference.ensemble import EnsembleModel, member_files
from textblend.runtime import container
from textblend.runtime.container import require
from textblend.runtime.model import Model
from textblend.runtime.model_file import ENSEMBLE, LANGUAGE_MODEL, TRANSFORMER, ModelFile
from textblend.runtime.table_model import TableModel

_SCHEME = "hf://"
_REFERENCE = re.compile(
    _SCHEME + r"(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>refs/pr/\d+|[^/]+))?/(?P<file>.*[^/])"
)


def load(path: str | os.PathLike[str], *, kernel: str | None = None) -> Model:
    """Load a model from a path, or from the Hub as "hf://owner/repo[@revision]/file.tblend".

    `kernel` chooses the code that runs a table model: "numpy", "baseline", "avx2", "avx512" or
    "neon". The default is the one that the environment variable TEXTBLEND_KERNEL names, or else
    the fastest that runs here. Other networks run on torch, on the CPU.
    """
    file = local_path(path)
    with container.loading(path):
        metadata, tensors, data = container.read_with_bytes(file)
        return open_model(ModelFile(metadata, tensors), kernel=kernel, data=data)


def is_language_model(path: str | os.PathLike[str]) -> bool:
    """Whether a file holds a language model. It reads only the metadata."""
    with container.loading(path):
        return container.read_metadata(path).get("architecture") == LANGUAGE_MODEL


def open_model(file: ModelFile, *, kernel: str | None = None, data: bytes | None = None) -> Model:
    """The model that `file` holds. torch is imported only for a model that runs on it.

    `data` is the bytes that it was read from, if they are at hand. The C loader opens those.
    """
    name = file.architecture
    if name == ENSEMBLE:
        return EnsembleModel(file, [open_model(part, kernel=kernel) for part in member_files(file)])
    if name == TRANSFORMER:
        _require_packages(name, "torch", "transformers")
        from textblend.inference.transformer import TransformerModel

        return TransformerModel(file, kernel=kernel)
    if ARCHITECTURES[name].has_tables and "network" not in file.metadata:
        return TableModel(file, kernel=kernel, data=data)
    _require_packages(name, "torch")
    from textblend.inference.network import NetworkModel

    return NetworkModel(file, kernel=kernel)


def local_path(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Download `hf://owner/repo[@revision]/file` and return its path. Other paths pass through."""
    if not (isinstance(path, str) and path.startswith(_SCHEME)):
        return path
    with container.loading(path):
        if not (found := _REFERENCE.fullmatch(path)):
            raise ModelFileError("write it as hf://owner/repo[@revision]/file.tblend")
        revision = found["revision"] and unquote(found["revision"])
        parts = f"{revision}/{found['file']}".replace("\\", "/").split("/")
        require(not {"", ".", ".."} & set(parts), "a part of it is empty, or is . or ..")
        return _download(found["repository"], revision, found["file"])


def _require_packages(architecture: str, *packages: str) -> None:
    for package in packages:
        source = where_to_get("train", package)
        require(find_spec(package), f"{architecture} models need {package}, {source}")


def _download(repository: str, revision: str | None, file: str) -> Path:
    require(
        find_spec("huggingface_hub"),
        "the Hub needs huggingface-hub, which comes with the train extra; "
        "to get it alone, run `pip install huggingface-hub`",
    )
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the library and its HTTP client each have their own types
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
