"""The students that a search may try, and which of them fit the user's limits."""

import json
import math
from dataclasses import dataclass
from typing import Any

from textblend.distil.student import Students
from textblend.errors import ConfigError
from textblend.runtime.model import Model
from textblend.settings import DEFAULT_MODEL, PLAN_KEYS, TUNE, TrainConfig
from textblend.supervised.finishing import microseconds
from textblend.supervised.ngrams import table_shape
from textblend.units import show_size

Point = dict[str, Any]  # a value on each axis

_DEEP = "deep-cnn"
_AXES: dict[str, tuple[Any, ...]] = {  # those that matter most come first
    "embedding_size": (4, 8, 16, 32, 64, 128),
    "ngram_share": (0, 0.15, 0.4),  # of the size limit, at most
    "widths": ((1,), (1, 2), (1, 3), (1, 2, 3), (1, 2, 3, 4), (3, 4, 5)),
    "n_filters": (4, 16, 32, 64, 128, 256),
    "n_layers": (1, 2, 4),
    "student_vocabulary_size": (1200, 3500, 10_000, 500_000),  # at most
}
_SOFT_WEIGHTS, _FIRST_SOFT_WEIGHT = (0.2, 0.5, 0.8, 1.0), 0.8
_VOCABULARIES = (
    *(24_000, 20_000, 16_000, 13_000, 10_000, 8000, 6500, 5000),
    *(3500, 2500, 1700, 1200, 800, 500, 300, 200),
)
_SHRINKING: tuple[Point, ...] = (  # from the usual student to the least of all
    {},
    {"ngram_share": 0},
    {"embedding_size": 64, "widths": (1, 2), "n_filters": 64, "n_layers": 1},
    {"embedding_size": 32, "widths": (1,)},
    {"embedding_size": 16, "n_filters": 16},
    {"embedding_size": 4, "n_filters": 4},
)
_AMPLE_ENTRIES, _NARROW = 10_000, 16
_ENTRY_BYTES = 8  # the least that a word takes besides its vector: a scale, and its spelling
_RECORD_BYTES, _THRESHOLD_BYTES = 6000, 24  # what training adds to the header, but for settings
_LATENCY_MARGIN = 0.9  # timings vary


@dataclass(frozen=True)
class Shape:
    settings: dict[str, Any]  # changes to the plan
    n_bytes: int = 0
    microseconds: float = 0.0


