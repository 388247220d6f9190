"""Read and write model files: safetensors with versioned JSON metadata and a checksum.

This module knows nothing of what the tensors mean, so classifiers and language models both use it.
It also has the helpers with which they check a file's contents.

An error raised while reading gives only the reason, such as "the file is empty". Wrap the reading
in `loading`, which adds the file's name.
"""

import hashlib
import io
import json
import math
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from textblend.errors import DataError, ModelFileError
from textblend.files import replacing
from textblend.limits import MAX_HEADER_BYTES
from textblend.text.clutter import KINDS, Kind
from textblend.text.folding import NEWEST_FOLDING
from textblend.text.tokeniser import FORMAT_1_RULES, TextRules

# A model is written in format 1 unless it needs a later one, so that older releases can open it.
FORMAT_VERSION = 1
NEWEST_VERSION = 2
_RULES_VERSION = 2  # the first format in which a tokeniser has rules of its own
MAX_DEPTH = 32  # of the metadata, so that code can recurse into it

Metadata = dict[str, Any]
Tensors = dict[str, NDArray[Any]]

_KEY = "textblend"  # one key only: safetensors writes several in an arbitrary order
_CHECKSUM = "checksum"
_MAPPED_BYTES = 1 << 26  # a larger file is memory-mapped, so that it is not held twice
_NOT_A_MODEL = "it is not a textblend model file"
_DAMAGED = "the file is damaged or incomplete; copy or train it again"
# What json and safetensors raise on bad input. AttributeError is for a type that NumPy lacks.
_MALFORMED = (AttributeError, KeyError, RecursionError, SafetensorError, TypeError, ValueError)

Int8 = NDArray[np.int8]
Float32 = NDArray[np.float32]

MAX_MAGNITUDE = 1e9  # of any float, so that no product of them overflows float32

_Parsed = TypeVar("_Parsed")
_Tokeniser = TypeVar("_Tokeniser")


def version_of(metadata: Metadata) -> int:
    """The version of the format that a model is written in."""
    version = metadata.get("format_version")
    return version if type(version) is int else FORMAT_VERSION


def pack(metadata: Metadata, tensors: Tensors) -> bytes:
    """The bytes of a model file. Equal arguments give equal bytes."""
    tensors, stored = _with_checksum(metadata, tensors)
    data = safetensors.numpy.save(tensors, stored)
    _check_header_size(int.from_bytes(data[:8], "little"))
    return data


def pack_without_checksum(metadata: Metadata, tensors: Tensors) -> bytes:
    """As `pack`, for the C loader in this process. Bytes that are never stored need no hashing."""
    arrays, text = _stored(metadata, tensors)
    return safetensors.numpy.save(arrays, {_KEY: text})


def unpack(data: bytes) -> tuple[Metadata, Tensors]:
    """The inverse of `pack`."""
    _, text, metadata = _read_header(io.BytesIO(data))
    with _parsing():
        return metadata, _verified(text, safetensors.numpy.load(data))


def write(path: str | os.PathLike[str], metadata: Metadata, tensors: Tensors) -> None:
    """Write a model file, with no copy in memory. On failure, a file at `path` is unchanged."""
    try:
        with replacing(path) as temporary:
            if not temporary.is_file():  # a pipe or a device, which safetensors would replace
                temporary.write_bytes(pack(metadata, tensors))
                return
            tensors, stored = _with_checksum(metadata, tensors)
            safetensors.numpy.save_file(tensors, temporary, stored)
            with temporary.open("rb") as file:
                _check_header_size(int.from_bytes(file.read(8), "little"))
    except (ModelFileError, OSError, SafetensorError) as error:
        raise ModelFileError(f"Cannot save {path}: {_reason(error)}.") from error


def read(path: str | os.PathLike[str]) -> tuple[Metadata, Tensors]:
    """The inverse of `write`. `path` may be a pipe."""
    return read_with_bytes(path)[:2]


