"""Class imbalance: how much each row counts in the loss, and how often it is drawn."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain

import numpy as np

from textblend.data.examples import Examples, Target, held_labels, shares
from textblend.data.split import strata
from textblend.errors import ConfigError
from textblend.settings import Settings
from textblend.tasks import TASKS, Floats
from textblend.text.booleans import spelt_as

_MAX_BOOST = 100  # over the commonest label; beyond it a handful of rows drown out the rest
_MIN_DRAWS = 8  # of a label in an epoch, or a label with one example would never be learnt


def weigh_rows(
    train: Examples, valid: Examples, settings: Settings
) -> tuple[Floats, Floats, Floats | None]:
    """Return the training weights, the validation weights and the training rows' draws an epoch.

    Weights have a mean of 1. Validation is weighted like training. Otherwise the choices that are
    made on it, such as when to stop, would undo the balancing.
    """
    rule, is_sampled = settings.class_weight, settings.balanced_sampling
    if not TASKS[train.task].has_labels:
        if rule or is_sampled:
            raise ConfigError("A score has no classes to weight or balance. Use --weight-column.")
        return _normalised(train, 1.0), _normalised(valid, 1.0), None

    sizes, valid_sizes = _label_sizes(train, valid)
    commonest = sizes.max()
    boosts, valid_boosts = (np.minimum(commonest / s, _MAX_BOOST) for s in (sizes, valid_sizes))
    if is_sampled:
        return _normalised(train, 1.0), _normalised(valid, valid_boosts), boosts / boosts.mean()
    draws = np.maximum(min(_MIN_DRAWS, commonest) / sizes, 1)
    if isinstance(rule, str):
        factors = boosts / draws, valid_boosts
    else:
        rule = _checked_class_names(rule, train)
        factors = _class_weights(rule, train), _class_weights(rule, valid)
    weights, valid_weights = map(_normalised, (train, valid), factors)
    return weights, valid_weights, draws if draws.max() > 1 else None


def _label_sizes(train: Examples, valid: Examples) -> tuple[Floats, Floats]:
    """For each training and validation row, how many training rows have its rarest label.

    The rows with no label count as one more class.
    """

    def labels(examples: Examples) -> list[Sequence[Hashable]]:
        if TASKS[examples.task].is_exclusive:
            return list(zip(strata(examples)))
        return [held_labels(target) or (None,) for target in examples.targets]

    def sizes(rows: list[Sequence[Hashable]]) -> Floats:
        found = np.array([min(map(counts.__getitem__, row)) for row in rows], np.float32)
        return np.where(found, found, max(counts.values()))

    train_labels = labels(train)
    counts = Counter(chain.from_iterable(train_labels))
    return sizes(train_labels), sizes(labels(valid))


def _checked_class_names(rule: Mapping[str, float], train: Examples) -> dict[str, float]:
    """The weights, by the labels' own spellings."""
    labels = set(map(str, train.labels())) if rule else set()
    weights = {spelt_as(name, labels): weight for name, weight in rule.items()}
    if unknown := [name for name in weights if name not in labels]:
        listed = ", ".join(map(repr, sorted(labels)[:20]))
        raise ConfigError(f"A class weight names {unknown[0]!r}, but the labels are {listed}.")
    return weights


def _class_weights(rule: Mapping[str, float], examples: Examples) -> Floats:
    def factor(target: Target) -> float:
        pairs = [(rule.get(str(label), 1.0), share) for label, share in shares(target).items()]
        if TASKS[examples.task].is_exclusive:
            return sum(weight * share for weight, share in pairs)
        return max((weight for weight, share in pairs if share >= 0.5), default=1.0)

    if not rule:
        return np.ones(len(examples), np.float32)
    return np.array([factor(target) for target in examples.targets], np.float32)


def _normalised(examples: Examples, factors: Floats | float) -> Floats:
    weights = factors * np.array(examples.weights or np.ones(len(examples)), np.float64)
    weights /= weights.max()
    return np.asarray(weights / weights.mean(), np.float32)
