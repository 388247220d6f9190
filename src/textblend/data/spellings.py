"""One label for the spellings that differ only in case, width or a final full stop."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from textblend.errors import DataError
from textblend.limits import MAX_LABELS

# NFKC on everything would also turn x² into x2.
_OTHER_WIDTH = re.compile("[\u3000\uff00-\uffef]+")
# A final full stop, and the apostrophe that keeps a cell of exported CSV from being a formula.
_IGNORED = re.compile(r"(?<=[^.。])[.。]\Z|\A'(?=[=+\-@])")
_WHOLE_NUMBER = re.compile(r"(-?)0*([0-9]+?)(?:[.,]0*)?")


def usual_width(text: str) -> str:
    if text.isascii():
        return text
    return _OTHER_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def spelling_key(label: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFC", usual_width(label).casefold()))


def _number_key(label: str) -> str | None:
    """The same for 7, 7.0 and 007, which pandas and spreadsheets turn into one another."""
    match = _WHOLE_NUMBER.fullmatch(spelling_key(label)) if len(label) < 30 else None
    return match[1] + match[2] if match else None


def _unambiguous(labels: Sequence[str], key: Callable[[str], str | None]) -> dict[str | None, str]:
    counts = Counter(map(key, labels))
    return {key(label): label for label in labels if key(label) and counts[key(label)] == 1}


class Spellings:
    """Gives each spelling its label, always as the same str object, and counts its uses.

    A known label stands for its other spellings. Otherwise the first one met does, until `settle`.
    """

    def __init__(self, known: Sequence[str], *, merge: bool, where: str) -> None:
        self._known = set(known)
        self._by_key = _unambiguous(known, spelling_key)
        self._by_number = _unambiguous(known, _number_key)
        self._merge = merge
        self._where = where
        self._first: dict[str, str] = {}
        self.labels: dict[str, str] = {}  # by spelling
        self.counts: dict[str, int] = {}
        self._distinct: set[str] = set()

    def label(self, spelling: str) -> str:
        if spelling not in self.labels:
            self._add(spelling)
        self.counts[spelling] += 1
        return self.labels[spelling]

    def expect(self, spellings: Iterable[str]) -> None:
        """Let the commonest of these stand for the rest, for a reader that cannot look back."""
        for spelling, _ in Counter(spellings).most_common():
            if spelling not in self._known:
                self._first.setdefault(spelling_key(spelling), spelling)

    def settle(self) -> dict[str, str]:
        """Move to the commonest spellings, and return the new label for each that has changed."""
        commonest: dict[str, str] = {}
        for spelling in sorted(self.labels, key=lambda s: (-self.counts[s], len(s), s)):
            if self.labels[spelling] not in self._known:
                commonest.setdefault(self.labels[spelling], spelling)
        changes = {old: new for old, new in commonest.items() if old != new}
        self.labels = {spelling: changes.get(old, old) for spelling, old in self.labels.items()}
        return changes

    @property
    def merged(self) -> dict[str, str]:
        return {spelling: label for spelling, label in self.labels.items() if spelling != label}

    def _add(self, spelling: str) -> None:
        label = spelling
        if self._merge and spelling not in self._known:
            key = spelling_key(spelling)
            known = self._by_key.get(key) or self._by_number.get(_number_key(spelling))
            label = known or self._first.setdefault(key, spelling)
        self.labels[spelling] = label = sys.intern(label)
        self.counts[spelling] = 0
        self._distinct.add(label)
        if len(self._distinct) > MAX_LABELS:
            raise DataError(
                f"{self._where} has more than the limit of {MAX_LABELS:,} different labels. "
                "If that is the wrong column, choose with --label-column. "
                "If it holds numbers to predict, pass --task score."
            )