class Shapes:
    """Size and latency are measured on untrained models. What the user has set is not varied."""

    def __init__(self, students: Students, plan: TrainConfig) -> None:
        self._students, self._plan = students, plan
        self._measured: dict[str, Shape] = {}
        self.axes: dict[str, tuple[Any, ...]] = {}
        self._usual: Point = {}
        if plan.has_limits:
            self._add_shape_axes()
        if plan.soft_weight == TUNE and plan.teacher != "none":
            self.axes["soft_weight"] = _SOFT_WEIGHTS
            self._usual["soft_weight"] = _FIRST_SOFT_WEIGHT
        settings = plan.to_dict() | dict.fromkeys(PLAN_KEYS)  # so that a replay allows the same
        self._record_bytes = _RECORD_BYTES + len(json.dumps(json.dumps(settings)))  # JSON in JSON

    def start(self) -> Point:
        """The largest of a few students that fits, or a refusal that says what would."""
        point, plan = self._usual, self._plan
        for step in _SHRINKING:
            point = point | {key: step[key] for key in step if step[key] in self.axes.get(key, ())}
            if self.fitting(point):
                return self._with_room_for_words(point)
        least = self._shape(point)
        if plan.max_size and least.n_bytes > plan.max_size:
            limit, need = f"in {show_size(plan.max_size)}", f"{math.ceil(least.n_bytes / 1e3)} kB"
        else:
            limit = f"in {plan.max_latency:g} µs a text on this machine"
            need = f"{math.ceil(10 * least.microseconds / _LATENCY_MARGIN) / 10} µs"
        raise ConfigError(f"No student fits {limit}. The least one for this data needs {need}.")

    def fitting(self, point: Point) -> Shape | None:
        """The point with the largest vocabulary that the size limit allows, if it fits at all."""
        shape, plan = self._shape(point), self._plan
        is_small = not plan.max_size or shape.n_bytes <= plan.max_size
        is_quick = not plan.max_latency or shape.microseconds <= _LATENCY_MARGIN * plan.max_latency
        return shape if is_small and is_quick else None

    def n_bytes(self, model: Model) -> int:
        """The most that an untrained model's file will take once it is trained."""
        return model.n_bytes + self._record_bytes + _THRESHOLD_BYTES * len(model.thresholds or ())

    def _with_room_for_words(self, point: Point) -> Point:
        """Narrows the embedding while the size limit leaves few words: they matter more."""
        if not self._plan.max_size:
            return point
        wanted = min(_AMPLE_ENTRIES, self._students.n_entries, point["student_vocabulary_size"])
        for size in self.axes["embedding_size"][::-1]:
            is_cramped = self._shape(point).settings["student_vocabulary_size"] < wanted
            narrower = point | {"embedding_size": size}
            if is_cramped and _NARROW <= size < point["embedding_size"] and self.fitting(narrower):
                point = narrower
        return point

    def _add_shape_axes(self) -> None:
        plan, name = self._plan, self._plan.architecture.name
        small = plan.architecture.small
        embedding_size = min(small.embedding_size, self._students.widest_embedding)
        sizes = small.to_dict() | {"widths": small.widths, "embedding_size": embedding_size}
        usual = {"n_layers": 1, "student_vocabulary_size": 500_000, "ngram_share": 0.15, **sizes}
        fixed = plan.given_sizes
        if plan.student_vocabulary_size:
            fixed["student_vocabulary_size"] = plan.student_vocabulary_size
        if plan.model and name != _DEEP:
            fixed["n_layers"] = 1
        if (
            name != DEFAULT_MODEL
            or plan.n_ngram_texts == 0
            or not table_shape(self._students.dataset)
        ):
            fixed["ngram_share"] = 0
        elif plan.ngram_bits:
            fixed["ngram_share"] = 1
        for key, values in _AXES.items():
            self._usual[key] = first = fixed.get(key, usual[key])
            if key == "embedding_size":
                values = tuple(size for size in values if size <= embedding_size)
            by_cost = sorted({first, *values}, key=sum if key == "widths" else None)
            self.axes[key] = (first,) if key in fixed else tuple(by_cost)

    def _shape(self, point: Point) -> Shape:
        plan, settings = self._plan, dict(point)
        if not plan.has_limits:
            return Shape(settings)
        if plan.model == _DEEP or settings["n_layers"] > 1:
            settings["model"] = _DEEP
            if not plan.model and not plan.widths:
                settings["widths"] = (3,)
        else:
            del settings["n_layers"]
        ngram_bytes = settings.pop("ngram_share") * (plan.max_size or 2**40)
        bits, n_columns = table_shape(self._students.dataset, plan.ngram_bits) or (0, 1)
        if not plan.ngram_bits:
            bits = min(bits, int(ngram_bytes / n_columns).bit_length() - 1)
        has_ngrams = bits >= 8 and ngram_bytes and "model" not in settings
        settings |= {"ngram_bits": bits} if has_ngrams else {"n_ngram_texts": 0}

        most = min(settings["student_vocabulary_size"], self._students.n_entries)
        sizes = [max(most, _VOCABULARIES[-1])]
        if plan.max_size and not plan.student_vocabulary_size:
            sizes += [size for size in _VOCABULARIES if size < most]
            room = plan.max_size - (n_columns << bits if has_ngrams else 0)
            entry_bytes = settings["embedding_size"] + _ENTRY_BYTES
            sizes = [size for size in sizes if size * entry_bytes < room] or sizes[-1:]
        for size in sizes:
            shape = self._measure(settings | {"student_vocabulary_size": size})
            if not plan.max_size or shape.n_bytes <= plan.max_size:
                break
        return shape

    def _measure(self, settings: dict[str, Any]) -> Shape:
        key, plan = repr(sorted(settings.items())), self._plan
        if key not in self._measured:
            model = self._students.untrained(plan.changed(settings))
            texts = self._students.dataset.valid.texts
            latency = microseconds(model, texts) if plan.max_latency else 0.0
            self._measured[key] = Shape(settings, self.n_bytes(model), latency)
        return self._measured[key]