def read_with_bytes(path: str | os.PathLike[str]) -> tuple[Metadata, Tensors, bytes | None]:
    """As `read`, and also the file's bytes unless it is too large to hold twice."""
    with Path(path).open("rb") as file:
        header, text, metadata = _read_header(file)
        status = os.fstat(file.fileno())
        with _parsing():
            if stat.S_ISREG(status.st_mode) and status.st_size > _MAPPED_BYTES:
                return metadata, _verified(text, safetensors.numpy.load_file(path)), None
            data = header + file.read()
            return metadata, _verified(text, safetensors.numpy.load(data)), data


def read_metadata(path: str | os.PathLike[str]) -> Metadata:
    """Read only the metadata. That is quick, but does not verify the checksum."""
    with Path(path).open("rb") as file:
        return _read_header(file)[2]


@contextmanager
def loading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the reason for any failure to read or accept a file into a message that names it."""
    try:
        yield
    except (ModelFileError, OSError) as error:
        raise ModelFileError(f"Cannot load {path}: {_reason(error)}.") from error
    except MemoryError as error:  # a small file can have large tables
        raise ModelFileError(f"Cannot load {path}: there is not enough memory.") from error


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _stored(metadata: Metadata, tensors: Tensors) -> tuple[Tensors, str]:
    """The tensors as contiguous arrays, and the metadata as text."""
    text = json.dumps({**metadata, "format_version": version_of(metadata)}, allow_nan=False)
    _check_header_size(len(text))
    _check_depth(metadata)
    return {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}, text


def _with_checksum(metadata: Metadata, tensors: Tensors) -> tuple[Tensors, dict[str, str]]:
    """The arguments for safetensors: the tensors with their checksum, and the metadata as text."""
    tensors, text = _stored(metadata, tensors)
    tensors[_CHECKSUM] = np.frombuffer(_checksum(text, tensors), np.uint8)
    return tensors, {_KEY: text}


def _read_header(file: BinaryIO) -> tuple[bytes, str, Metadata]:
    """The bytes read, the metadata's text, and the metadata."""
    header = file.read(10)
    if not header:
        raise ModelFileError("the file is empty")
    size = int.from_bytes(header[:8], "little")
    if header[8:] != b'{"' or not 2 <= size < 2**32:
        raise ModelFileError(_NOT_A_MODEL)
    _check_header_size(size)
    header += file.read(size - 2)
    with _parsing():
        stored = json.loads(header[8:]).get("__metadata__") or {}
        if _KEY not in stored:
            raise ModelFileError(_NOT_A_MODEL)
        text = stored[_KEY]
        metadata = json.loads(text, parse_float=_finite, parse_constant=_finite)
        version = metadata["format_version"]
    if type(version) is not int or version < 1:
        raise ModelFileError(_DAMAGED)
    if version > NEWEST_VERSION:
        raise ModelFileError(
            f"it has format {version} and this textblend reads up to {NEWEST_VERSION}; "
            "upgrade textblend"
        )
    _check_depth(metadata)
    return header, text, metadata


def _finite(literal: str) -> float:
    """Parse a float. Python accepts NaN, and 1e999 as infinity, but JSON could not store them."""
    if not math.isfinite(value := float(literal)):
        raise ValueError(literal)
    return value


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except ModelFileError:
        raise
    except _MALFORMED as error:
        raise ModelFileError(_DAMAGED) from error


def _check_header_size(size: int) -> None:
    if size > MAX_HEADER_BYTES:
        raise ModelFileError(
            f"its header, which holds the labels and the training record, has {size:,} bytes "
            f"and the limit is {MAX_HEADER_BYTES:,}"
        )


def _check_depth(metadata: Metadata) -> None:
    level: list[Any] = [metadata]
    for _ in range(MAX_DEPTH):
        groups = (group.values() if isinstance(group, dict) else group for group in level)
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
    if level:
        raise ModelFileError(f"its metadata is nested more than {MAX_DEPTH} deep")


def _verified(text: str, tensors: Tensors) -> Tensors:
    if tensors.pop(_CHECKSUM).tobytes() != _checksum(text, tensors):
        raise ModelFileError(_DAMAGED)
    return tensors


