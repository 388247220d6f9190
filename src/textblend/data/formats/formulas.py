"""Keep a spreadsheet from running a CSV cell as a formula.

The writer puts an apostrophe before such a cell, and the reader takes it off again.
"""

import re

SIGNS = r"=+\-@＝＋－＠"
_BLANKS = r"\s\x00-\x1f\u200b-\u200f\u2060\ufeff"  # what a spreadsheet may trim or not show
# A formula that already follows apostrophes gets one more, so the reader can always remove one.
_FORMULA = re.compile(rf"'*+(?: *+[\t\r]|[{_BLANKS}]*+[{SIGNS}])")
_NUMBER = re.compile(r"'* *[+-]\.?[0-9][0-9.,]*([eE][+-]?[0-9]+)? *")


def defused(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet could take it for a formula."""
    return f"'{cell}" if _is_formula(cell) else cell


def restored(cell: str) -> str:
    """The inverse of `defused`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)
