"""How much each row counts in the loss, and how often it is drawn."""

from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np

from textblend.blending.tasks import Floats
from textblend.config import BALANCED, TrainConfig
from textblend.data.examples import Examples, Target, shares
from textblend.data.split import strata
from textblend.errors import ConfigError, DataError

_MAX_BOOST = 100  # over the commonest label; beyond it a handful of rows drown out the rest
_MIN_DRAWS = 8  # of a label in an epoch, or a label with one example would never be learnt


def weigh(
    train: Examples, valid: Examples, config: TrainConfig
) -> tuple[Floats, Floats, Floats | None]:
    """The training and validation rows' weights, each with mean 1, and the training rows' draws.

    Validation is weighted towards the same end as training, or choices made on it would undo that.
    """
    rule, is_sampled = config.class_weight, config.balanced_sampling
    if train.task == "score":
        if rule or is_sampled:
            raise ConfigError("A score has no classes to weight or balance. Use --weight-column.")
        return _normalised(train, 1.0), _normalised(valid, 1.0), None

    groups = strata(train)
    counts = Counter(groups)
    commonest = max(counts.values())

    def balancing(groups: list[Hashable]) -> Floats:
        sizes = np.array([counts[group] or commonest for group in groups], np.float32)
        return np.minimum(commonest / sizes, _MAX_BOOST)

    if is_sampled:
        draws = balancing(groups)
        valid_weights = _normalised(valid, balancing(strata(valid)))
        return _normalised(train, 1.0), valid_weights, draws / draws.mean()
    if rule == BALANCED:
        factors = balancing(groups), balancing(strata(valid))
    else:
        assert isinstance(rule, Mapping)
        _check_names(rule, train)
        factors = _named(rule, train), _named(rule, valid)
    floor, rare = min(_MIN_DRAWS, commonest), None
    if min(counts.values()) < floor:
        rare = np.array([max(floor / counts[group], 1) for group in groups], np.float32)
    return _normalised(train, factors[0]), _normalised(valid, factors[1]), rare


def _check_names(rule: Mapping[str, float], train: Examples) -> None:
    if rule:
        labels = set(map(str, train.labels()))
        if unknown := [name for name in rule if name not in labels]:
            listed = ", ".join(map(repr, sorted(labels)[:20]))
            raise ConfigError(f"A class weight names {unknown[0]!r}, but the labels are {listed}.")


def _named(rule: Mapping[str, float], examples: Examples) -> Floats:
    def factor(target: Target) -> float:
        pairs = [(rule.get(str(label), 1.0), share) for label, share in shares(target).items()]
        if examples.task == "single":
            return sum(weight * share for weight, share in pairs)
        return max((weight for weight, share in pairs if share >= 0.5), default=1.0)

    if not rule:
        return np.ones(len(examples), np.float32)
    return np.array([factor(target) for target in examples.targets], np.float32)


def _normalised(examples: Examples, factors: Floats | float) -> Floats:
    weights = factors * np.array(examples.weights or np.ones(len(examples)), np.float64)
    if not weights.any():
        raise DataError("Every training row, or every validation row, has a weight of 0.")
    weights /= weights.max()
    return np.asarray(weights / weights.mean(), np.float32)
