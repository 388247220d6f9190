"""The model file's container: safetensors with versioned metadata and a checksum.

It knows nothing of what the tensors mean, so every architecture can use it.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from textblend.errors import ModelFileError
from textblend.files import replacing

FORMAT_VERSION = 1
MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit

Metadata = dict[str, Any]
Tensors = dict[str, NDArray[Any]]

_KEY = "textblend"  # one key only: safetensors writes several in an arbitrary order
_CHECKSUM = "checksum"
_NOT_A_MODEL = "it is not a textblend model file"
_DAMAGED = "the file is damaged or incomplete; copy or train it again"


def pack(metadata: Metadata, tensors: Tensors) -> bytes:
    """The bytes of a model file. Equal arguments give equal bytes."""
    text = json.dumps({**metadata, "format_version": FORMAT_VERSION}, allow_nan=False)
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    tensors[_CHECKSUM] = np.frombuffer(_checksum(text, tensors), np.uint8)
    return safetensors.numpy.save(tensors, metadata={_KEY: text})


def unpack(data: bytes) -> tuple[Metadata, Tensors]:
    """The inverse of `pack`. Errors here give only the reason; the caller names the file."""
    header_end = 8 + _header_size(data)
    try:
        stored = json.loads(data[8:header_end]).get("__metadata__") or {}
        if _KEY not in stored:
            raise ModelFileError(_NOT_A_MODEL)
        text = stored[_KEY]
        metadata: Metadata = json.loads(text)
        version = metadata["format_version"]
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"it has format {version} and this textblend reads up to {FORMAT_VERSION}; "
                "upgrade textblend"
            )
        tensors = safetensors.numpy.load(data)
        checksum = tensors.pop(_CHECKSUM).tobytes()
        if version != FORMAT_VERSION or checksum != _checksum(text, tensors):
            raise ModelFileError(_DAMAGED)
    except ModelFileError:
        raise
    except (KeyError, RecursionError, SafetensorError, TypeError, ValueError) as error:
        raise ModelFileError(_DAMAGED) from error
    return metadata, tensors


def read(path: str | os.PathLike[str]) -> bytes:
    """The bytes at `path`. A file of another kind is refused before it is read whole."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(9)
            _header_size(start)
            return start + file.read()
    except OSError as error:
        raise ModelFileError(error.strerror or str(error)) from error


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Put `data` at `path`, or leave what is there untouched."""
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(data)
    except OSError as error:
        raise ModelFileError(f"Cannot save {path}: {error.strerror or error}.") from error


def _header_size(data: bytes) -> int:
    if not data:
        raise ModelFileError("the file is empty")
    size = int.from_bytes(data[:8], "little")
    if data[8:9] != b"{" or size > MAX_HEADER_BYTES:
        raise ModelFileError(_NOT_A_MODEL)
    return size


def _checksum(text: str, tensors: Mapping[str, NDArray[Any]]) -> bytes:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        shape = ",".join(map(str, tensor.shape))
        digest.update(f"\n{name} {tensor.dtype.name} {shape}\n".encode())
        digest.update(tensor.tobytes())
    return digest.digest()
