"""Merge spellings of a label that mean the same, such as `1` and `1.0`, or a stray `Spam`.

Two labels are compared at three levels. With the same *canonical form* they are always one label.
With the same *spelling key* they differ in case, and are merged if one of them is rare. With the
same *family* they may also differ in leading zeros, and are merged only to match a known label.
"""

import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from textblend.errors import DataError
from textblend.limits import MAX_LABELS

# NFKC on everything would also turn x² into x2.
_OTHER_WIDTH = re.compile("[\u3000\uff00-\uffef]+")
# A final full stop, and the apostrophe that keeps a cell of exported CSV from being a formula.
_IGNORED = re.compile(r"(?<=[^.。])[.。]\Z|\A'(?=[=+\-@])")
_WHOLE_NUMBER = re.compile(r"(-?)0*([0-9]+?)(?:[.,]0*)?")
_WHOLE_FLOAT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.00?")  # 1.000 may be a thousand
_FEW_ROWS = 10  # too few to learn a label from


def normalise_width(text: str) -> str:
    """Replace full-width and half-width characters by their ordinary forms."""
    if text.isascii():
        return text
    return _OTHER_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def spelling_key(label: str) -> str:
    """A key shared by spellings that differ only in case, or in ways that never matter."""
    return _canonical(label).casefold()


def _canonical(label: str) -> str:
    """A key shared by spellings that cannot mean different things."""
    canonical = _IGNORED.sub("", unicodedata.normalize("NFC", normalise_width(label)))
    if whole := _WHOLE_FLOAT.fullmatch(canonical):  # pandas writes 1.0 if any label is missing
        return whole[1]
    # Formats write booleans in different cases.
    return canonical.lower() if canonical.lower() in ("true", "false") else canonical


def _family(label: str) -> str:
    """A key shared by spellings that might be one label, including 7 and 007."""
    key = spelling_key(label)
    match = _WHOLE_NUMBER.fullmatch(key) if len(key) < 30 else None
    return match[1] + match[2] if match else key


def _is_stray(n_rows: int, n_other_rows: int) -> bool:
    """Whether one of two spellings is too rare to be a label of its own."""
    few, many = sorted((n_rows, n_other_rows))
    return few <= 1 or (few < _FEW_ROWS and 2 * few <= many) or 100 * few < many


def _merge(counts: Mapping[str, int], known: Collection[str]) -> dict[str, str]:
    """The label for each spelling of one family. `known` are the family's known labels."""
    rows: Counter[str] = Counter()
    for spelling, count in counts.items():
        rows[_canonical(spelling)] += count

    def rank(spelling: str) -> tuple[object, ...]:
        """Sorts the commonest and plainest spelling first, so that it names the label."""
        is_float = bool(_WHOLE_FLOAT.fullmatch(spelling))
        return -rows[_canonical(spelling)], is_float, -counts[spelling], len(spelling), spelling

    def matching(spelling: str, labels: Collection[str]) -> str | None:
        keys: list[Callable[[str], str]] = [_canonical, spelling_key, _family]
        for key in keys:
            if len(alike := [label for label in labels if key(label) == key(spelling)]) == 1:
                own, other = rows[_canonical(spelling)], rows[_canonical(alike[0])]
                # A spreadsheet drops leading zeros from every row or from none. So a file that has
                # both 7 and 007 means two labels.
                is_same = key is _canonical or (_is_stray(own, other) if key is spelling_key else 0)
                return alike[0] if is_same or not other else None
        return None

    labels = {spelling: spelling for spelling in counts if spelling in known}
    new: list[str] = []
    for spelling in sorted(counts.keys() - labels.keys(), key=rank):
        found = matching(spelling, known) or next(
            filter(None, (matching(spelling, [label]) for label in _nearest(spelling, new))), None
        )
        labels[spelling] = found or spelling
        if not found:
            new.append(spelling)
    return labels


def _nearest(spelling: str, labels: Sequence[str]) -> list[str]:
    """The labels, with any that has the spelling's canonical form first."""
    return sorted(labels, key=lambda label: _canonical(label) != _canonical(spelling))


class Spellings:
    """Counts the spellings of labels, and decides which of them are one label.

    Merged spellings take the name of a known label if there is one, or else of the commonest.
    """

    def __init__(self, known: Sequence[str], *, merge: bool, where: str) -> None:
        self._merge, self._where = merge, where
        self._known: defaultdict[str, list[str]] = defaultdict(list)
        for label in known:
            self._known[_family(label)].append(label)
        self._families: defaultdict[str, list[str]] = defaultdict(list)
        self._expected: dict[str, str] | None = None
        self._distinct: set[str] = set()
        self.labels: dict[str, str] = {}  # by spelling
        self.counts: dict[str, int] = {}

    def label(self, spelling: str) -> str:
        """Count a use. Unless `expect` was called, a spelling is its own label until `settle`."""
        if spelling not in self.labels:
            self._add(spelling)
        self.counts[spelling] += 1
        return self.labels[spelling]

    def expect(self, spellings: Iterable[str]) -> None:
        """Decide from the first rows alone, as a stream cannot revise the rows it has given."""
        self._expected = self._decide(Counter(spellings))
        for spelling in self._expected:
            self._families[_family(spelling)].append(spelling)

    def settle(self) -> None:
        """Decide from all the rows' spellings, unless `expect` has already decided."""
        if self._expected is None:
            decided = self._decide(self.counts)
            self.labels = {spelling: sys.intern(decided[spelling]) for spelling in self.labels}

    @property
    def merged(self) -> dict[str, str]:
        return {spelling: label for spelling, label in self.labels.items() if spelling != label}

    @property
    def kept_apart(self) -> list[list[str]]:
        """Groups of labels that differ only in case, and that the user may have meant as one."""
        alike: defaultdict[str, list[str]] = defaultdict(list)
        for label in sorted(set(self.labels.values())) if self._merge else ():
            alike[spelling_key(label)].append(label)
        return [
            labels
            for labels in alike.values()
            if len(labels) > 1 and not set(labels) <= set(self._known[_family(labels[0])])
        ]

    def _decide(self, counts: Mapping[str, int]) -> dict[str, str]:
        if not self._merge:
            return {spelling: spelling for spelling in counts}
        families: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for spelling, count in counts.items():
            families[_family(spelling)][spelling] = count
        labels: dict[str, str] = {}
        for family, members in families.items():
            labels |= _merge(members, self._known[family])
        return labels

    def _add(self, spelling: str) -> None:
        label = spelling
        if self._expected is not None:
            if spelling not in self._expected:  # count it as rare beside those seen before
                relatives = self._families[_family(spelling)]
                counts = {self._expected[other]: _FEW_ROWS for other in relatives}
                self._expected[spelling] = self._decide({spelling: 1} | counts)[spelling]
                relatives.append(spelling)
            label = self._expected[spelling]
        self.labels[spelling] = sys.intern(label)
        self.counts[spelling] = 0
        self._distinct.add(spelling_key(label) if self._merge else label)
        if len(self._distinct) > MAX_LABELS:
            raise DataError(
                f"{self._where} has more than the limit of {MAX_LABELS:,} different labels. "
                "If that is the wrong column, choose with --label-column. "
                "If it holds numbers to predict, pass --task score."
            )
