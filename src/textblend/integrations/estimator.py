"""Training and predicting as a scikit-learn classifier."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from textblend import api
from textblend.data.examples import Examples, Target
from textblend.errors import ConfigError, DataError, TextBlendWarning, TrainingError
from textblend.runtime.batching import check_texts
from textblend.runtime.batching.columns import is_column
from textblend.runtime.model import Label, Model
from textblend.settings import KEYS, check_keys
from textblend.tasks import MULTI, SINGLE


class TextBlendClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Trains a teacher on raw texts and blends it into a small, fast model.

    Each parameter is the argument of `textblend.train` with that name, and None leaves it at its
    default. `settings` holds any key of a config file; the other parameters override it.

    After `fit`, `classes_` has the labels in column order and `model_` is the `textblend.Model`.
    """

    classes_: NDArray[Any]
    model_: Model

    def __init__(
        self,
        *,
        model: str | None = None,
        teacher: Any = None,
        time_budget: str | float | None = None,
        max_size: str | int | None = None,
        max_latency: str | float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.teacher = teacher
        self.time_budget = time_budget
        self.max_size = max_size
        self.max_latency = max_latency
        self.class_weight = class_weight
        self.seed = seed
        self.settings = settings

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Iterable[str] = ()
    ) -> Self:
        """`y` has a label for each text, or a row of 0 and 1 with a column for each label.

        `unlabelled` are more texts, for the teacher to label.
        """
        settings = self._settings()
        examples, classes = as_examples(as_texts(X), y, sample_weight)
        extra = as_texts(unlabelled, "unlabelled")
        try:
            model = api.train(examples, unlabelled=extra, progress=False, **settings)
        except TrainingError as error:
            # scikit-learn fits to shuffled labels and poor settings on purpose, to score them.
            if error.is_usable or error.model.info()["training"]["failure"]["is_starved"]:
                raise
            warnings.warn(str(error), TextBlendWarning, stacklevel=2)
            model = error.model
        self.model_ = model
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """A class for each text or, if `y` was a matrix, a row of 0 and 1. It never abstains."""
        probabilities = self.predict_proba(X)
        if thresholds := self.model_.abstaining().thresholds:
            return (probabilities >= np.array(thresholds)).astype(np.int64)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Calibrated probabilities, (n_texts, n_classes), in the order of `classes_`."""
        check_is_fitted(self)
        if not is_column(X):
            return self.model_.predict_proba(as_texts(X))
        probabilities = self.model_.predict_proba(X)
        if (is_null := np.isnan(probabilities[:, 0])).any():  # it could be given no class
            check_texts([None], int(is_null.argmax()))
        return probabilities

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `textblend.load` opens without scikit-learn."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        tags.non_deterministic = True  # where the clock cuts a stage short
        return tags

    def _settings(self) -> dict[str, Any]:
        given = {key: value for key, value in self.get_params().items() if value is not None}
        settings = given.pop("settings", {})
        if not isinstance(settings, Mapping):
            raise ConfigError(f"settings must be a dict, not {settings!r:.60}.")
        check_keys(settings, KEYS)
        merged = {key: value for key, value in {**settings, **given}.items() if value is not None}
        if isinstance(weights := merged.get("class_weight"), Mapping):
            merged["class_weight"] = {
                str(as_label(name) if is_label(name) else name): weights[name] for name in weights
            }
        return merged


_AS_MATRIX = (
    "For several labels a text, give a matrix of 0 and 1 with a column for each label, "
    "as MultiLabelBinarizer makes."
)


def as_texts(given: Any, name: str = "X") -> list[str]:
    if issparse(given):
        raise DataError(f"{name} is a sparse matrix. Give the texts themselves, not vectors.")
    cells = _cells(given, name, "texts")
    if cells.shape[1:] not in ((), (1,)):
        raise DataError(
            f"{name} has the shape {cells.shape}. Pick one column of texts, or join several."
        )
    texts: list[str] = cells.ravel().tolist()
    check_texts(texts, 0)
    return texts


def as_examples(texts: list[str], y: Any, sample_weight: Any) -> tuple[Examples, NDArray[Any]]:
    """The rows, and the classes as the caller gave them, in the order of the model's labels."""
    if y is None:
        raise DataError("This classifier requires y to be passed, but the target y is None.")
    cells = _cells(y.toarray() if issparse(y) else y, "y", "labels")
    if len(cells) != len(texts):
        raise DataError(f"There are {len(texts):,} texts but {len(cells):,} labels.")
    is_single = cells.shape[1:] in ((), (1,))
    targets, classes = _single(cells) if is_single else _multi(cells, getattr(y, "columns", None))
    weights = None if sample_weight is None else _weights(sample_weight, len(texts))
    if is_single and len(set(compress(targets, weights) if weights else targets)) == 1:
        raise DataError("The rows to learn from have one class. A classifier needs at least two.")
    examples = Examples(
        texts=texts,
        targets=targets,
        task=SINGLE.name if is_single else MULTI.name,
        weights=weights,
        label_names=tuple(map(as_label, classes)),
    )
    return examples, np.array(classes)


