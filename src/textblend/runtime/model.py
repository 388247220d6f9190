"""`Model`: a trained classifier or scorer, with the methods that users call on it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict
from itertools import chain
from typing import Any, Self, overload

import numpy as np

from textblend.errors import ConfigError
from textblend.runtime import container
from textblend.runtime.abstention import (
    Abstention,
    abstention_for_precision,
    checked_share,
    explain_unmet_precision,
)
from textblend.runtime.batching import Decider, Predictor, check_count, check_texts, map_batches
from textblend.runtime.batching.columns import Column, is_column, is_in_memory, open_column
from textblend.runtime.container import Float32
from textblend.runtime.display import model_html
from textblend.runtime.explanation import Explanation
from textblend.runtime.model_file import ModelFile
from textblend.tasks import TASKS
from textblend.tasks.base import rank_labels

Label = str | int
Prediction = Any  # a Label, a list of them or a float, depending on the task in the file
Ranked = list[tuple[Label, float]]

_BATCH_TEXTS = 4096  # per call into a kernel; Ctrl-C is noticed between calls
_BATCH_OUTPUTS = 1 << 20  # texts times labels
_FLOAT32 = np.dtype(np.float32)


class Model(ABC):
    """A trained model, from `textblend.load` or `textblend.train`.

    It never changes, so threads can share it.
    """

    # Each kind of model is a subclass, which checks the file's tensors and sets these two.
    _predictor: Predictor
    _kernel: str

    def __init__(self, file: ModelFile, *, kernel: str | None = None) -> None:
        self._task = TASKS[file.task]
        self._gives_score = not self._task.has_labels
        self._labels = file.labels
        self._n_labels = len(self._labels)
        self._batch_rows = batch_rows(self._n_labels)
        self._requested_kernel = kernel
        self._use_file(file)

    @property
    def architecture(self) -> str:
        """The kind of network, such as "cnn", "transformer" or "ensemble"."""
        return self.file.architecture

    @property
    def task(self) -> str:
        """What it predicts for a text: one label ("single"), any number ("multi") or a "score"."""
        return self._task.name

    @property
    def labels(self) -> list[Label]:
        """The labels, in the order of `predict_proba`'s columns. A score has one, its name."""
        return list(self._labels)

    @property
    def thresholds(self) -> list[float] | None:
        """For a multi-label model, the probability that each label must reach. Else None."""
        return self._thresholds.tolist() or None

    @property
    def abstention(self) -> Abstention | None:
        """The rule by which it withholds a label when it is unsure, or None if it never does."""
        return self._abstention

    @property
    def out_of_scope(self) -> Label | None:
        """The label that marked out-of-scope rows in training. It is not among `labels`."""
        label: Label | None = self.file.metadata.get("out_of_scope")
        return label

    @property
    def n_bytes(self) -> int:
        """The size of the file that `save` writes."""
        return len(self.file.to_bytes())

    @overload
    def predict(self, texts: str) -> Prediction: ...
    @overload
    def predict(self, texts: Iterable[str], *, threads: int = 1) -> list[Prediction]: ...
    def predict(self, texts: str | Iterable[str], *, threads: int = 1) -> Prediction:
        """Predict a result for each text, in order. One str gives one result, not a list.

        A single-label model gives the most probable label, or None where it abstains. A multi-label
        model gives a list of the labels that reach their thresholds, most probable first, which may
        be empty. A score model gives a float. A null in a column of pandas, Polars or Arrow gives
        None.
        """
        if not isinstance(texts, str):
            return self._results(self._predict_batch, texts, threads)
        # One text takes microseconds, so these are shortcuts to what `decide` would give.
        if self._decider is not None:
            return self._decider.one(texts)
        if self._gives_score:
            return self._predictor.one(texts).item()
        return self.decide(self._predictor.one(texts)[None])[0]

    def predict_proba(self, texts: str | Iterable[str], *, threads: int = 1) -> Float32:
        """Probabilities, (n_texts, n_labels) float32. One str gives (n_labels,).

        A null in a column gives a row of NaN.
        """
        if self._gives_score:
            raise ConfigError("This model gives a score, not probabilities. Use predict.")
        if isinstance(texts, str):
            return self._predictor.one(texts)
        return self.outputs(texts, threads=threads)

    @overload
    def predict_top(self, texts: str, k: int) -> Ranked: ...  # type: ignore[overload-overlap]
    @overload
    def predict_top(self, texts: Iterable[str], k: int, *, threads: int = 1) -> list[Ranked]: ...
    def predict_top(self, texts: Any, k: int, *, threads: int = 1) -> Ranked | list[Ranked]:
        """Each text's `k` most probable labels with their probabilities, most probable first.

        A model that abstains lists them however unsure it is, as suggestions for a person to choose
        from. A multi-label model that does not abstain lists only the labels that reach their
        thresholds. A null in a column gives None.
        """
        if self._gives_score:
            raise ConfigError("This model gives a score, not labels. Use predict.")
        check_count("k", k)
        if isinstance(texts, str):
            return self.predict_top([texts], k)[0]
        any_label = self._abstention is not None

        def rank_batch(batch: Sequence[str], position: int) -> list[Ranked]:
            return self.rank(self._fill(batch, position), k, any_label=any_label)

        return self._results(rank_batch, texts, threads)

    def decide(self, outputs: Float32) -> list[Prediction]:
        """Turn `outputs`, (n_texts, n_labels) without NaN, into what `predict` gives."""
        return self._task.decide(outputs, self._labels, self._min_probability)

    def rank(
        self, probabilities: Float32, k: int | None = None, *, any_label: bool = False
    ) -> list[Ranked]:
        """Turn `probabilities`, (n_texts, n_labels), into each text's top `k` labels.

        Labels below the model's thresholds are left out, unless `any_label` is set.
        """
        minimum = 0 if any_label else self._min_probability
        return rank_labels(probabilities, self._labels, minimum, k)

    def abstaining(
        self, *, min_precision: float | None = None, threshold: float | None = None
    ) -> Self:
        """A copy of the model that gives a label only where it is confident enough.

        `threshold` is the probability that a label must reach. `min_precision` chooses that
        threshold from the validation results stored in the model. With neither, the copy never
        abstains.
        """
        rule = None
        if self._gives_score and (min_precision, threshold) != (None, None):
            raise ConfigError("This model gives a score, so it has no label to withhold.")
        if min_precision is not None and threshold is not None:
            raise ConfigError("Give either min_precision or threshold, not both.")
        if threshold is not None:
            rule = Abstention(checked_share("threshold", threshold))
        elif min_precision is not None:
            wanted = checked_share("min_precision", min_precision, inclusive=False)
            if self.file.metadata["training"].get("is_agreement"):
                raise ConfigError(
                    "This model was validated only against its teacher's labels, so it can promise "
                    "no precision. Train it with labelled --valid rows, or give a --threshold."
                )
            cuts = self._calibration()["cuts"]
            if not (rule := abstention_for_precision(cuts, wanted)).coverage:
                raise ConfigError(explain_unmet_precision(cuts, wanted))
        return self.with_file(self.file.changed(abstention=rule and asdict(rule)))

    def cut(self, share: float) -> float:
        """The score that the top `share` of the validation texts reached, for a score model."""
        if not self._gives_score:
            raise ConfigError("This model gives labels, not a score to cut at.")
        quantiles = self._calibration()["quantiles"]
        levels = np.linspace(0, 1, len(quantiles))
        return float(np.interp(1 - checked_share("share", share), levels, quantiles))

    def explain(self, text: str, label: Label | None = None) -> Explanation:
        """The phrases for and against `label`, which by default is the most probable one."""
        raise ConfigError(
            "Only cnn and kim-cnn models can explain a prediction, and this model's "
            f"architecture is {self.architecture}. Train a student with it as --teacher."
        )

    def outputs(self, texts: Iterable[str], *, threads: int = 1) -> Float32:
        """Probabilities, or scores for a score model: (n_texts, n_labels) float32.

        A null in a column gives a row of NaN.
        """
        column = open_column(texts) if is_column(texts) else None
        batches = self._output_batches(column or texts, threads)
        if threads == 1 and is_in_memory(texts) and 0 < len(texts) <= self._batch_rows:
            [out] = batches
            return out
        filled = bytearray()  # grows in place, where joining the batches would hold them twice
        for batch in batches:
            filled += batch.data
        if column:
            column.spread_outputs(filled, self._n_labels)
        return np.ndarray((len(filled) // (4 * self._n_labels), self._n_labels), _FLOAT32, filled)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file already at `path` is left as it was."""
        self.file.write(path)

    def info(self) -> dict[str, Any]:
        """What the model is, how it was trained and which kernel runs it, as a dict for JSON."""
        vocabulary_size, sizes = self._sizes()
        return {
            "format_version": self.file.version,
            "architecture": self.architecture,
            "task": self._task.name,
            "labels": self.labels,
            "thresholds": self.thresholds,
            "calibration": deepcopy(self.file.metadata.get("calibration")),
            "abstention": deepcopy(self.file.metadata.get("abstention")),
            "out_of_scope": self.out_of_scope,
            "vocabulary_size": vocabulary_size,
            "text_rules": deepcopy(self.file.metadata.get("text_rules")),
            "sizes": sizes,
            "kernel": self._kernel,
            "training": deepcopy(self.file.metadata["training"]),
        }

    def with_file(self, file: ModelFile) -> Self:
        """A copy that shares this model's weights, for a `file` that differs only in metadata."""
        model = self._copy()
        model._use_file(file)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (type(self), self.file.to_bytes(), self._requested_kernel)

    def __repr__(self) -> str:
        return (
            f"<textblend.Model {self.architecture}, "
            f"{self._task.describe(self._n_labels)}, kernel {self._kernel}>"
        )

    def _repr_html_(self) -> str:
        """How a notebook displays the model."""
        return model_html(self.info(), self.n_bytes)

    @abstractmethod
    def _sizes(self) -> tuple[int, dict[str, Any]]:
        """The size of the vocabulary, and the other sizes by name."""

    def _use_file(self, file: ModelFile) -> None:
        """Work out the thresholds that turn probabilities into labels."""
        self.file = file
        self._abstention = rule = file.abstention
        per_label = np.array(file.metadata.get("thresholds") or [], np.float64)
        # A plain threshold replaces the labels' own. One chosen for a precision only raises them.
        if rule and rule.min_precision is None:
            per_label[:] = 0
        overall = np.float64(rule.threshold if rule else 0)
        self._thresholds = np.maximum(per_label, overall)
        self._min_probability = self._thresholds if self._task.is_multi_label else overall
        self._decider: Decider | None = None  # a subclass may have one

    def _copy(self) -> Self:
        """A shallow copy. `copy.copy` would go through `__reduce__`, and load the model again."""
        model = object.__new__(type(self))
        for name, value in vars(self).items():
            setattr(model, name, value)
        return model

    def _calibration(self) -> dict[str, Any]:
        record: dict[str, Any] | None = self.file.metadata.get("calibration")
        if record is None:
            raise ConfigError(
                "This model has no record of validation rows to choose a threshold from. Give a "
                "plain threshold instead or, for an ensemble, build it with --valid."
            )
        return record

    def _results(
        self, work: Callable[[Sequence[str], int], list[Any]], texts: Iterable[str], threads: int
    ) -> list[Any]:
        """A result for each text, from `work`, which gives those of a batch."""
        check_count("threads", threads)
        if threads == 1 and type(texts) is list and 0 < len(texts) <= self._batch_rows:
            return work(texts, 0)
        column = open_column(texts) if is_column(texts) else None
        batches = map_batches(work, column or texts, self._batch_rows, threads)
        results = list(chain.from_iterable(batches))
        return column.spread(results) if column else results

    def _output_batches(self, texts: Iterable[str] | Column, threads: int) -> Iterator[Float32]:
        check_count("threads", threads)
        return map_batches(self._fill, texts, self._batch_rows, threads)

    def _predict_batch(self, texts: Sequence[str], position: int) -> list[Prediction]:
        if self._decider is None or self._gives_score:
            return self.decide(self._fill(texts, position))
        try:
            return self._decider.each(texts)
        except TypeError:
            check_texts(texts, position)
            raise

    def _fill(self, texts: Sequence[str], position: int) -> Float32:
        out = np.empty((len(texts), self._n_labels), _FLOAT32)
        try:
            self._predictor.fill(texts, out)
        except TypeError:
            check_texts(texts, position)
            raise
        return out


def batch_rows(n_labels: int) -> int:
    """How many texts to predict at once, so that their outputs take a few megabytes at most."""
    return min(_BATCH_TEXTS, _BATCH_OUTPUTS // n_labels)


def _from_bytes(kind: type[Model], data: bytes, kernel: str | None) -> Model:
    return kind(ModelFile(*container.unpack(data)), kernel=kernel)
