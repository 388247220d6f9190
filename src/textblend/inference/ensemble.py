"""Ensembles: the weighted mean of several models' probabilities or scores."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textblend.errors import ConfigError
from textblend.runtime import overlap
from textblend.runtime.batching import BatchPredictor
from textblend.runtime.building import with_training
from textblend.runtime.container import (
    FORMAT_VERSION,
    Metadata,
    parse,
    require,
    require_known,
    under,
)
from textblend.runtime.model import Label, Model
from textblend.runtime.model_file import (
    ENSEMBLE,
    TRANSFORMER,
    ModelFile,
    Scaling,
    building,
    new_metadata,
    public_name,
)
from textblend.tasks import TASKS, Task
from textblend.text.booleans import spelt_as

MAX_MEMBERS = 64


@dataclass(frozen=True)
class Member:
    model: Model
    weight: float
    columns: NDArray[np.intp]  # (n_labels,): the model's column for each of the ensemble's labels


class EnsembleModel(Model):
    """A weighted mean of models that have the same task and labels, in any order."""

    _predictor: "_WeightedMean"

    def __init__(self, file: ModelFile, models: Sequence[Model]) -> None:
        """`models` are the members, already opened from `member_files(file)`."""
        super().__init__(file)
        _check_members(file.metadata)
        require(
            not any(_difference(self, model) for model in models),
            "its members' task or labels differ from its own",
        )
        self.members = tuple(
            Member(model, weight, label_columns(model, self._labels))
            for model, weight in zip(models, file.metadata["weights"], strict=True)
        )
        self._kernel = "+".join(sorted({model._kernel for model in models}))
        self._predictor = _WeightedMean(self.members, self._task, file.scaling)

    def calibrated(self, mean: NDArray[Any]) -> NDArray[np.float32]:
        """The ensemble's outputs, given the weighted mean of its members' outputs."""
        return self._predictor.calibrated(mean).astype(np.float32)

    def with_file(self, file: ModelFile) -> Self:
        model = super().with_file(file)
        model._predictor = _WeightedMean(self.members, self._task, file.scaling)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_members, (self.file.metadata, [member.model for member in self.members])

    def _sizes(self) -> tuple[int, dict[str, Any]]:
        sizes = [member.model._sizes() for member in self.members]
        members = [
            {"architecture": m.model.architecture, "weight": m.weight, "sizes": own}
            for m, (_, own) in zip(self.members, sizes, strict=True)
        ]
        return max(n_tokens for n_tokens, _ in sizes), {"members": members}


@dataclass(frozen=True)
class _WeightedMean(BatchPredictor):
    members: Sequence[Member]
    task: Task
    scaling: Scaling  # applied to the logits of the mean probabilities

    def outputs(self, texts: list[str]) -> NDArray[Any]:
        found = np.empty((len(texts), len(self.members[0].columns)), np.float32)
        total = np.zeros(found.shape)
        for member in self.members:
            member.model._predictor.fill(texts, found)
            total += np.multiply(found[:, member.columns], member.weight, dtype=np.float64)
        return self.calibrated(total).astype(np.float32)

    def calibrated(self, mean: NDArray[Any]) -> NDArray[Any]:
        if not self.task.has_labels or self.scaling == (1, 0):
            return mean
        logits = self.scaling.scale * self.task.logits_of(mean) + self.scaling.shift
        return self.task.activate_array(logits)


def ensemble_model(
    models: Sequence[Model], weights: Sequence[float], *, thresholds: Sequence[float] | None = None
) -> Model:
    """The weighted mean of the models' probabilities or scores, with the first one's label order.

    An ensemble among `models` is replaced by its members, and a model of weight 0 is left out.
    Multi-label `thresholds` default to the weighted mean of the models' own.
    """
    check_compatible(models)
    task, labels = models[0].task, models[0].labels
    shares = zip(models, normalise_weights(weights, len(models)), strict=True)
    kept = [(model, share) for model, share in shares if share]
    if TASKS[task].is_multi_label and thresholds is None:
        parts = (s * m.abstaining()._thresholds[label_columns(m, labels)] for m, s in kept)
        thresholds = np.sum(list(parts), axis=0).clip(0, 1).tolist()
    flat = [(m.model, share * m.weight) for model, share in kept for m in members_of(model)]
    with building():
        metadata = new_metadata(ENSEMBLE, labels, task, thresholds) | {
            "members": [_member_metadata(model) for model, _ in flat],
            "weights": [weight for _, weight in flat],
        }
        if (version := max(model.file.version for model, _ in flat)) > FORMAT_VERSION:
            metadata["format_version"] = version
        ensemble = _from_members(metadata, [model for model, _ in flat])
    sketches = dict.fromkeys(s for model, _ in kept for s in overlap.stored_sketches(model))
    record = {overlap.RECORD_KEY: list(sketches)[: overlap.MAX_SKETCHES]}
    return with_training(ensemble, record if sketches else {})


def member_files(file: ModelFile) -> list[ModelFile]:
    """Split an ensemble's file into the files of its members."""
    _check_members(file.metadata)
    members = file.metadata["members"]
    prefixes = tuple(map(_prefix, range(len(members))))
    require_known([name for name in file.tensors if not name.startswith(prefixes)])
    return [
        ModelFile(metadata, under(prefix, file.tensors))
        for metadata, prefix in zip(members, prefixes, strict=True)
    ]


