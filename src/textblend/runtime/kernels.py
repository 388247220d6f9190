"""Choose the kernel that runs a table model, and open the model with it.

A kernel is one implementation of tokenising and predicting: the NumPy reference, or the C core
compiled for one instruction set.
"""

import inspect
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from textblend.errors import ConfigError, ModelFileError, TextBlendWarning
from textblend.runtime.batching import Predictor
from textblend.runtime.container import Metadata, pack_without_checksum
from textblend.runtime.model_file import ModelFile
from textblend.runtime.reference import ReferencePredictor
from textblend.runtime.student import Student
from textblend.runtime.tables import Tables, build_tables
from textblend.tasks import SCORE, TASKS
from textblend.text.clutter import KINDS
from textblend.text.tokeniser import Tokeniser

try:
    import textblend.runtime._core as _core
except ModuleNotFoundError:  # installed without a compiler
    _NATIVE_KERNELS: tuple[str, ...] = ()
else:
    _NATIVE_KERNELS = _core.kernels()

_native_tokenisers: "WeakKeyDictionary[Tokeniser, _core.Tokeniser]" = WeakKeyDictionary()

_BATCH_TEXTS = 4096


def available_kernels() -> tuple[str, ...]:
    """The kernels that this build can run on this processor, slowest first."""
    return ("numpy", *_NATIVE_KERNELS)


def add_predict_shortcut(kind: Any) -> None:
    """Give a class of model a `predict` that runs no Python for one str, if it has a decider."""
    if _NATIVE_KERNELS:
        docstring = f"predict($self, texts, *, threads=1)\n--\n\n{inspect.getdoc(kind.predict)}"
        kind.predict = _core.predict_shortcut(kind, kind.predict, docstring.encode())


def choose_kernel(kernel: str | None) -> str:
    """`kernel` if given, or else the one that TEXTBLEND_KERNEL names, or else the fastest."""
    available = available_kernels()
    asked = kernel or os.environ.get("TEXTBLEND_KERNEL")
    chosen = asked or available[-1]
    if chosen == "numpy" and not asked:
        warnings.warn(
            "textblend's C core was not built for this Python, so it predicts with NumPy, which is "
            "far slower. Install a C compiler and reinstall textblend, or set "
            "TEXTBLEND_KERNEL=numpy to accept this.",
            TextBlendWarning,
            stacklevel=1,  # one place, so that Python shows it once
        )
    if chosen not in available:
        source = "The kernel" if kernel else "TEXTBLEND_KERNEL"
        raise ConfigError(
            f"{source} {chosen!r} is not available here. Choose from: {', '.join(available)}."
        )
    return chosen


class OpenStudent:
    """A table model's weights, checked and ready for `kernel`. Copies of a model share it.

    The C loader opens the file for a C kernel. Python then reads the weights only if something asks
    for them, such as an explanation or an export. `data` is the bytes that `file` was read from,
    with their checksum verified. Without it, the file is packed in memory.
    """

    def __init__(self, file: ModelFile, kernel: str, data: bytes | None) -> None:
        self._file = file
        self._native = None if kernel == "numpy" else self._open_natively(kernel, data)

    @cached_property
    def student(self) -> Student:
        return Student.from_file(self._file)

    @cached_property
    def tables(self) -> Tables:
        return build_tables(self.student)

    def predictor(self, *, gives_logits: bool = False) -> Predictor:
        """With `gives_logits`, it leaves out the activation and the scope term."""
        if self._native is not None:
            return _core.Predictor(self._native, gives_logits, _new_block)
        tables, task = self.tables, TASKS[self._file.task]
        if gives_logits:
            tables, task = replace(tables, scope=tables.scope[:0]), SCORE
        return ReferencePredictor(self.student.tokeniser, tables, task)

    def _open_natively(self, kernel: str, data: bytes | None) -> object:
        if data is None:
            # The training record may be too long to store, and predictions do not depend on it.
            metadata: Metadata = self._file.metadata | {"training": {}}
            data = pack_without_checksum(metadata, self._file.tensors)
        try:
            return _core.open_model(data, kernel)
        except ValueError as error:
            reason = str(error)
        Student.from_file(self._file)  # it refuses the same files, and says more about why
        raise ModelFileError(reason)


def _new_block(shape: tuple[int, int]) -> NDArray[np.float32]:
    return np.zeros(shape, np.float32)


def encode_texts(
    tokeniser: Tokeniser, texts: Iterable[str], *, kernel: str | None = None
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Tokenise many texts, in C where the core is built.

    Returns all token ids end to end, and n_texts + 1 offsets: text i is `ids[offsets[i]:offsets[i +
    1]]`.
    """
    kernel = choose_kernel(kernel)
    ids = [np.zeros(0, np.int32)]
    offsets = [np.zeros(1, np.int64)]
    remaining = iter(texts)
    while batch := list(islice(remaining, _BATCH_TEXTS)):
        ends = np.empty(len(batch), np.int64)
        if kernel == "numpy":
            encoded = [tokeniser.encode(text) for text in batch]
            np.cumsum([len(text_ids) for text_ids in encoded], out=ends)
            ids.append(np.fromiter(chain.from_iterable(encoded), np.int32))
        else:
            packed = native_tokeniser(tokeniser).encode(batch, kernel, ends)
            ids.append(np.frombuffer(packed, np.int32))
        offsets.append(ends + offsets[-1][-1])
    return np.concatenate(ids), np.concatenate(offsets)


def native_tokeniser(tokeniser: Tokeniser) -> "_core.Tokeniser":
    """The C core's equivalent of `tokeniser`, built on first use."""
    if tokeniser not in _native_tokenisers:
        _native_tokenisers[tokeniser] = _core.Tokeniser(*tokeniser_arguments(tokeniser))
    return _native_tokenisers[tokeniser]


def tokeniser_arguments(tokeniser: Tokeniser) -> tuple[bytes, int, int]:
    """The pieces, the folding and the kinds of clutter, as tb_tokeniser_init takes them."""
    skips = sum(1 << KINDS.index(kind) for kind in tokeniser.rules.skips)
    return "\n".join([*tokeniser.vocabulary, ""]).encode(), tokeniser.rules.folding, skips
