"""Taking a caller's texts a batch at a time, and naming what is wrong with them."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any

from textblend.errors import ConfigError, DataError

_BATCH_CHARACTERS = 1 << 22


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, (int, Integral)) or value < 1:
        raise ConfigError(f"{name} must be a whole number, 1 or more, not {value!r}.")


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
