"""Read one cell as a text, a number, a probability or a list, however it was written."""

import ast
import json
import math
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

from textblend.data.formats.table import Uncalculated
from textblend.data.schema.spellings import normalise_width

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
