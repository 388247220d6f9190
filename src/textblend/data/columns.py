"""Decide which columns hold the text and the label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from textblend.errors import DataError

# The first name of each role wins over the rest, which are equals.
USUAL_NAMES = {
    "text": (
        *("text", "texts", "message", "body", "content", "sentence", "review", "comment"),
        *("commenttext", "reviewtext", "description", "document", "question", "query"),
        *("utterance", "tweet", "input"),
    ),
    "label": (
        *("label", "labels", "class", "category", "target", "intent", "topic", "sentiment"),
        "tag",
    ),
}
_MAX_LISTED = 20


def fold(name: str) -> str:
    """A column name without its case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", name).casefold()


class Columns(NamedTuple):
    """The chosen names, spelt as in the file."""

    text: str
    label: str | None


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The columns a caller needs. With `any_sole_column`, a lone column is the text."""

    labelled: bool
    text_column: str | None = None
    label_column: str | None = None
    any_sole_column: bool = False

    @property
    def roles(self) -> tuple[str, ...]:
        return ("text", "label") if self.labelled else ("text",)

    def n_found(self, names: Sequence[str]) -> int:
        """How many of the roles have a candidate among `names`."""
        return sum(bool(self._candidates(role, names)) for role in self.roles)

    def is_unmistakable(self, names: Sequence[str]) -> bool:
        """Whether `names`, which fill every role, are unlikely to do so by chance."""
        return self.labelled or self.text_column is not None or "text" in map(fold, names)

    def choose(self, names: Sequence[str], where: str) -> Columns:
        """Pick the columns, or raise an error that lists them and names the flag to pass."""
        if self.any_sole_column and len(names) == 1:
            return Columns(names[0], None)
        chosen, problems, flags = [], [], []
        for role in self.roles:
            found = self._candidates(role, names)
            if len(found) == 1:
                chosen.append(found[0])
                continue
            flags.append(f"--{role}-column")
            if len(set(found)) == 1:
                raise DataError(f"{where} has several columns named {found[0]!r}. Rename one.")
            if found:
                problems.append(f"more than one column that could be the {role}")
            elif (asked := self._asked(role)) is not None:
                problems.append(f"no column named {asked!r}")
            else:
                problems.append(f"no column with a usual name for the {role}")
        if problems:
            raise DataError(
                f"{where} has {' and '.join(problems)}. Its columns are: {_listed(names)}. "
                f"Choose with {' and '.join(flags)}{self._headerless_advice()}."
            )
        if len(set(chosen)) < len(chosen):
            raise DataError(f"Column {chosen[0]!r} cannot be both the text and the label.")
        return Columns(chosen[0], chosen[1] if self.labelled else None)

    def _headerless_advice(self) -> str:
        if self.labelled:
            return ", or add a header row if there is none"
        return ". If each line is a text, with no header, name the file .txt or pass --format lines"

    def _asked(self, role: str) -> str | None:
        return self.text_column if role == "text" else self.label_column

    def _candidates(self, role: str, names: Sequence[str]) -> list[str]:
        if (asked := self._asked(role)) is not None:
            exact = [name for name in names if name == asked]
            return exact or [name for name in names if fold(name) == fold(asked)]
        taken = self._asked("label" if role == "text" else "text")
        free = [name for name in names if taken is None or fold(name) != fold(taken)]
        best = [name for name in free if fold(name) == role]
        return best or [name for name in free if fold(name) in USUAL_NAMES[role]]


def _listed(names: Sequence[str]) -> str:
    shown = [repr(name if len(name) <= 40 else name[:40] + "...") for name in names[:_MAX_LISTED]]
    if len(names) > _MAX_LISTED:
        shown.append(f"and {len(names) - _MAX_LISTED:,} more")
    return ", ".join(shown)
