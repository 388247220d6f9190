"""A weighted mean of several models."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textblend.errors import ConfigError
from textblend.inference.kinds import lone_model
from textblend.inference.predictor import BatchPredictor
from textblend.runtime import overlap
from textblend.runtime.container import (
    FORMAT_VERSION,
    Metadata,
    Tensors,
    read_units,
    require,
    require_known,
    under,
    version_of,
)
from textblend.runtime.metadata import ENSEMBLE, TRANSFORMER, building, new_metadata, public_name
from textblend.runtime.model import Label, Model, logits_of

MAX_MEMBERS = 64


@dataclass(frozen=True)
class Member:
    model: Model
    weight: float
    columns: NDArray[np.intp]  # (n_labels,): where the model has each of the ensemble's labels


class EnsembleModel(Model):
    def __init__(
        self,
        metadata: Metadata,
        tensors: Tensors,
        *,
        kernel: str | None = None,
        opened: Sequence[Model] = (),
    ) -> None:
        """`opened` are the members, if the caller has them already."""
        super().__init__(metadata, tensors, kernel=kernel)
        listed: Any = metadata.get("members")
        weights: Any = metadata.get("weights")
        require(
            isinstance(listed, list)
            and 1 <= len(listed) <= MAX_MEMBERS
            and all(isinstance(member, dict) for member in listed),
            f"an ensemble must have from 1 to {MAX_MEMBERS} members",
        )
        require(
            isinstance(weights, list)
            and len(weights) == len(listed)
            and all(type(weight) in (int, float) and 0 < weight <= 1 for weight in weights)
            and math.isclose(sum(weights), 1),
            "an ensemble must have a positive weight for each member, and they must sum to 1",
        )
        prefixes = tuple(map(_prefix, range(len(listed))))
        require_known([name for name in self._tensors if not name.startswith(prefixes)])
        models = opened or [
            lone_model(member, under(prefix, self._tensors), kernel=kernel)
            for member, prefix in zip(listed, prefixes, strict=True)
        ]
        require(
            not any(_difference(self, m) for m in models), "its members' labels are not its own"
        )
        self.members = tuple(
            Member(model, weight, label_columns(model, self._labels))
            for model, weight in zip(models, weights, strict=True)
        )
        self._kernel = "+".join(sorted({model._kernel for model in models}))
        self._units = read_units({"scale": 1, "shift": 0} | metadata)
        self._predictor = _Mean(self.members, self._task, *self._units)

    def calibrated(self, mean: NDArray[Any]) -> NDArray[np.float32]:
        """Its outputs, given the weighted mean of its members'."""
        return _Mean((), self._task, *self._units).calibrated(mean).astype(np.float32)

    def rescaled(self, scale: float, shift: float) -> Self:
        units = scale * self._units[0], scale * self._units[1] + shift
        model = self._changed(_units=units, _predictor=_Mean(self.members, self._task, *units))
        return model._with_metadata(scale=units[0], shift=units[1])

    def _sizes(self) -> tuple[int, dict[str, Any]]:
        sizes = [member.model._sizes() for member in self.members]
        members = [
            {"architecture": m.model.architecture, "weight": m.weight, "sizes": own}
            for m, (_, own) in zip(self.members, sizes, strict=True)
        ]
        return max(n_tokens for n_tokens, _ in sizes), {"members": members}


@dataclass(frozen=True)
class _Mean(BatchPredictor):
    members: Sequence[Member]
    task: str
    scale: float  # of the logits of the mean probabilities
    shift: float

    def outputs(self, texts: list[str]) -> NDArray[Any]:
        found = np.empty((len(texts), len(self.members[0].columns)), np.float32)
        total = np.zeros(found.shape)
        for member in self.members:
            member.model._predictor.fill(texts, found)
            total += np.multiply(found[:, member.columns], member.weight, dtype=np.float64)
        return self.calibrated(total).astype(np.float32)

    def calibrated(self, mean: NDArray[Any]) -> NDArray[Any]:
        if self.task == "score" or (self.scale, self.shift) == (1, 0):
            return mean
        logits = self.scale * logits_of(mean, self.task) + self.shift
        if self.task == "multi":
            return np.asarray(np.exp(-np.logaddexp(0, -logits)))
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)))


