"""Turn a row's label cells into its target. Each kind of label column has its own parser."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from textblend.data.examples import Target, shares
from textblend.data.names import fold, listed
from textblend.data.options import ReadOptions
from textblend.data.reading import Reading
from textblend.data.schema.cells import (
    BadCell,
    Contents,
    Sample,
    as_list,
    as_number,
    as_probability,
    as_text,
    split_labels,
)
from textblend.data.schema.columns import probability_column
from textblend.data.schema.spellings import Spellings
from textblend.data.schema.usual_names import usual
from textblend.errors import DataError
from textblend.limits import MAX_LABELS
from textblend.tasks import MULTI, SCORE, SINGLE
from textblend.text.booleans import boolean_spellings

_SUM_TOLERANCE = 0.0301  # of probabilities that were rounded before they were saved


class TargetParser:
    """Parses the rows in turn, and records in the reading what it learns about the task."""

    has_integer_labels = False  # they were given as integers, though `parse` returns strings

    def __init__(self, reading: Reading, options: ReadOptions) -> None:
        self.reading = reading
        self.options = options
        self.n_not_single = 0  # the rows that made the task multi, when it was not given
        reading.task = options.task or SINGLE.name

    def parse(self, cell: Any) -> Target:
        """The target for a row's label cell, or for a tuple of cells if there are several."""
        raise NotImplementedError

    def start_stream(self) -> None:
        """Prepare for streaming, where `settle` is never called, by judging from the first rows."""

    def finish(self, n_rows: int) -> None:
        """Complete the reading after its last row."""
        if 0 < self.n_not_single < n_rows / 20:
            self.reading.note(
                f"{self.reading.source}: the task is multi because of {self.n_not_single:,} "
                f"of {n_rows:,} rows. To skip and list those rows instead, pass --task single."
            )
        elif (
            not self.n_not_single and self.reading.task == MULTI.name and self.options.task is None
        ):
            self.reading.note(
                f"{self.reading.source}: every row lists just one label. "
                "If no text can have more, pass --task single."
            )

    def settle(self, targets: list[Target]) -> list[Target]:
        """Revise the targets for what only the whole data shows, such as that the task is multi."""
        if self.reading.task == MULTI.name and self.options.task is None:
            tuples: dict[str, Target] = {}
            return [tuples.setdefault(t, (t,)) if isinstance(t, str) else t for t in targets]
        return targets


def make_parser(
    sample: Sample, names: Sequence[str], reading: Reading, options: ReadOptions, where: str
) -> TargetParser:
    """The parser that suits the label columns `names`, judging by their first cells."""
    table, known = sample.table, options.known_labels
    columns = {name: sample.columns[name] for name in names}
    if options.task == SCORE.name:
        if len(names) > 1:
            raise DataError(f"--task score takes one label column, not {listed(names)}.")
        reading.label_names = (names[0],)
        return _Score(reading, options, columns[names[0]])
    if len(names) > MAX_LABELS:
        raise DataError(f"{where} has more than the limit of {MAX_LABELS:,} label columns.")
    spelt = {fold(label): label for label in known if options.merge_labels}
    labels = [name if name in known else spelt.get(fold(name), name) for name in names]
    if table.has_unnamed_labels and (ordered := options.matrix_labels or known):
        if len(ordered) != len(names):
            raise DataError(
                f"The labels in {where} are a matrix of {len(names):,} columns, but it needs one "
                f"for each of these {len(ordered):,} labels, in order: {listed(ordered)}."
            )
        labels = list(ordered)
    if len(names) > 1 or table.has_probabilities:
        if words := [name for name, c in columns.items() if c.values and not c.probabilities]:
            raise DataError(
                f"{where}: several label columns must each hold 0 and 1, or probabilities, "
                f"unlike {listed(words)}. Choose one column, or list a row's labels in one."
            )
        return _Probabilities(reading, options, labels, list(columns.values()))
    contents = columns[names[0]]
    # A model that was trained on one column of probabilities is tested on one without --soft.
    sole = known[0] if options.task == MULTI.name and len(known) == 1 else probability_column(known)
    are_probabilities = contents.probabilities and not set(contents.values) & set(known)
    is_own_label = are_probabilities and options.task == MULTI.name and not usual("label", names)
    if sole and are_probabilities and (options.no_header or not is_own_label):
        if labels != [sole]:
            reading.note(f"{where}: took column {names[0]!r} for the label {sole!r}.")
        return _Probabilities(reading, options, [sole], [contents])
    may_be_soft = are_probabilities and contents.has_fractions and usual("soft label", names)
    if may_be_soft and not (options.task or options.soft):
        reading.note(
            f"{where}: took {names[0]!r} as a probability. For a number, pass --task score."
        )
        return _Probabilities(reading, options, labels, [contents])
    if options.soft or is_own_label:
        return _Probabilities(reading, options, labels, [contents])
    where = f"{where}: column {names[0]!r}" if reading.label_columns else where
    return _Labels(reading, options, contents, where, is_literal=table.has_literal_labels)


