"""Taking a caller's texts a batch at a time, and naming what is wrong with them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import starmap
from numbers import Integral
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from textblend.errors import ConfigError, DataError
from textblend.runtime.container import Float32

_BATCH_CHARACTERS = 1 << 22
_PARTS = 4  # of each thread's batch, as texts differ in length

_Result = TypeVar("_Result")


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, (int, Integral)) or value < 1:
        raise ConfigError(f"{name} must be a whole number, 1 or more, not {value!r}.")


def map_batches(
    work: Callable[[list[str], int], _Result], texts: Iterable[str], size: int, threads: int
) -> Iterator[_Result]:
    """`work(batch, its first text's position)`, in order, with `size` texts a thread under way."""
    parts = _parts(in_batches(texts, size, threads), 1 if threads == 1 else _PARTS * threads)
    if threads == 1:
        yield from starmap(work, parts)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    waiting: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:  # none is kept, so forking stays safe
        for part in parts:
            waiting.append(pool.submit(work, *part))
            if len(waiting) == _PARTS * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _parts(batches: Iterable[list[str]], n_parts: int) -> Iterator[tuple[list[str], int]]:
    position = 0
    for batch in batches:
        step = -(-len(batch) // n_parts)
        for start in range(0, len(batch), step):
            yield batch if n_parts == 1 else batch[start : start + step], position + start
        position += len(batch)


def in_batches(texts: Iterable[str], size: int, threads: int) -> Iterator[list[str]]:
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


def check_texts(texts: Iterable[object], first_position: int) -> None:
    for position, text in enumerate(texts, start=first_position):
        if not isinstance(text, str):
            raise DataError(
                f"The text at position {position} is {text!r:.40} ({type(text).__name__}), "
                'not a str. Pass "" for a missing text.'
            ) from None


class Predictor(Protocol):
    """Text to outputs: probabilities, or a score. A text that is not a str raises TypeError."""

    def best(self, text: str, /) -> int:
        """The column of the most probable label."""

    def one(self, text: str, /) -> Float32:
        """The outputs: (n_labels,)."""

    def fill(self, texts: list[str], out: Float32, /) -> None:
        """Write the outputs to `out`: (n_texts, n_labels)."""


class BatchPredictor(ABC):
    @abstractmethod
    def outputs(self, texts: list[str]) -> NDArray[Any]:
        """Probabilities or scores: (n_texts, n_labels)."""

    def best(self, text: str, /) -> int:
        return int(self.outputs([text]).argmax())

    def one(self, text: str, /) -> Float32:
        return np.array(self.outputs([text])[0], np.float32)

    def fill(self, texts: list[str], out: Float32, /) -> None:
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("a text must be a str")
        out[:] = self.outputs(texts)
