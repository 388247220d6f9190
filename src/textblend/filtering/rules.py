"""Decide which rows to keep: by label, by a threshold, or by a top share of the whole corpus."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from textblend.data.formats.batches import TextBatch
from textblend.data.names import listed
from textblend.errors import ConfigError
from textblend.runtime.abstention import checked_share
from textblend.runtime.container import Float32
from textblend.runtime.model import Label, Model, batch_rows
from textblend.tasks import TASKS
from textblend.tasks.score import as_numbers, reaching
from textblend.text.booleans import spelt_as
from textblend.units import parse_share

Mask = NDArray[np.bool_]

_HALF_BITS = 16
_N_BINS = 1 << _HALF_BITS
_SIGN = np.uint32(1 << 31)


@dataclass(frozen=True)
class Rule:
    """Keeps a row whose score reaches `threshold` or, with none, that is given one of `labels`.

    For a model of labels, a row's score is its probability of having one of `labels`. Scores and
    thresholds are compared as float32, so that a score that is written out can be given as one.
    """

    model: Model
    labels: tuple[Label, ...]
    threshold: float | None

    def judge(self, texts: list[str] | TextBatch) -> tuple[Mask, Float32]:
        """Which texts to keep, and their scores. An empty one is not kept, and scores NaN."""
        if isinstance(texts, TextBatch):
            filled, n_rows = texts.texts, len(texts.texts)
            rows = np.arange(n_rows)
        else:
            filled, n_rows = list(filter(None, texts)), len(texts)
            rows = np.flatnonzero(list(map(bool, texts)))
        is_kept, scores = np.zeros(n_rows, bool), np.full(n_rows, np.nan, np.float32)
        step = batch_rows(len(self.model.labels))
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            outputs = self.model.outputs(filled[start : start + step])
            scores[batch] = self._scores(outputs)
            if self.threshold is None and self.labels:
                is_kept[batch] = self._have_label(outputs)
        return is_kept if self.threshold is None else reaching(scores, self.threshold), scores

    def _scores(self, outputs: Float32) -> Float32:
        if not self.labels:
            return outputs[:, 0]
        wanted = outputs[:, list(map(self.model.labels.index, self.labels))]
        is_exclusive = TASKS[self.model.task].is_exclusive
        return np.asarray(wanted.sum(axis=1).clip(0, 1) if is_exclusive else wanted.max(axis=1))

    def _have_label(self, outputs: Float32) -> list[bool]:
        wanted, decisions = set(self.labels), self.model.decide(outputs)
        if TASKS[self.model.task].is_multi_label:
            return [not wanted.isdisjoint(labels) for labels in decisions]
        return [label in wanted for label in decisions]


def choose_rule(
    model: Model,
    keep: Label | Iterable[Label] | None,
    threshold: float | None,
    keep_top: float | str | None,
) -> tuple[Rule, float | None]:
    """The rule that the user's options describe, and the top share that it is to keep, if any."""
    given = [] if keep is None else [keep] if isinstance(keep, str | Real) else list(keep)  # type: ignore[arg-type]
    labels = {str(label): label for label in model.labels}
    names = sorted({spelt_as(label, labels) for label in given})
    if keep_top is not None and threshold is not None:
        raise ConfigError("Give either --keep-top or --threshold, not both.")
    if TASKS[model.task].has_labels:
        if not names:
            raise ConfigError(f"Say which label to keep with --keep: {listed(list(labels))}.")
        if unknown := [name for name in names if name not in labels]:
            raise ConfigError(
                f"The model has no label {listed(unknown[:1])}. It has {listed(list(labels))}."
            )
        if threshold is not None:
            checked_share("--threshold", threshold)
    elif names or (keep_top is None and threshold is None):
        raise ConfigError("This model gives a score. Cut it with --keep-top or --threshold.")
    if threshold is not None and (not isinstance(threshold, Real) or math.isnan(threshold)):
        raise ConfigError(f"--threshold must be a number, not {threshold!r:.40}.")
    share = parse_share(keep_top) if isinstance(keep_top, str) else keep_top
    rule = Rule(model, tuple(map(labels.__getitem__, names)), threshold and float(threshold))
    return rule, None if share is None else checked_share("--keep-top", share)


def top_threshold(read_scores: Callable[[], Iterable[Float32]], share: float) -> float:
    """The score that the top `share` of the scores reach, leaving NaN aside.

    It is exact, yet memory does not grow with the scores. One pass counts them by the upper half of
    their bits, and a second counts those in the deciding bin by the lower half.
    """
    upper = np.zeros(_N_BINS, np.int64)
    for keys in map(_sortable, read_scores()):
        upper += np.bincount(keys >> _HALF_BITS, minlength=_N_BINS)
    if not (n_wanted := math.ceil(round(share * int(upper.sum()), 6))):
        return math.inf
    high, n_above = _deciding_bin(upper, n_wanted)
    lower = np.zeros(_N_BINS, np.int64)
    for keys in map(_sortable, read_scores()):
        lower += np.bincount(keys[keys >> _HALF_BITS == high] % _N_BINS, minlength=_N_BINS)
    key = np.uint32(high << _HALF_BITS | _deciding_bin(lower, n_wanted - n_above)[0])
    return as_numbers(np.array([key ^ _SIGN if key & _SIGN else ~key]).view(np.float32))[0]


def _sortable(scores: Float32) -> NDArray[np.uint32]:
    """Integers in the order of the scores. A negative float's bits count downwards."""
    bits = scores[~np.isnan(scores)].view(np.uint32)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _deciding_bin(counts: NDArray[np.int64], n_wanted: int) -> tuple[int, int]:
    """The bin that holds the `n_wanted`th highest value, and how many values lie above it."""
    from_top = counts[::-1].cumsum()
    place = int(from_top.searchsorted(n_wanted))
    return _N_BINS - 1 - place, int(from_top[place] - counts[::-1][place])
