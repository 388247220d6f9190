"""A trained classifier, as users meet it."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from numbers import Integral
from typing import Any, overload

import numpy as np

from textblend.errors import ConfigError, DataError, ModelFileError
from textblend.runtime import container
from textblend.runtime.container import Metadata, Tensors
from textblend.runtime.kernels import choose_kernel, make_predictor
from textblend.runtime.student import Float32, Student, require
from textblend.runtime.tables import build_tables

Label = str | int

_TABLE_ARCHITECTURES = ("cnn", "kim-cnn")
_LABEL_TYPES = {"str": str, "int": int}
_BATCH_TEXTS = 4096  # per call into a kernel; Ctrl-C is noticed between calls
_BATCH_CHARACTERS = 1 << 22
_FLOAT32 = np.dtype(np.float32)


def load(path: str | os.PathLike[str], *, kernel: str | None = None) -> "Model":
    """Read a model file.

    `kernel` is "numpy", "baseline", "avx2" or "avx512". The default is the one that the
    environment variable TEXTBLEND_KERNEL names, or else the fastest that runs here.
    """
    try:
        return _from_bytes(container.read(path), kernel)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {path}: {error}.") from error


def _from_bytes(data: bytes, kernel: str | None) -> "Model":
    return Model(*container.unpack(data), kernel=kernel)


class Model:
    """A text classifier, from `textblend.load`. It never changes, so threads can share it."""

    def __init__(self, metadata: Metadata, tensors: Tensors, *, kernel: str | None = None) -> None:
        _check_metadata(metadata)
        self._metadata = metadata
        self._labels: list[Label] = metadata["labels"]
        self._n_labels = len(self._labels)
        self._student = Student.from_file(metadata.get("student"), tensors, n_labels=self._n_labels)
        self._requested_kernel = kernel
        self._kernel = choose_kernel(kernel)
        tables = build_tables(self._student)
        self._predictor = make_predictor(self._student.tokeniser, tables, self._kernel)

    @property
    def labels(self) -> list[Label]:
        """The labels, in the order of `predict_proba`'s columns."""
        return list(self._labels)

    @property
    def n_bytes(self) -> int:
        """The size of the file that `save` writes."""
        return len(self._to_bytes())

    @overload
    def predict(self, texts: str) -> Label: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, texts: Iterable[str], *, threads: int = 1) -> list[Label]: ...
    def predict(self, texts: str | Iterable[str], *, threads: int = 1) -> Label | list[Label]:
        """The most probable label of each text, in order. One str gives one label."""
        labels = self._labels
        if isinstance(texts, str):
            return labels[self._predictor.best(texts)]
        batches = self._score_batches(texts, threads)
        return [labels[best] for batch in batches for best in batch.argmax(axis=1).tolist()]

    def predict_proba(self, texts: str | Iterable[str], *, threads: int = 1) -> Float32:
        """Probabilities, (n_texts, n_labels) float32. One str gives (n_labels,)."""
        if isinstance(texts, str):
            out = np.empty(self._n_labels, _FLOAT32)
            self._predictor.fill_one(texts, out)
            return out
        batches = list(self._score_batches(texts, threads))
        if len(batches) == 1:
            return batches[0]
        return np.concatenate([np.empty((0, self._n_labels), _FLOAT32), *batches])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file already at `path` is left as it was."""
        container.write(path, self._to_bytes())

    def info(self) -> dict[str, Any]:
        """What the model is, how it was trained and which kernel runs it, ready for JSON."""
        student = self._student
        return {
            "format_version": container.FORMAT_VERSION,
            "architecture": self._metadata["architecture"],
            "task": self._metadata["task"],
            "labels": self.labels,
            "vocabulary_size": len(student.embeddings),
            "shapes": {
                "embedding_size": student.embeddings.shape[1],
                "widths": student.widths,
                "n_filters": [len(group) for group in student.filters],
                "ngram_orders": list(student.ngram_orders),
                "ngram_bits": student.ngram_bits,
                "ngram_dim": len(student.ngram_scales),
            },
            "kernel": self._kernel,
            "training": deepcopy(self._metadata["training"]),
        }

    def with_training(self, record: Mapping[str, Any]) -> "Model":
        """The same model, sharing its tables, with another record of how it was trained."""
        model = object.__new__(Model)
        vars(model).update(vars(self))
        # A figure that is not finite becomes null, since JSON cannot spell it.
        training = json.loads(json.dumps(dict(record)), parse_constant=lambda _: None)
        model._metadata = {**self._metadata, "training": training}
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._to_bytes(), self._requested_kernel)

    def __repr__(self) -> str:
        architecture = self._metadata["architecture"]
        return f"<textblend.Model {architecture}, {self._n_labels} labels, kernel {self._kernel}>"

    def _to_bytes(self) -> bytes:
        return container.pack(self._metadata, self._student.to_file()[1])

    def _score_batches(self, texts: Iterable[str], threads: int) -> Iterator[Float32]:
        if not isinstance(threads, (int, Integral)) or threads < 1:
            raise ConfigError(f"threads must be a whole number, 1 or more, not {threads!r}.")
        position = 0
        for batch in _batches(texts, threads):
            out = np.empty((len(batch), self._n_labels), _FLOAT32)
            try:
                if threads == 1:
                    self._predictor.fill(batch, out)
                else:
                    self._fill_in_threads(batch, out, threads)
            except TypeError:
                _check_texts(batch, position)
                raise
            position += len(batch)
            yield out

    def _fill_in_threads(self, texts: list[str], out: Float32, threads: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        def fill(start: int) -> None:
            self._predictor.fill(texts[start : start + step], out[start : start + step])

        step = -(-len(texts) // (4 * threads))  # several parts each, as texts differ in length
        with ThreadPoolExecutor(threads) as pool:  # none is kept, so forking stays safe
            list(pool.map(fill, range(0, len(texts), step)))


def _batches(texts: Iterable[str], threads: int) -> Iterator[list[str]]:
    size = _BATCH_TEXTS * threads
    if type(texts) is list:
        yield from (texts[start : start + size] for start in range(0, len(texts), size))
        return
    batch, n_characters = [], 0  # a stream's texts are held only by this, so their size counts
    for text in _iterate(texts):
        batch.append(text)
        n_characters += len(text) if isinstance(text, str) else 0
        if len(batch) == size or n_characters >= _BATCH_CHARACTERS * threads:
            yield batch
            batch, n_characters = [], 0
    if batch:
        yield batch


def _iterate(texts: Any) -> Iterator[str]:
    """Refuses what would iterate as something else: a table or a dict gives its column names."""
    if (
        not isinstance(texts, Iterable)
        or isinstance(texts, (Mapping, bytes))
        or getattr(texts, "ndim", 1) != 1
    ):
        raise DataError(f"Expected a str, or a list or column of str, not {type(texts).__name__}.")
    return iter(texts)


def _check_texts(texts: Iterable[object], first_position: int) -> None:
    for position, text in enumerate(texts, start=first_position):
        if not isinstance(text, str):
            raise DataError(
                f"The text at position {position} is {text!r:.40} ({type(text).__name__}), "
                'not a str. Pass "" for a missing text.'
            ) from None


def _check_metadata(metadata: Metadata) -> None:
    for key, known in (
        ("architecture", _TABLE_ARCHITECTURES),
        ("task", ("single",)),
        ("label_type", tuple(_LABEL_TYPES)),
    ):
        value = metadata.get(key)
        require(value in known, f"its {key}, {value!r:.40}, is unknown; upgrade textblend")
    labels, label_type = metadata.get("labels"), _LABEL_TYPES[metadata["label_type"]]
    require(
        isinstance(labels, list)
        and all(type(label) is label_type for label in labels)
        and 0 < len(labels) == len(set(labels)),
        "its labels must be distinct, and all strings or all integers",
    )
    require(isinstance(metadata.get("training"), dict), "its training record is missing")
