"""Read a cell as a text, a number, a probability or a list, and judge what a column holds."""

import ast
import json
import math
import re
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any

from textblend.data.formats.table import Table, Uncalculated
from textblend.data.schema.spellings import normalise_width, spelling_key

_YES_NO = dict.fromkeys(("true", "yes", "y", "x"), 1.0) | dict.fromkeys(("false", "no", "n"), 0.0)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_COMMA_NUMBER = re.compile(r"[+-]?\d+,\d+")
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?+""")
# NumPy prints arrays with no commas, and pandas saves them so.
_ITEMS = rf"\s*+(?:(?:{_ITEM.pattern})(?:[\s,]++|(?=[\])}}])))*+"
_LIST = re.compile(rf"\[{_ITEMS}\]|\{{{_ITEMS}\}}|\((?=\)|.*,){_ITEMS}\)|set\(\)")
_NUMPY_ITEM = re.compile(rf"\bnp\.\w++\(({_ITEM.pattern})\)")


class BadCell(Exception):
    """Why a row cannot be used. Skipped rows are counted by this phrase, so it names no row."""


def as_text(cell: Any, role: str) -> str:
    """A single value as a string, empty if it is missing. `role` names the cell in errors."""
    if isinstance(cell, str):
        # A saved 0 may be the formula's true result, except where a text is expected.
        if type(cell) is Uncalculated and role and (role == "text" or not cell):
            raise BadCell("a formula with no saved value (open the workbook and save it again)")
        return cell
    if cell is None or cell != cell:  # NaN is how pandas writes a missing value
        return ""
    if isinstance(cell, list | tuple | dict):
        raise BadCell(f"a list or object as the {role}")
    if isinstance(cell, bytes):
        raise BadCell(f"bytes as the {role}")
    if isinstance(cell, bool):
        return json.dumps(cell)
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def shows_decimal_comma(text: str) -> bool:
    """Whether a number such as `0,75` can only have a decimal comma, unlike `1,234`."""
    return bool(_COMMA_NUMBER.fullmatch(text)) and not _THOUSANDS.fullmatch(text)


def as_number(cell: Any, role: str, decimal_comma: bool = False) -> float:
    text = normalise_width(as_text(cell, role)).strip()
    if not text:
        raise BadCell(f"no {role}")
    if "," in text and not decimal_comma and _THOUSANDS.fullmatch(text):
        raise BadCell(f"a {role} such as 1,234, which could be 1234 or 1.234")
    try:
        number = float(text.removesuffix("%").replace(",", ".").replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or "_" in text:
        raise BadCell(f"a {role} that is not a number")
    return number / 100 if text.endswith("%") else number


def as_probability(cell: Any) -> float:
    """A probability, or 1 and 0 for yes and no."""
    text = as_text(cell, "label").strip().lower()
    probability = _YES_NO[text] if text in _YES_NO else as_number(text, "label", decimal_comma=True)
    if not -1e-6 <= probability <= 1 + 1e-6:  # a model's own scores can be a rounding error outside
        raise BadCell("a probability outside 0 to 1")
    return min(max(probability, 0.0), 1.0)


def as_list(cell: Any) -> tuple[str, ...] | None:
    """The items of a list, or of a printed list, tuple or set. None for any other cell."""
    if isinstance(cell, list):
        return tuple(as_text(item, "label") for item in cell)
    if isinstance(cell, str) and (text := cell.strip()).startswith(("[", "(", "{", "set(")):
        return _printed_list(text)
    return None


@lru_cache(maxsize=4096)
def _printed_list(text: str) -> tuple[str, ...] | None:
    if not _LIST.fullmatch(text := _NUMPY_ITEM.sub(r"\1", text)):
        return None
    return tuple(_unquoted(item) if item[0] in "'\"" else item for item in _ITEM.findall(text))


def _unquoted(item: str) -> str:
    if "\\" in item:
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))
    return item[1:-1]


def split_labels(text: str) -> list[str]:
    """Split `a, b`, `a;b` or `a|b`. If there is a `;` or a `|`, commas are part of the labels."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return re.split(r"[;|]" if ";" in text or "|" in text else r"[,，、]", text)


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
        """Whether the cells, or their items, are booleans or whole numbers, and not text."""
        items = (item for cell in self.cells for item in (cell if type(cell) is list else [cell]))
        present = [item for item in items if item is not None]
        return bool(present) and all(
            type(item) in (bool, int, float) and not item % 1 for item in present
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
