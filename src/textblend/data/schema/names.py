"""Column names: the usual ones, and those that a caller has asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from textblend.data.options import ReadOptions

# The first name of each role wins over the rest, which are equals.
USUAL_NAMES = {
    "text": (
        *("text", "texts", "message", "body", "content", "sentence", "review", "comment"),
        *("commenttext", "reviewtext", "description", "document", "question", "query"),
        *("utterance", "tweet", "input"),
    ),
    "label": (
        *("label", "labels", "class", "category", "categories", "target", "intent", "topic"),
        *("topics", "sentiment", "tag", "tags"),
    ),
    "score": ("score", "rating"),
}
KEPT_PREFIX = "input_"  # of a kept column that gives way to a field of the prediction
_MAX_LISTED = 20
_BOOKKEEPING = re.compile(r"|(.*[\s_-])?(id|idx|index|weight)|unnamed: \d+|__index.*", re.I)


def fold(name: str) -> str:
    """A column name without its case, spaces, underscores and hyphens."""
    return re.sub(r"[\s\u200b\ufeff_-]+", "", name).casefold()


def named(name: str, names: Sequence[str]) -> list[str]:
    return [n for n in names if n == name] or [n for n in names if fold(n) == fold(name)]


def usual(role: str, names: Sequence[str]) -> list[str]:
    best = [name for name in names if fold(name) == role]
    return best or [name for name in names if fold(name) in USUAL_NAMES[role]]


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(name))


def numbered(width: int) -> list[str]:
    return [str(number + 1) for number in range(width)]


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number after each that has come before."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        while name in taken:
            name = f"{name}_{position}"
        taken[name] = None
    return list(taken)


def listed(names: Sequence[str], limit: int = _MAX_LISTED) -> str:
    shown = [repr(name if len(name) <= 40 else name[:40] + "...") for name in names[:limit]]
    if len(names) > limit:
        shown.append(f"and {len(names) - limit:,} more")
    return ", ".join(shown)


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What a caller needs from a file."""

    options: ReadOptions
    labelled: bool
    any_sole_column: bool = False  # a lone column is the text, even if another was asked for
    keep_columns: bool = False
    every_row: bool = False  # each gets an answer, so a doubtful first row cannot pass for names

    def has_text(self, names: Sequence[str]) -> bool:
        if asked := self.options.text_columns:
            return all(named(name, names) for name in asked)
        return bool(usual("text", names))

    def has_label(self, names: Sequence[str]) -> bool:
        if asked := self.options.label_columns:
            return all(named(name, names) for name in asked)
        return bool(usual("label", names))

    def n_found(self, names: Sequence[str]) -> int:
        """How many of the text and the label, where wanted, are among `names`."""
        return self.has_text(names) + (self.labelled and self.has_label(names))

    def is_found(self, names: Sequence[str]) -> bool:
        return self.n_found(names) == 1 + self.labelled

    def is_unmistakable(self, names: Sequence[str]) -> bool:
        """Whether `names` are unlikely to be a row of data that matches by chance."""
        if any(not name.isdigit() for name in self.options.text_columns):
            return self.has_text(names)
        return self.has_text(names) and self.has_label(names)
