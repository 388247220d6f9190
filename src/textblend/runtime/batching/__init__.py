"""The `Predictor` behind a model, and how a caller's texts are checked and fed to it in batches."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from numbers import Integral
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from textblend.errors import ConfigError, DataError
from textblend.runtime.batching.columns import Column, is_in_memory, is_table
from textblend.runtime.container import Float32

_BATCH_CHARACTERS = 1 << 22  # the most that is held of a stream, for each thread
_PARTS = 4  # each thread's batch is split, so that one with long texts does not hold up the rest

_Result = TypeVar("_Result")


class Predictor(Protocol):
    """Turns texts into outputs, which are probabilities or a score.

    The C core implements this too, hence a separate method for each kind of call: one text takes
    microseconds, so a wrapper would show. A text that is not a str raises TypeError. `texts` is a
    list, or a batch of a `Column`.
    """

    def one(self, text: str, /) -> Float32:
        """The outputs for one text: (n_labels,)."""

    def fill(self, texts: Sequence[str], out: Float32, /) -> None:
        """Write the outputs to `out`: (n_texts, n_labels)."""


class Decider(Protocol):
    """Gives what `Model.decide` would for the outputs of texts, without computing all of those."""

    def one(self, text: str, /) -> Any: ...

    def each(self, texts: Sequence[str], /) -> list[Any]:
        """Only for a model that has labels."""


class BatchPredictor(ABC):
    """A `Predictor` built from one method that handles a list of texts."""

    @abstractmethod
    def outputs(self, texts: list[str]) -> NDArray[Any]:
        """Probabilities or scores: (n_texts, n_labels)."""

    def one(self, text: str, /) -> Float32:
        return np.array(self.outputs([text])[0], np.float32)

    def fill(self, texts: Sequence[str], out: Float32, /) -> None:
        out[:] = self._checked_outputs(texts)

    def _checked_outputs(self, texts: Sequence[str]) -> NDArray[Any]:
        texts = list(texts)
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("a text must be a str")
        return self.outputs(texts)


def map_batches(
    work: Callable[[Sequence[str], int], _Result],
    texts: Iterable[str] | Column,
    size: int,
    threads: int,
) -> Iterator[_Result]:
    """Yield `work(batch, position of its first text)` for each batch of `texts`, in order.

    About `size` texts for each thread are in memory at once, so `texts` can be an endless stream.
    """
    if isinstance(texts, Column):
        batches = texts.batches(size * threads, _BATCH_CHARACTERS * threads)
    else:
        batches = in_batches(texts, size, threads)
    parts = _parts(batches, 1 if threads == 1 else _PARTS * threads)
    if threads == 1:
        yield from starmap(work, parts)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    waiting: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:  # no thread outlives the call, so forking is safe
        for part in parts:
            waiting.append(pool.submit(work, *part))
            if len(waiting) == _PARTS * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def in_batches(texts: Iterable[str], size: int, threads: int) -> Iterator[Sequence[str]]:
    """Split `texts` into lists of `size * threads`, or fewer where a stream's texts are long."""
    size *= threads
    if is_in_memory(texts):
        yield from (texts[start : start + size] for start in range(0, len(texts), size))
        return
    batch, n_characters = [], 0  # a list is in memory anyway, but a stream may be huge
    for text in _iterate(texts):
        batch.append(text)
        n_characters += len(text) if isinstance(text, str) else 0
        if len(batch) == size or n_characters >= _BATCH_CHARACTERS * threads:
            yield batch
            batch, n_characters = [], 0
    if batch:
        yield batch


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, (int, Integral)) or value < 1:
        raise ConfigError(f"{name} must be a whole number, 1 or more, not {value!r}.")


def check_texts(texts: Iterable[object], first_position: int) -> None:
    """Raise a `DataError` that gives the position of the first text that is not a str."""
    for position, text in enumerate(texts, start=first_position):
        if not isinstance(text, str):
            raise DataError(
                f"The text at position {position} is {text!r:.40} ({type(text).__name__}), "
                'not a str. Pass "" for a missing text.'
            ) from None


def _parts(batches: Iterable[Sequence[str]], n_parts: int) -> Iterator[tuple[Sequence[str], int]]:
    position = 0
    for batch in batches:
        step = -(-len(batch) // n_parts)
        for start in range(0, len(batch), step):
            yield batch if n_parts == 1 else batch[start : start + step], position + start
        position += len(batch)


def _iterate(texts: Any) -> Iterator[str]:
    """Iterate over texts. A table or a dict is refused, since it would give its column names."""
    if is_table(texts):
        raise DataError(
            f"Expected a str, or a list or column of str, not a whole {type(texts).__name__}. "
            "Choose its column of texts."
        )
    if (
        not isinstance(texts, Iterable)
        or isinstance(texts, (Mapping, bytes))
        or getattr(texts, "ndim", 1) != 1
    ):
        raise DataError(f"Expected a str, or a list or column of str, not {type(texts).__name__}.")
    return iter(texts)