def as_label(value: Any) -> Label:
    """A model file has strings and integers, so True and 1.0 are stored as 1."""
    return str(value) if isinstance(value, str) else int(value)


def is_label(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return value.is_integer()
    return isinstance(value, str | int | np.integer | np.bool_)


def _cells(given: Any, name: str, what: str) -> NDArray[np.object_]:
    """As objects, or NumPy would pad every text to the longest and turn 1 beside "a" into "1"."""
    if isinstance(given, Iterator):
        given = list(given)
    cells = np.asarray(given if isinstance(given, Sequence) else np.asarray(given), dtype=object)
    if not cells.ndim or isinstance(given, Mapping):
        raise DataError(f"{name} must be a list or column of {what}, not {type(given).__name__}.")
    return cells


def _single(cells: NDArray[np.object_]) -> tuple[list[Target], list[Any]]:
    values = column_or_1d(cells, warn=True).tolist()
    return list(map(as_label, _checked(values))), sorted(set(values))


def _checked(values: list[Any]) -> list[Any]:
    for position, value in enumerate(values):
        if not is_label(value):
            raise DataError(_why_no_label(value, position))
        if isinstance(value, str) != isinstance(values[0], str):
            raise DataError(f"y mixes strings and numbers: {values[0]!r:.40} and {value!r:.40}.")
    return values


def _why_no_label(value: object, position: int) -> str:
    found = f"The label at position {position} is {value!r:.40}."
    if isinstance(value, list | tuple | set | np.ndarray):
        return f"{found} {_AS_MATRIX}"
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return (
            f"Unknown label type: continuous. {found} "
            'To predict a number, use textblend.train with task="score".'
        )
    return f"{found} Every text needs a string or an integer."


def _multi(cells: NDArray[np.object_], columns: Any) -> tuple[list[Target], list[Any]]:
    try:
        is_set = cells == 1
        is_matrix = cells.ndim == 2 and (is_set | (cells == 0)).all()
    except TypeError:  # the missing value of pandas is neither equal nor unequal
        is_matrix = False
    if not is_matrix:
        raise DataError(f"y has the shape {cells.shape}, and is not all 0 and 1. {_AS_MATRIX}")
    classes = list(range(cells.shape[1]) if columns is None else columns)
    kinds = {isinstance(name, str) for name in classes}
    if not all(map(is_label, classes)) or len(kinds) > 1 or len(set(classes)) < len(classes):
        raise DataError("The columns of y need distinct names, all strings or all integers.")
    labels = list(map(as_label, classes))
    return [tuple(labels[column] for column in np.flatnonzero(row)) for row in is_set], classes


def _weights(given: Any, n_texts: int) -> list[float]:
    problem = f"sample_weight needs a finite number, 0 or more, for each of the {n_texts:,} texts."
    try:
        weights = np.asarray(given).astype(np.float64)
    except (TypeError, ValueError):
        raise DataError(problem) from None
    if weights.shape != (n_texts,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(problem)
    if n_texts and not weights.any():
        raise DataError("Every sample_weight is zero.")
    return list(weights.tolist())
