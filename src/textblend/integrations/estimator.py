"""Training and predicting as a scikit-learn classifier."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from textblend.errors import ConfigError, TextBlendWarning, TrainingError
from textblend.integrations.arrays import as_examples, as_label, as_texts, is_label
from textblend.integrations.fitting import config_from, fit, log
from textblend.runtime.model import Model
from textblend.settings import TrainConfig


class TextBlendClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Trains a teacher on raw texts and blends it into a small, fast model.

    Each parameter is the flag of `textblend train` with that name, and None leaves it at its
    default. `settings` holds any key of a config file; the other parameters override it.

    After `fit`, `classes_` has the labels in column order and `model_` is the `textblend.Model`.
    """

    classes_: NDArray[Any]
    model_: Model

    def __init__(
        self,
        *,
        model: str | None = None,
        teacher: str | os.PathLike[str] | None = None,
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
        config = self._config()
        examples, classes = as_examples(as_texts(X), y, sample_weight)
        extra = as_texts(unlabelled, "unlabelled")
        try:
            model = fit(examples, config, log.info, unlabelled=extra, named=self.settings or ())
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
        return self.model_.predict_proba(as_texts(X))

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

    def _config(self) -> TrainConfig:
        given = {key: value for key, value in self.get_params().items() if value is not None}
        settings = given.pop("settings", {})
        if not isinstance(settings, Mapping):
            raise ConfigError(f"settings must be a dict, not {settings!r:.60}.")
        merged = {**settings, **given}
        if isinstance(weights := merged.get("class_weight"), Mapping):
            merged["class_weight"] = {
                str(as_label(name) if is_label(name) else name): weights[name] for name in weights
            }
        return config_from(merged)
