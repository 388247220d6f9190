"""The apostrophe that keeps a CSV cell from being a spreadsheet formula, and how it is undone."""

import re

SIGNS = r"=+\-@＝＋－＠"
_BLANKS = r"\s\x00-\x1f\u200b-\u200f\u2060\ufeff"  # what a spreadsheet may trim or not show
# A cell that already has apostrophes before a formula gets one more, so that one can always go.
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
