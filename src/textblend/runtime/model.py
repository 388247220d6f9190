"""A trained classifier or scorer, as users meet it."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import chain, islice
from numbers import Integral
from typing import Any, Self, overload

import numpy as np

from textblend.errors import ConfigError, DataError
from textblend.runtime import container
from textblend.runtime.checks import TensorReader
from textblend.runtime.container import Metadata, Tensors
from textblend.runtime.digests import Digests
from textblend.runtime.kernels import Predictor
from textblend.runtime.metadata import building, check_metadata
from textblend.runtime.student import Float32

Label = str | int
Prediction = Any  # a Label, a list of them or a float: the file decides, so no checker can know

_BATCH_TEXTS = 4096  # per call into a kernel; Ctrl-C is noticed between calls
_BATCH_CHARACTERS = 1 << 22
_BATCH_OUTPUTS = 1 << 20
_FLOAT32 = np.dtype(np.float32)
_TRAINED_ON = "trained_on"


def _from_bytes(kind: type["Model"], data: bytes, kernel: str | None) -> "Model":
    return kind(*container.unpack(data), kernel=kernel)


class Model(ABC):
    """A trained model, from `textblend.load`. It never changes, so threads can share it.

    Each kind of model is a subclass, which checks `_tensors` and sets `_predictor` and `_kernel`.
    """

    _predictor: Predictor
    _kernel: str

    def __init__(self, metadata: Metadata, tensors: Tensors, *, kernel: str | None = None) -> None:
        check_metadata(metadata)
        self._metadata = metadata
        self._task = sys.intern(metadata["task"])  # so that comparing it costs next to nothing
        self._thresholds = np.array(metadata.get("thresholds") or [], np.float64)
        self._labels: list[Label] = metadata["labels"]
        self._n_labels = len(self._labels)
        self._batch_rows = batch_rows(self._n_labels)
        self._requested_kernel = kernel
        self._tensors = dict(tensors)
        self._trained_on: Digests | None = None
        if self._tensors.pop(_TRAINED_ON, None) is not None:
            self._trained_on = TensorReader(tensors).take(_TRAINED_ON, np.uint64, None)

    @property
    def architecture(self) -> str:
        return str(self._metadata["architecture"])

    @property
    def task(self) -> str:
        """What a text gets: one label ("single"), any number ("multi") or a "score"."""
        return self._task

    @property
    def labels(self) -> list[Label]:
        """The labels, in the order of `predict_proba`'s columns; for a score, its one name."""
        return list(self._labels)

    @property
    def thresholds(self) -> list[float] | None:
        """The probability from which a multi-label model gives each label; else None."""
        return self._thresholds.tolist() or None

    @property
    def n_bytes(self) -> int:
        """The size of the file that `save` writes."""
        return len(container.pack(*self._contents()))

    @property
    def trained_on(self) -> Digests | None:
        """Digests of the training texts, if the file has them."""
        return self._trained_on

    @overload
    def predict(self, texts: str) -> Prediction: ...
    @overload
    def predict(self, texts: Iterable[str], *, threads: int = 1) -> list[Prediction]: ...
    def predict(self, texts: str | Iterable[str], *, threads: int = 1) -> Prediction:
        """A result for each text, in order; one str gives one result.

        By task, that is the most probable label, a list of the labels that reach their thresholds
        (most probable first, and possibly empty), or a float.
        """
        if not isinstance(texts, str):
            return list(
                chain.from_iterable(map(self._decide, self._output_batches(texts, threads)))
            )
        if self._task == "single":
            return self._labels[self._predictor.best(texts)]
        out = np.empty(self._n_labels, _FLOAT32)
        self._predictor.fill_one(texts, out)
        if self._task == "score":
            return out.item()
        columns = (out >= self._thresholds).nonzero()[0].tolist()
        return list(map(self._labels.__getitem__, sorted(columns, key=out.item, reverse=True)))

    def predict_proba(self, texts: str | Iterable[str], *, threads: int = 1) -> Float32:
        """Probabilities, (n_texts, n_labels) float32. One str gives (n_labels,)."""
        if self._task == "score":
            raise ConfigError("This model gives a score, not probabilities. Use predict.")
        if isinstance(texts, str):
            out = np.empty(self._n_labels, _FLOAT32)
            self._predictor.fill_one(texts, out)
            return out
        return self.outputs(texts, threads=threads)

    def outputs(self, texts: Iterable[str], *, threads: int = 1) -> Float32:
        """Probabilities or scores, whichever the task has: (n_texts, n_labels)."""
        batches = self._output_batches(texts, threads)
        if type(texts) is list and 0 < len(texts) <= self._batch_rows:
            [out] = batches
            return out
        filled = bytearray()  # grows in place, where joining the batches would hold them twice
        for batch in batches:
            filled += batch.data
        return np.ndarray((len(filled) // (4 * self._n_labels), self._n_labels), _FLOAT32, filled)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file already at `path` is left as it was."""
        container.write(path, *self._contents())

    def info(self) -> dict[str, Any]:
        """What the model is, how it was trained and which kernel runs it, ready for JSON."""
        vocabulary_size, shapes = self._sizes()
        return {
            "format_version": container.FORMAT_VERSION,
            "architecture": self.architecture,
            "task": self._task,
            "labels": self.labels,
            "thresholds": self.thresholds,
            "vocabulary_size": vocabulary_size,
            "shapes": shapes,
            "kernel": self._kernel,
            "training": deepcopy(self._metadata["training"]),
        }

    def with_training(self, record: Mapping[str, Any]) -> Self:
        """The same model, sharing its weights, with another record of how it was trained."""
        # A figure that is not finite becomes null, since JSON cannot spell it.
        training = json.loads(json.dumps(dict(record)), parse_constant=lambda _: None)
        return self._changed(_metadata={**self._metadata, "training": training})

    def with_thresholds(self, values: Sequence[float]) -> Self:
        metadata = {**self._metadata, "thresholds": [float(value) for value in values]}
        with building():
            check_metadata(metadata)
        return self._changed(_metadata=metadata, _thresholds=np.array(values, np.float64))

    def with_trained_on(self, digests: Digests | None) -> Self:
        is_empty = digests is None or not len(digests)
        return self._changed(_trained_on=None if is_empty else np.unique(np.asarray(digests)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (type(self), container.pack(*self._contents()), self._requested_kernel)

    def __repr__(self) -> str:
        gives = {"single": "one of {} labels", "multi": "any of {} labels", "score": "a score"}
        return (
            f"<textblend.Model {self.architecture}, "
            f"{gives[self._task].format(self._n_labels)}, kernel {self._kernel}>"
        )

    @abstractmethod
    def _sizes(self) -> tuple[int, dict[str, Any]]:
        """The size of the vocabulary, and the other sizes by name."""

    def _changed(self, **attributes: Any) -> Self:
        model = object.__new__(type(self))
        for name, value in (vars(self) | attributes).items():
            setattr(model, name, value)
        return model

    def _contents(self) -> tuple[Metadata, Tensors]:
        seen = {} if self._trained_on is None else {_TRAINED_ON: self._trained_on}
        return self._metadata, self._tensors | seen

    def _decide(self, outputs: Float32) -> list[Prediction]:
        """What `predict` gives for each row of `outputs`: (n_texts, n_labels)."""
        labels = self._labels
        if self._task == "single":
            return [labels[best] for best in outputs.argmax(axis=1).tolist()]
        if self._task == "score":
            return list(outputs[:, 0].tolist())
        rows, columns = (outputs >= self._thresholds).nonzero()
        ranked = columns[np.lexsort((-outputs[rows, columns], rows))]
        passing = map(labels.__getitem__, ranked.tolist())
        counts = np.bincount(rows, minlength=len(outputs))
        return [list(islice(passing, count)) for count in counts.tolist()]

    def _output_batches(self, texts: Iterable[str], threads: int) -> Iterator[Float32]:
        if not isinstance(threads, (int, Integral)) or threads < 1:
            raise ConfigError(f"threads must be a whole number, 1 or more, not {threads!r}.")
        position = 0
        for batch in _batches(texts, self._batch_rows, threads):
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


def batch_rows(n_labels: int) -> int:
    """How many texts to predict at once, so that their outputs take a few megabytes at most."""
    return min(_BATCH_TEXTS, _BATCH_OUTPUTS // n_labels)


def _batches(texts: Iterable[str], size: int, threads: int) -> Iterator[list[str]]:
    size *= threads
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