def ensemble_model(
    models: Sequence[Model], weights: Sequence[float], *, thresholds: Sequence[float] | None = None
) -> Model:
    """The weighted mean of the models' probabilities or scores, with the first one's labels.

    An ensemble among `models` gives its members, and a model of weight 0 is left out.
    Multi-label `thresholds` default to the weighted mean of the models' own.
    """
    check_compatible(models)
    task, labels = models[0].task, models[0].labels
    shares = zip(models, normalise_weights(weights, len(models)), strict=True)
    kept = [(model, share) for model, share in shares if share]
    if task == "multi" and thresholds is None:
        parts = (s * m.abstaining()._thresholds[label_columns(m, labels)] for m, s in kept)
        thresholds = np.sum(list(parts), axis=0).clip(0, 1).tolist()
    flat = [(m.model, share * m.weight) for model, share in kept for m in members_of(model)]
    with building():
        metadata = new_metadata(ENSEMBLE, labels, task, thresholds) | {
            "members": [_member_metadata(model) for model, _ in flat],
            "weights": [weight for _, weight in flat],
        }
        if (version := max(version_of(model._metadata) for model, _ in flat)) > FORMAT_VERSION:
            metadata["format_version"] = version
        tensors = {
            _prefix(index) + name: tensor
            for index, (model, _) in enumerate(flat)
            for name, tensor in model._tensors.items()
        }
        ensemble = EnsembleModel(metadata, tensors, opened=[model for model, _ in flat])
    sketches = dict.fromkeys(s for model, _ in kept for s in overlap.stored_sketches(model))
    record = {overlap.RECORD_KEY: list(sketches)[: overlap.MAX_SKETCHES]}
    return ensemble.with_training(record if sketches else {})


def _member_metadata(model: Model) -> Metadata:
    """Without the paths that an earlier release recorded in it."""
    metadata = deepcopy(model._metadata)
    if model.architecture == TRANSFORMER:
        metadata["transformer"]["name"] = public_name(metadata["transformer"]["name"])
    if isinstance(plan := metadata["training"].get("plan"), dict):
        for key in ("teacher", "backward_teacher", "vectors"):
            if isinstance(plan.get(key), str):
                plan[key] = public_name(plan[key])
    return metadata


def members_of(model: Model) -> Sequence[Member]:
    """Any other model is an ensemble of one."""
    if isinstance(model, EnsembleModel):
        return model.members
    return [Member(model, 1.0, np.arange(len(model.labels)))]


def label_columns(model: Model, labels: Sequence[Label]) -> NDArray[np.intp]:
    """The model's column for each label. Labels match as text, and a score's name is ignored."""
    if model.task == "score":
        return np.zeros(1, np.intp)
    columns = {str(label): column for column, label in enumerate(model.labels)}
    return np.array([columns[str(label)] for label in labels], np.intp)


def normalise_weights(weights: Sequence[float], n_models: int) -> list[float]:
    if len(weights) != n_models:
        raise ConfigError(f"Give a weight for each of the {n_models} models, not {len(weights)}.")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise ConfigError("Weights must be numbers from 0 up, and not all 0.")
    relative = [float(weight / max(weights)) for weight in weights]  # so the sum cannot overflow
    return [weight / sum(relative) for weight in relative]


def check_compatible(models: Sequence[Model], names: Sequence[str] = ()) -> None:
    if not models:
        raise ConfigError("An ensemble needs at least one model.")
    names = names or [f"model {number + 1}" for number in range(len(models))]
    for model, name in zip(models, names, strict=True):
        if difference := _difference(models[0], model):
            raise ConfigError(
                f"An ensemble's models need the same task and labels, but unlike {names[0]}, "
                f"{name} {difference}."
            )


def _difference(first: Model, other: Model) -> str | None:
    if other.task != first.task:
        return f"has the task {other.task}, not {first.task}"
    if first.task == "score":
        return None
    wanted, found = set(map(str, first.labels)), set(map(str, other.labels))
    if wanted - found:
        return f"lacks the label {min(wanted - found)!r:.60}"
    return f"has the label {min(found - wanted)!r:.60}" if found - wanted else None


def _prefix(index: int) -> str:
    return f"members.{index}."