def _checksum(text: str, tensors: Mapping[str, NDArray[Any]]) -> bytes:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        shape = ",".join(map(str, tensor.shape))
        digest.update(f"\n{name} {tensor.dtype.name} {shape}\n".encode())
        digest.update(tensor.data)
    return digest.digest()


def require(condition: object, reason: str) -> None:
    """Raise a `ModelFileError` with this `reason` unless `condition` holds."""
    if not condition:
        raise ModelFileError(reason)


def parse(value: Any, schema: type[_Parsed], name: str) -> _Parsed:
    """Check a part of the metadata against a msgspec `schema`. Errors call the part `name`."""
    try:
        return msgspec.convert(value, schema)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise ModelFileError(f"its {name} is invalid ({error!s:.200})") from error


def require_known(unread: Collection[str]) -> None:
    """Refuse a file that has tensors left over, since they might change its predictions."""
    require(not unread, f"it has unknown tensors, {sorted(unread)!r:.200}; upgrade textblend")


def under(prefix: str, tensors: Tensors) -> Tensors:
    """The tensors whose names start with `prefix`, with it removed from their names."""
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}


def pack_vocabulary(vocabulary: Sequence[str]) -> NDArray[np.uint8]:
    """A vocabulary as a tensor: UTF-8, with one entry on each line."""
    return np.frombuffer("\n".join(vocabulary).encode(), np.uint8)


def pack_rules(rules: TextRules) -> Metadata:
    """The keys of the metadata that store a tokeniser's rules. Format 1's rules need none."""
    if rules == FORMAT_1_RULES:
        return {}
    stored = {"folding": rules.folding, "skips": list(rules.skips)}
    return {"format_version": _RULES_VERSION, "text_rules": stored}


def read_rules(metadata: Metadata) -> TextRules:
    """The inverse of `pack_rules`."""
    if version_of(metadata) < _RULES_VERSION or "text_rules" not in metadata:
        return FORMAT_1_RULES
    stored = parse(metadata["text_rules"], _StoredRules, "text_rules")
    return TextRules(stored.folding, tuple(kind for kind in KINDS if kind in stored.skips))


class _StoredRules(msgspec.Struct, forbid_unknown_fields=True):
    folding: Annotated[int, msgspec.Meta(ge=1, le=NEWEST_FOLDING)]
    skips: list[Kind]


class TensorReader:
    """Hands out a file's tensors one by one, checking the type, shape and range of each."""

    def __init__(self, tensors: Tensors) -> None:
        self._unread = dict(tensors)

    def take(self, name: str, dtype: type[np.generic], *shape: int | None) -> NDArray[Any]:
        """The tensor `name`, which must have this type and shape. None allows any size but 0."""
        require(name in self._unread, f"the tensor {name} is missing")
        tensor = self._unread.pop(name)
        require(tensor.dtype == dtype, f"the tensor {name} has the wrong type, {tensor.dtype}")
        require(
            tensor.size > 0
            and tensor.ndim == len(shape)
            and all(want in (None, size) for want, size in zip(shape, tensor.shape, strict=True)),
            f"the tensor {name} has the wrong shape, {tensor.shape}",
        )
        if dtype is np.float32:
            is_in_range = -MAX_MAGNITUDE <= tensor.min() <= tensor.max() <= MAX_MAGNITUDE
            require(is_in_range, f"the tensor {name} is out of range")
        return tensor

    def vocabulary(self, kind: Callable[[list[str]], _Tokeniser]) -> _Tokeniser:
        """The inverse of `pack_vocabulary`, as a tokeniser of this kind."""
        try:
            return kind(self.take("vocabulary", np.uint8, None).tobytes().decode().split("\n"))
        except (DataError, UnicodeDecodeError) as error:
            raise ModelFileError(f"its vocabulary is invalid ({error})") from error

    def finish(self) -> None:
        """Check that every tensor has been taken."""
        require_known(self._unread)
