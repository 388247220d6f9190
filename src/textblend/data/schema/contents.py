"""What a column seems to hold, judged by its first cells."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from statistics import fmean
from typing import Any

from textblend.data.schema.cells import (
    BadCell,
    as_list,
    as_number,
    as_share,
    as_text,
    shows_decimal_comma,
    split_labels,
)
from textblend.data.schema.spellings import spelling_key

_MOST = 0.75  # a few bad cells do not change what a column is
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+")
# Scripts written without spaces have about a word to every two characters.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\W\d_]\S*")


class Contents:
    def __init__(self, cells: list[Any]) -> None:
        self.cells = cells

    @cached_property
    def values(self) -> list[str]:
        """The start of every single value that is not blank."""
        singles = (cell for cell in self.cells if not isinstance(cell, list | tuple | dict | bytes))
        return [text[:300] for cell in singles if (text := as_text(cell, "").strip())]

    @cached_property
    def numbers(self) -> list[float]:
        """The values as numbers, or nothing if that is not what they are."""
        return self._parsed(lambda text: as_number(text, "", decimal_comma=True))

    @cached_property
    def shares(self) -> list[float]:
        return self._parsed(as_share)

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
        return fmean([len(_WORD.findall(value)) for value in self.values] or [0])

    @property
    def could_be_text(self) -> bool:
        if self.numbers or self.shares or len(self.lists) > len(self.values) / 2 or self.are_dates:
            return False
        return self.n_words >= (5 if self.repeats else 0.9) and not self._is_sparse

    @property
    def could_be_score(self) -> bool:
        """Whole numbers that never repeat are taken for row numbers."""
        return bool(self.numbers) and (self.repeats or self.has_fractions)

    @property
    def could_be_label(self) -> bool:
        if self.lists or self.shares:
            return True
        is_name = self.repeats and self.n_words < 8 and not self.are_dates
        return (is_name or self.could_be_score) and not self._is_sparse

    def share_known(self, keys: Collection[str]) -> float:
        """The share of the labels here whose spelling key is among `keys`."""
        labels = [label for items in self.lists for label in items] or [
            part
            for value in self.values
            for part in ([value] if spelling_key(value) in keys else split_labels(value))
        ]
        return fmean([spelling_key(label.strip()) in keys for label in labels] or [0])

    @property
    def _is_sparse(self) -> bool:
        """As a column of remarks is."""
        return len(self.values) <= len(self.cells) / 2

    @property
    def are_dates(self) -> bool:
        return sum(bool(_DATE.match(value)) for value in self.values) > len(self.values) * _MOST

    def _parsed(self, parse: Callable[[str], float]) -> list[float]:
        parsed = []
        for value in self.values:
            with suppress(BadCell):
                parsed.append(parse(value))
        return parsed if len(parsed) >= _MOST * len(self.values) else []