class _Score(TargetParser):
    """One column with a number in each cell."""

    def __init__(self, reading: Reading, options: ReadOptions, contents: Contents) -> None:
        super().__init__(reading, options)
        self._decimal_comma = contents.has_decimal_comma

    def parse(self, cell: Any) -> Target:
        return as_number(cell, "score", self._decimal_comma)


class _Probabilities(TargetParser):
    """A column of 0 and 1, or of probabilities, for each label."""

    def __init__(
        self, reading: Reading, options: ReadOptions, labels: list[str], columns: list[Contents]
    ) -> None:
        super().__init__(reading, options)
        self._is_sole = len(labels) == 1
        self._has_opposite = self._is_sole and options.task != MULTI.name
        self._labels = [f"not {labels[0]}", *labels] if self._has_opposite else labels
        # Some people mark only the labels that apply. But if zeros are written, a blank is unknown.
        self._blank_is_zero = not self._is_sole and not any(0 in c.probabilities for c in columns)
        reading.label_names = tuple(self._labels)

    def parse(self, cell: Any) -> Target:
        values = [self._probability(one) for one in ([cell] if self._is_sole else cell)]
        if self._has_opposite:
            values.insert(0, 1 - values[0])
        pairs = zip(self._labels, values, strict=True)
        target: dict[Any, float] = {label: value for label, value in pairs if value}
        total, task = sum(values), self.options.task
        if task != MULTI.name and abs(total - 1) > _SUM_TOLERANCE:
            if task == SINGLE.name:
                raise BadCell("labels that do not sum to 1" if total else "no label")
            self.reading.task = MULTI.name
            self.n_not_single += 1
        if all(value == 1 for value in target.values()):
            return tuple(target) if self.reading.task == MULTI.name else next(iter(target))
        self.reading.soft = True
        return _normalised(target) if task == SINGLE.name else target

    def settle(self, targets: list[Target]) -> list[Target]:
        if self.reading.task == SINGLE.name and self.options.task is None:
            return [_normalised(shares(t)) if isinstance(t, dict) else t for t in targets]
        return super().settle(targets)

    def _probability(self, cell: Any) -> float:
        if cell == "0" or (self._blank_is_zero and not as_text(cell, "label").strip()):
            return 0.0
        return as_probability(cell)


def _normalised(target: Mapping[Any, float]) -> Target:
    total = sum(target.values())
    return {label: value / total for label, value in target.items()}


def settle_spellings(spellings: Spellings, reading: Reading) -> None:
    """After the last row, record which spellings are one label and which are not."""
    spellings.settle()
    reading.merged = spellings.merged
    if groups := spellings.kept_apart:
        more = f", and likewise in {len(groups) - 1:,} more cases" if groups[1:] else ""
        reading.note(
            f"{reading.source}: kept the labels {listed(groups[0])} apart, as none is a stray "
            f"spelling{more}. If they are one label, spell them alike."
        )


def _is_vector(items: tuple[str, ...]) -> bool:
    """Whether a list holds a value for each label, rather than the names of some labels."""
    vector = Contents(list(items))
    are_probabilities = len(vector.probabilities) == len(vector.numbers) == len(items) > 1
    return are_probabilities and (vector.has_fractions or len(set(items)) < len(items))


