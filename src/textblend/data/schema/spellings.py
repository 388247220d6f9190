"""One label for spellings that mean the same, such as `1` and `1.0`, or a stray `Spam`."""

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


def usual_width(text: str) -> str:
    if text.isascii():
        return text
    return _OTHER_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def spelling_key(label: str) -> str:
    """The same for spellings that differ only in case, or in ways that never matter."""
    return _form(label).casefold()


def _form(label: str) -> str:
    """The same for spellings that cannot mean different things."""
    form = _IGNORED.sub("", unicodedata.normalize("NFC", usual_width(label)))
    if whole := _WHOLE_FLOAT.fullmatch(form):  # pandas writes 1.0 if any label is missing
        return whole[1]
    return form.lower() if form.lower() in ("true", "false") else form  # each format has its case


def _family(label: str) -> str:
    """The same for spellings that might be one label: in any case, and for 7 and 007."""
    key = spelling_key(label)
    match = _WHOLE_NUMBER.fullmatch(key) if len(key) < 30 else None
    return match[1] + match[2] if match else key


def _is_stray(n_rows: int, n_rival_rows: int) -> bool:
    """Whether one of two spellings is too rare to be a label of its own."""
    few, many = sorted((n_rows, n_rival_rows))
    return few <= 1 or (few < _FEW_ROWS and 2 * few <= many) or 100 * few < many


def _merge(counts: Mapping[str, int], known: Collection[str]) -> dict[str, str]:
    """The label for each spelling of one family. `known` are the family's known labels."""
    rows: Counter[str] = Counter()
    for spelling, count in counts.items():
        rows[_form(spelling)] += count

    def rank(spelling: str) -> tuple[object, ...]:
        is_float = bool(_WHOLE_FLOAT.fullmatch(spelling))
        return -rows[_form(spelling)], is_float, -counts[spelling], len(spelling), spelling

    def fitting(spelling: str, labels: Collection[str]) -> str | None:
        keys: list[Callable[[str], str]] = [_form, spelling_key, _family]
        for key in keys:
            if len(alike := [label for label in labels if key(label) == key(spelling)]) == 1:
                own, other = rows[_form(spelling)], rows[_form(alike[0])]
                # Spreadsheets drop leading zeros, but from every row: beside 7, 007 is meant.
                is_same = key is _form or (_is_stray(own, other) if key is spelling_key else 0)
                return alike[0] if is_same or not other else None
        return None

    labels = {spelling: spelling for spelling in counts if spelling in known}
    new: list[str] = []
    for spelling in sorted(counts.keys() - labels.keys(), key=rank):
        found = fitting(spelling, known) or next(
            filter(None, (fitting(spelling, [label]) for label in _nearest(spelling, new))), None
        )
        labels[spelling] = found or spelling
        if not found:
            new.append(spelling)
    return labels


def _nearest(spelling: str, labels: Sequence[str]) -> list[str]:
    return sorted(labels, key=lambda label: _form(label) != _form(spelling))


class Spellings:
    """Counts the spellings of labels, and decides which of them are one label.

    A known label stands for its other spellings, and otherwise the commonest does.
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
        """Decide by these first rows, for a reader that cannot look back."""
        self._expected = self._decide(Counter(spellings))
        for spelling in self._expected:
            self._families[_family(spelling)].append(spelling)

    def settle(self) -> None:
        """Decide by all the rows, unless `expect` has."""
        if self._expected is None:
            decided = self._decide(self.counts)
            self.labels = {spelling: sys.intern(decided[spelling]) for spelling in self.labels}

    @property
    def merged(self) -> dict[str, str]:
        return {spelling: label for spelling, label in self.labels.items() if spelling != label}

    @property
    def kept_apart(self) -> list[list[str]]:
        """The labels that differ only in case, where that was not known or asked for."""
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
            if spelling not in self._expected:  # it is rare so far, and its relatives are not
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