def _from_members(metadata: Metadata, models: Sequence[Model]) -> EnsembleModel:
    tensors = {
        _prefix(index) + name: tensor
        for index, model in enumerate(models)
        for name, tensor in model.file.tensors.items()
    }
    return EnsembleModel(ModelFile(metadata, tensors), models)


def _check_members(metadata: Metadata) -> None:
    members = parse(metadata.get("members"), list[Metadata], "list of members")
    weights = parse(metadata.get("weights"), list[float], "list of weights")
    require(
        1 <= len(members) <= MAX_MEMBERS, f"an ensemble must have from 1 to {MAX_MEMBERS} members"
    )
    require(
        all(member.get("architecture") != ENSEMBLE for member in members),
        "a member of an ensemble cannot be an ensemble",
    )
    require(
        len(weights) == len(members)
        and all(0 < weight <= 1 for weight in weights)
        and math.isclose(sum(weights), 1),
        "an ensemble must have a positive weight for each member, and they must sum to 1",
    )


def _member_metadata(model: Model) -> Metadata:
    """A model's metadata, without the local paths that an earlier release may have recorded."""
    metadata = deepcopy(model.file.metadata)
    if model.architecture == TRANSFORMER:
        metadata["transformer"]["name"] = public_name(metadata["transformer"]["name"])
    if isinstance(plan := metadata["training"].get("plan"), dict):
        for key in ("teacher", "backward_teacher", "vectors"):
            if isinstance(plan.get(key), str):
                plan[key] = public_name(plan[key])
    return metadata


def members_of(model: Model) -> Sequence[Member]:
    """The members of an ensemble. Any other model is its own only member."""
    if isinstance(model, EnsembleModel):
        return model.members
    return [Member(model, 1.0, np.arange(len(model.labels)))]


def label_columns(model: Model, labels: Sequence[Label]) -> NDArray[np.intp]:
    """The model's column for each label. Labels are compared as text. A score's name is ignored."""
    if not TASKS[model.task].has_labels:
        return np.zeros(1, np.intp)
    own = model.labels
    columns = {str(label): column for column, label in enumerate(own)}
    return np.array([columns[spelt_as(label, own)] for label in labels], np.intp)


def normalise_weights(weights: Sequence[float], n_models: int) -> list[float]:
    """Check the weights of an ensemble's models, and scale them to sum to 1."""
    if len(weights) != n_models:
        raise ConfigError(f"Give a weight for each of the {n_models} models, not {len(weights)}.")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise ConfigError("Weights must be numbers from 0 up, and not all 0.")
    relative = [float(weight / max(weights)) for weight in weights]  # so the sum cannot overflow
    return [weight / sum(relative) for weight in relative]


def check_compatible(models: Sequence[Model], names: Sequence[str] = ()) -> None:
    """Check that the models have the same task and labels. `names` are for the error."""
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
    """How `other` differs from `first` in task or labels, as the end of a sentence, or None."""
    if other.task != first.task:
        return f"has the task {other.task}, not {first.task}"
    if not TASKS[first.task].has_labels:
        return None
    wanted = set(map(str, first.labels))
    found = {spelt_as(label, wanted) for label in other.labels}
    if wanted - found:
        return f"lacks the label {min(wanted - found)!r:.60}"
    return f"has the label {min(found - wanted)!r:.60}" if found - wanted else None


def _prefix(index: int) -> str:
    return f"members.{index}."
