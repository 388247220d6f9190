"""A user's own teacher: a function, or an object with scikit-learn's `fit` and `predict_proba`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from textblend.errors import TeacherError
from textblend.progress import Reporter
from textblend.settings import Settings
from textblend.supervised.dataset import Dataset
from textblend.tasks import Floats
from textblend.teachers.protocol import Labeller, Teacher
from textblend.training.clock import Clock, Stage

_ROUNDING = 1e-3  # by which a probability may lie outside 0 to 1


def open_teacher(source: Any, settings: Settings, clock: Clock, device: torch.device) -> Teacher:
    return CustomTeacher(source, clock.reporter)


class CustomTeacher:
    """An object that has `fit` and is not fitted yet learns the training rows first."""

    def __init__(self, source: Any, reporter: Reporter) -> None:
        if inspect.isclass(source) or not callable(_predict_function(source)):
            raise TeacherError(
                "teacher must be a name, a path, a model, a function, or an object with predict "
                f"or predict_proba, not {source!r:.60}."
            )
        self._source, self._reporter = source, reporter
        self._is_ready = _is_fitted(source)

    def vocabulary(self) -> list[str]:
        return []

    def prepare(self, dataset: Dataset, precision: str) -> Labeller:
        if not self._is_ready:
            return Labeller(logits=lambda texts: dataset.neutral_logits().expand(len(texts), -1))
        self._reader = _AnswerReader(self._source, dataset, self._reporter)
        return Labeller(logits=self._reader.logits, is_ready=True)

    def fit(self, dataset: Dataset, stage: Stage, max_tokens: int) -> Labeller:
        if not self._is_ready:
            source = self._source
            fitted = clone(source) if isinstance(source, BaseEstimator) else source
            fitted.fit(list(dataset.train.texts), _training_labels(dataset))
            self._reader = _AnswerReader(fitted, dataset, self._reporter)
        return Labeller(logits=self._reader.logits, max_tokens=max_tokens, is_ready=self._is_ready)


def _predict_function(source: Any) -> Any:
    """Calling comes before `predict`, which a transformers pipeline has only as an alias."""
    if hasattr(source, "predict_proba"):
        return source.predict_proba
    return source if callable(source) else getattr(source, "predict", None)


def _is_fitted(source: Any) -> bool:
    if isinstance(source, BaseEstimator):
        with suppress(NotFittedError):
            check_is_fitted(source)
            return True
    return not hasattr(source, "fit") or hasattr(source, "classes_")


def _training_labels(dataset: Dataset) -> Any:
    """The `y` of scikit-learn: a label for each text, a matrix of 0 and 1, or scores."""
    targets = dataset.train.dense_targets
    if not dataset.task.has_labels:
        return dataset.columns.export(targets)[:, 0]
    if dataset.task.is_multi_label:
        return dataset.task.positives(targets).astype(np.int64)
    return [dataset.labels[column] for column in targets.argmax(axis=1)]


class _AnswerReader:
    """Calls the user's code, and turns whichever form its answers take into logits."""

    def __init__(self, source: Any, dataset: Dataset, reporter: Reporter) -> None:
        self._predict: Callable[[list[str]], Any] = _predict_function(source)
        self._dataset, self._reporter = dataset, reporter
        self._columns = {str(label): column for column, label in enumerate(dataset.labels)}
        if self._columns.keys() == {"false", "true"}:  # as the reader spells booleans
            self._columns |= {"0": self._columns["false"], "1": self._columns["true"]}
        self._neutral = dataset.task.activate(dataset.neutral_logits()[None])[0].numpy()
        self._names = self._column_names(getattr(self._predict, "__self__", source))
        self._has_answered = self._has_warned = False
        self._unknown: str | None = None

    def logits(self, texts: Sequence[str]) -> Tensor:
        if not texts:
            return torch.zeros(0, self._dataset.n_classes)
        answers = self._answers(list(texts))
        if not self._dataset.task.has_labels:
            return torch.from_numpy(self._dataset.columns.standardise(_scores(answers))).float()
        probabilities = np.array([self._probabilities(answer) for answer in answers])
        self._report_unknown_labels(len(texts))
        return torch.from_numpy(self._dataset.task.logits_of(probabilities)).float()

    def _column_names(self, owner: Any) -> list[str]:
        """The labels of a row of probabilities: a classifier's own, or else the dataset's."""
        labels = list(map(str, self._dataset.labels))
        if isinstance(own := getattr(owner, "labels", None), list):  # a textblend model's method
            return list(map(str, own))
        classes = getattr(owner, "classes_", None)
        if classes is None:
            return labels
        names = list(map(_name, classes))
        # One that was fitted to a matrix of 0 and 1 knows its columns only by number.
        is_numbered = names == list(map(str, range(len(labels))))
        return labels if is_numbered and self._dataset.task.is_multi_label else names

    def _answers(self, texts: list[str]) -> list[Any]:
        answers = self._predict(texts)
        if hasattr(answers, "columns"):  # a data frame
            names = list(answers.columns)
            rows = np.asarray(answers).tolist()
            is_named = self._dataset.task.has_labels and isinstance(names[0], str)
            answers = [dict(zip(names, row, strict=True)) for row in rows] if is_named else rows
        elif getattr(answers, "ndim", 0) == 2 and answers.shape[1] > 1:
            answers = (1.0 * answers).tolist()
        elif hasattr(answers, "tolist"):
            answers = answers.tolist()
        is_sequence = hasattr(answers, "__iter__") and not isinstance(answers, str | Mapping)
        if not is_sequence or len(answers := list(answers)) != len(texts):
            raise TeacherError(
                f"The teacher takes a list of texts and must return one answer for each. "
                f"Given {len(texts):,}, it returned {answers!r:.80}."
            )
        return list(answers)

    def _probabilities(self, answer: Any) -> Floats:
        """(n_classes,). A text with no usable answer gets neutral probabilities."""
        if answer is None:
            return self._neutral
        row = np.zeros(self._dataset.n_classes, np.float32)
        for label, probability in self._as_pairs(answer):
            if not (
                isinstance(probability, Real) and abs(float(probability) - 0.5) <= 0.5 + _ROUNDING
            ):
                raise TeacherError(
                    f"The teacher gave {probability!r:.40} as a probability, which must be from 0 "
                    "to 1. If it gives logits, apply a softmax or a sigmoid to them."
                )
            if (column := self._columns.get(_name(label))) is not None:
                row[column], self._has_answered = max(float(probability), 0), True
            elif probability:
                self._unknown = _name(label)
        if self._dataset.task.is_multi_label:
            return row
        return row / row.sum() if row.any() else self._neutral

    def _as_pairs(self, answer: Any) -> list[tuple[Any, Any]]:
        """(label, probability) for each label that the answer mentions."""
        answer = answer.tolist() if hasattr(answer, "tolist") else answer
        if isinstance(answer, Mapping):
            if answer.keys() == {"label", "score"}:  # the top label of a transformers pipeline
                return [(answer["label"], 1.0)]
            return list(answer.items())
        if isinstance(answer, float) and not answer.is_integer():
            raise TeacherError(
                f"The teacher gave one number, {answer:.3g}, for a text. Return a label, or a "
                "probability for each label."
            )
        if not isinstance(answer, list | tuple | set | frozenset):
            return [(answer, 1.0)]
        items = [item.tolist() if hasattr(item, "tolist") else item for item in answer]
        if all(isinstance(item, Mapping) and item.keys() == {"label", "score"} for item in items):
            return [(item["label"], item["score"]) for item in items]
        has_integer_labels = isinstance(self._dataset.labels[0], int)
        is_indicator = not has_integer_labels and all(item in (0, 1) for item in items)
        if not is_indicator and not any(isinstance(item, float) for item in items):
            return [(label, 1.0) for label in items]
        if len(items) != len(self._names):
            raise TeacherError(
                f"The teacher gave {len(items):,} probabilities for a text, but there are "
                f"{len(self._names):,} labels. Name its columns, in order, with labels=[...]."
            )
        return list(zip(self._names, items, strict=True))

    def _report_unknown_labels(self, n_texts: int) -> None:
        """One text is too little to tell that the teacher never gives one of the data's labels."""
        if self._unknown is None or self._has_warned or n_texts == 1:
            return
        if not self._has_answered:
            labels = ", ".join(map(repr, self._dataset.labels[:10]))
            raise TeacherError(
                f"The teacher gives labels such as {self._unknown!r:.60}, but the data's are "
                f"{labels}. Wrap it in a function that renames them."
            )
        self._has_warned = True
        self._reporter.notice(
            f"Ignoring the teacher's labels that the data lacks, such as {self._unknown!r:.60}."
        )


def _name(label: Any) -> str:
    """Labels match as text, and True and 1.0 both match 1."""
    label = label.item() if isinstance(label, np.generic) else label
    is_whole = isinstance(label, bool) or (isinstance(label, float) and label.is_integer())
    return str(int(label) if is_whole else label)


def _scores(answers: list[Any]) -> Any:
    """(n_texts, 1)"""
    with suppress(TypeError, ValueError):
        scores = np.array(answers, np.float64).reshape(len(answers), 1)
        if np.isfinite(scores).all():
            return scores
    raise TeacherError(f"The teacher must give a finite number for each text, not {answers!r:.80}.")
