"""Jigsaw's measures of unintended bias (Borkan et al. 2019), over a stream of rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from textblend.data.examples import Target, shares
from textblend.data.names import listed
from textblend.data.reader import Reading, Record
from textblend.data.schema.cells import BadCell, as_probability, as_text
from textblend.data.schema.columns import probability_column
from textblend.errors import ConfigError, DataError
from textblend.evaluation.metrics import Classifier
from textblend.evaluation.roc import RocAreas
from textblend.runtime.container import Float32

SUBSETS = ("subgroup_auc", "bpsn_auc", "bnsp_auc")
_POWER = -5
_OPPOSITES = {("0", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive")}
_MISSING = ("", "na", "n/a", "nan", "none", "null")


def choose_positive(model: Classifier, asked: str | None) -> str:
    """The label whose probability ranks the rows: the one asked for, or else the evident one."""
    labels = list(map(str, model.labels))
    if asked is not None and model.task == "score":
        raise ConfigError("This model gives a score, not labels. Leave out --positive-label.")
    if asked is not None:
        if asked not in labels:
            raise ConfigError(f"The model has no label {listed([asked])}. It has {listed(labels)}.")
        return asked
    if len(labels) == 1:
        return labels[0]
    if len(labels) == 2 and model.task == "single":
        for other, label in labels, labels[::-1]:
            no, yes = other.casefold(), label.casefold()
            if (no, yes) in _OPPOSITES or re.fullmatch(rf"no[nt]?[\s_-]?{re.escape(yes)}", no):
                return label
    raise ConfigError(
        "The bias figures need to know which label is the one to detect, such as toxic. "
        f"Pass --positive-label with one of {listed(labels)}."
    )


def with_rated_targets(
    reading: Reading, records: Iterable[Record], model: Classifier, positive: str
) -> Iterator[Record]:
    """Read a column of probabilities as the positive one of two labels, whatever their names."""
    labels = set(map(str, model.labels))
    if model.task != "single" or len(labels) != 2:
        yield from records
        return
    [negative] = labels - {positive}
    column, is_noted = probability_column(reading.label_names), False
    for record in records:
        text, target, weight = record.example
        if shares(target).keys() <= labels or (rating := _rating(target, column)) is None:
            yield record
            continue
        if not is_noted:
            is_noted = True
            reading.note(f"{reading.source}: took numbers for probabilities of {positive!r}.")
        rated: dict[Any, float] = {negative: 1 - rating, positive: rating}
        target = {label: share for label, share in rated.items() if share}
        yield record._replace(example=(text, target, weight))


def _rating(target: Target, column: str | None) -> float | None:
    """The probability that the reader took for a label, or for a share of `column`."""
    try:
        return shares(target).get(column, 0.0) if column else as_probability(target)
    except BadCell:
        return None


class BiasTally:
    """A row is positive, or is in a subgroup, from 0.5 up. Its extras are its identity cells."""

    def __init__(self, model: Classifier, positive: str, identities: Sequence[str]) -> None:
        self._positive, self._identities = positive, identities
        self._column = list(map(str, model.labels)).index(positive)
        self._is_score = model.task == "score"
        self._overall = RocAreas(1)
        self._subsets = [[RocAreas(1) for _ in SUBSETS] for _ in identities]
        self._n_members, self._n_positive = np.zeros((2, len(identities)), np.int64)

    def add(self, records: Sequence[Record], outputs: Float32) -> None:
        """outputs: (n_rows, n_labels)."""
        truths = np.array([self._share(record) >= 0.5 for record in records])
        members = np.array([self._memberships(record) for record in records])
        values = outputs[:, [self._column]]
        if self._is_score:  # the areas take probabilities, and depend only on their order
            centred = 2 * values.astype(np.float64) - 1
            values = (0.5 + np.arctan(centred) / np.pi).astype(np.float32)
        self._n_members += members.sum(axis=0)
        self._n_positive += members[truths].sum(axis=0)
        self._overall.add(values, truths[:, None])
        for member, areas in zip(members.T, self._subsets, strict=True):
            for area, rows in zip(areas, (member, member != truths, member == truths), strict=True):
                area.add(values[rows], truths[rows, None])

    def figures(self) -> dict[str, Any]:
        """An area over rows of one class is None, and so is whatever is worked out from it."""
        identities: dict[str, dict[str, Any]] = {
            name: {
                "n": int(self._n_members[at]),
                "n_positive": int(self._n_positive[at]),
                **{key: a.areas()[0] for key, a in zip(SUBSETS, self._subsets[at], strict=True)},
            }
            for at, name in enumerate(self._identities)
        }
        parts = {"overall_auc": self._overall.areas()[0]}
        parts |= {key: _power_mean([row[key] for row in identities.values()]) for key in SUBSETS}
        defined = [part for part in parts.values() if part is not None]
        return {
            "positive_label": self._positive,
            "score": sum(defined) / len(parts) if len(defined) == len(parts) else None,
            **parts,
            "approximate": self._overall.approximate,
            "identities": identities,
        }

    def _share(self, record: Record) -> float:
        target = record.example[1]
        if not isinstance(target, float):
            return shares(target).get(self._positive, 0.0)
        if not 0 <= target <= 1:
            raise DataError(
                f"The bias figures need true scores from 0 to 1, but {record.place} has {target:g}."
            )
        return target

    def _memberships(self, record: Record) -> list[bool]:
        memberships = []
        for name, cell in zip(self._identities, record.extras, strict=True):
            try:
                memberships.append(_is_member(as_text(cell, "identity")))
            except BadCell:
                raise DataError(
                    f"The identity column {listed([name])} has {listed([str(cell)])} at "
                    f"{record.place}. It must hold numbers from 0 to 1, yes and no, or blanks."
                ) from None
        return memberships


@lru_cache(maxsize=4096)
def _is_member(cell: str) -> bool:
    return cell.strip().lower() not in _MISSING and as_probability(cell) >= 0.5


def _power_mean(areas: list[Any]) -> float | None:
    if None in areas:
        return None
    return float(np.mean(np.power(areas, _POWER)) ** (1 / _POWER)) if min(areas) else 0.0
