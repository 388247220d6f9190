"""Keeping part of a stream in bounded memory: a uniform sample, or the highest ranked."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]
Item = TypeVar("Item")


class Sample:
    """A reservoir of rows, which is the same for the same input."""

    def __init__(self, size: int) -> None:
        self._size, self._n_seen = size, 0
        self._columns: Columns = {}
        self._rng = np.random.default_rng(0)

    def add(self, columns: Mapping[str, Array]) -> None:
        n_rows = len(next(iter(columns.values())))
        places = np.arange(self._n_seen, self._n_seen + n_rows)
        late = places >= self._size
        places[late] = self._rng.integers(places[late] + 1)
        kept = places < self._size
        for name, column in columns.items():
            if name not in self._columns:
                self._columns[name] = np.empty((self._size, *column.shape[1:]), column.dtype)
            self._columns[name][places[kept]] = column[kept]
        self._n_seen += n_rows

    def columns(self) -> Columns:
        return {name: column[: self._n_seen] for name, column in self._columns.items()}


class Top(Generic[Item]):
    """The items of highest rank, the earlier first in a tie."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._ranked: list[tuple[float, Item]] = []

    def add(self, ranks: Array, eligible: Array, item_at: Callable[[int], Item]) -> None:
        if len(self._ranked) == self._size:
            eligible = eligible & (ranks > self._ranked[-1][0])
        rows = eligible.nonzero()[0]
        rows = rows[np.argsort(-ranks[rows], kind="stable")[: self._size]]
        self._ranked += [(float(ranks[row]), item_at(row)) for row in rows.tolist()]
        self._ranked.sort(key=lambda pair: -pair[0])
        del self._ranked[self._size :]

    def items(self) -> list[Item]:
        return [item for _, item in self._ranked]
