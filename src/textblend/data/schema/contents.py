"""Judge what a column holds from its first cells."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from statistics import fmean
from typing import Any

from textblend.data.formats.table import Table
from textblend.data.schema.cells import (
    BadCell,
    as_list,
    as_number,
    as_probability,
    as_text,
    shows_decimal_comma,
    split_labels,
)
from textblend.data.schema.spellings import spelling_key

_MAJORITY = 0.75  # a few bad cells do not change what a column is
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+")
# Scripts written without spaces have about a word to every two characters.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\W\d_]\S*")


class Contents:
    """What a sample of one column's cells looks like."""

    def __init__(self, cells: list[Any]) -> None:
        self.cells = cells

    @cached_property
    def values(self) -> list[str]:
        """The cells that are neither blank nor collections, as strings cut to a bounded length."""
        singles = (cell for cell in self.cells if not isinstance(cell, list | tuple | dict | bytes))
        return [text[:300] for cell in singles if (text := as_text(cell, "").strip())]

    @cached_property
    def numbers(self) -> list[float]:
        """The values that are numbers. Empty unless most of them are."""
        return self._parsed(lambda text: as_number(text, "", decimal_comma=True))

    @cached_property
    def probabilities(self) -> list[float]:
        """The values that are probabilities, or yes and no. Empty unless most of them are."""
        return self._parsed(as_probability)

    @cached_property
    def lists(self) -> list[tuple[str, ...]]:
        lists = []
        for cell in self.cells:
            with suppress(BadCell):
                if (items := as_list(cell)) is not None:
                    lists.append(items)
        return lists

    @property
    def has_fractions(self) -> bool:
        return any(number % 1 for number in self.numbers)

    @property
    def are_integers(self) -> bool:
        """Whether the cells, or their items, have a numeric type and are whole numbers."""
        items = (item for cell in self.cells for item in (cell if type(cell) is list else [cell]))
        present = [item for item in items if item is not None]
        return bool(present) and all(
            type(item) in (int, float) and not item % 1 for item in present
        )

    @property
    def has_decimal_comma(self) -> bool:
        return any(map(shows_decimal_comma, self.values))

    @property
    def has_several_labels(self) -> bool:
        return bool(self.lists) or any(len(split_labels(value)) > 1 for value in self.values)

    @property
    def repeats(self) -> bool:
        return len(set(self.values)) < 0.8 * len(self.values)

    @cached_property
    def n_words(self) -> float:
        """The mean number of words in a value."""
        return fmean([len(_WORD.findall(value)) for value in self.values] or [0])

    @property
    def could_be_text(self) -> bool:
        if (
            self.numbers
            or self.probabilities
            or len(self.lists) > len(self.values) / 2
            or self.are_dates
        ):
            return False
        return self.n_words >= (5 if self.repeats else 0.9) and not self._is_sparse

    @property
    def could_be_score(self) -> bool:
        """Whole numbers that never repeat are taken for row numbers."""
        return bool(self.numbers) and (self.repeats or self.has_fractions)

    @property
    def could_be_label(self) -> bool:
        if self.lists or self.probabilities:
            return True
        is_name = self.repeats and self.n_words < 8 and not self.are_dates
        return (is_name or self.could_be_score) and not self._is_sparse

    def fraction_known(self, keys: Collection[str]) -> float:
        """The fraction of the labels in the cells whose spelling key is among `keys`."""
        labels = [label for items in self.lists for label in items] or [
            part
            for value in self.values
            for part in ([value] if spelling_key(value) in keys else split_labels(value))
        ]
        return fmean([spelling_key(label.strip()) in keys for label in labels] or [0])

    @property
    def _is_sparse(self) -> bool:
        """Whether at least half of the cells are blank, as in a column of remarks."""
        return len(self.values) <= len(self.cells) / 2

    @property
    def are_dates(self) -> bool:
        return sum(bool(_DATE.match(value)) for value in self.values) > len(self.values) * _MAJORITY

    def _parsed(self, parse: Callable[[str], float]) -> list[float]:
        parsed = []
        for value in self.values:
            with suppress(BadCell):
                parsed.append(parse(value))
        return parsed if len(parsed) >= _MAJORITY * len(self.values) else []


class Sample:
    """The contents of each column of a table. The first rows are read only once they are needed."""

    def __init__(self, table: Table) -> None:
        self.table = table

    @cached_property
    def columns(self) -> dict[str, Contents]:
        table = self.table
        rows = [table.cells(cells) for _, cells, problem in table.peek() if problem is None]
        rows = [row for row in rows if any(cell not in (None, "") for cell in row)]
        return {name: Contents([row[at] for row in rows]) for at, name in enumerate(table.names)}