class _Labels(TargetParser):
    """One column with a label, or a list of labels, in each cell."""

    def __init__(
        self,
        reading: Reading,
        options: ReadOptions,
        contents: Contents,
        where: str,
        *,
        is_literal: bool,
    ) -> None:
        super().__init__(reading, options)
        self.has_integer_labels = contents.are_integers
        self._is_literal = is_literal
        self._where = where
        self._known = set(options.known_labels)
        self._spellings = Spellings(options.known_labels, merge=options.merge_labels, where=where)
        self._booleans = {} if options.task == MULTI.name else boolean_spellings(self._known)
        # In memory, False and True are the integers 0 and 1, unless known labels spell them out.
        is_spelt_out = not {"false", "true"}.isdisjoint(map(str.lower, self._known))
        has_integers = reading.format == "memory" and contents.are_integers and not is_spelt_out
        self._integer_types = (int, bool) if has_integers else (int,)
        self._refuse_fractions(set(contents.values))
        cells = [cell for cell in contents.cells if not isinstance(cell, str)]
        lists = Contents(cells).lists if is_literal else contents.lists
        is_one_hot = set(lists) == {("0", "1"), ("1", "0")}
        if not is_literal and (is_one_hot or any(map(_is_vector, set(lists)))):
            raise DataError(
                f"{where} holds lists of 0 and 1 or of probabilities, which do not name their "
                "labels. List the names of a row's labels, or give each label a column."
            )
        # Beside lists, where `[]` says that there are none, a blank is a missing value.
        self._blank_is_none = options.task == MULTI.name and not lists
        listed_labels = [label.strip() for items in lists for label in items]
        self._first_labels = listed_labels or contents.values
        if lists and options.task is None:
            reading.task = MULTI.name

    def start_stream(self) -> None:
        self._spellings.expect(self._first_labels)

    def parse(self, cell: Any) -> Target:
        spellings = self._spellings
        if type(cell) in self._integer_types:
            cell = str(int(cell))
        if type(cell) is str and cell in spellings.labels and self.reading.task == SINGLE.name:
            spellings.counts[cell] += 1
            return spellings.labels[cell]
        is_one_label = isinstance(cell, str) and (self._is_literal or cell in self._known)
        items: Sequence[str] | None = None if is_one_label else as_list(cell)
        is_list = items is not None
        if items is None:
            text = as_text(cell, "label").strip()
            is_split = self.options.task == MULTI.name and not (is_one_label or text in self._known)
            items = split_labels(text) if is_split else [text]
        names = [name for item in items if (name := item.strip())]
        if self._booleans:
            names = [self._booleans.get(name.lower(), name) for name in names]
        if not self._is_literal and any("\n" in name or "\r" in name for name in names):
            raise BadCell("a line break in the label (is a quote left open?)")
        if is_list and self.options.task is None:
            self.reading.task = MULTI.name
        is_multi = self.reading.task == MULTI.name
        if not names and not (is_multi and (is_list or self._blank_is_none)):
            raise BadCell("no label")
        if not is_multi and len(set(names)) > 1:
            raise BadCell("several labels, where the task is single")
        labels = tuple(dict.fromkeys(map(spellings.label, names)))
        self.n_not_single += self.options.task is None and len(labels) != 1
        return labels if is_multi else labels[0]

    def finish(self, n_rows: int) -> None:
        super().finish(n_rows)
        settle_spellings(self._spellings, self.reading)
        labels = set(self._spellings.labels.values())
        self._refuse_fractions(labels)
        if self.options.task is None:
            self._mention_numbers(labels)
            for label in () if self._is_literal else sorted(labels):
                parts = {part.strip() for part in split_labels(label)}
                if len(parts) > 1 and parts & labels:
                    self.reading.note(
                        f"{self.reading.source}: {listed([label])} is taken as one label. "
                        "If it lists several, pass --task multi."
                    )
                    break

    def settle(self, targets: list[Target]) -> list[Target]:
        changes: Mapping[Any, str] = self._spellings.merged
        if changes:
            targets = [
                tuple(dict.fromkeys(changes.get(label, label) for label in target))
                if isinstance(target, tuple)
                else changes.get(target, target)
                for target in targets
            ]
        return super().settle(targets)

    def _mention_numbers(self, labels: Collection[str]) -> None:
        """Point out that grades or stars could be a score, unless the column is named as labels."""
        columns = self.reading.label_columns
        numbers = Contents(list(labels)).numbers
        is_open = columns and not usual("label", columns) and self.reading.task == SINGLE.name
        if is_open and len(numbers) == len(labels) and len(set(numbers)) > 2:
            self.reading.note(
                f"{self.reading.source}: took the numbers in {listed(columns)} for "
                f"{len(set(numbers)):,} classes, which have no order. "
                "To predict a number, pass --task score."
            )

    def _refuse_fractions(self, labels: Collection[str]) -> None:
        if self.options.task is None and not self._known:
            contents = Contents(list(labels))
            n_fractions = len({number for number in contents.numbers if number % 1})
            # Ratings in half stars have five fractional values, and may well be classes.
            if n_fractions >= (3 if len(contents.probabilities) == len(contents.numbers) else 10):
                raise DataError(
                    f"{self._where} holds fractions. Pass --task score to predict the number, "
                    "--soft if it is a probability, or --task single if each value is a label."
                )
