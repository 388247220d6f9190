"""fastText's supervised interface, on textblend's models: `from textblend import fasttext`."""

import math
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import tee
from numbers import Integral, Real
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from textblend import api
from textblend.config_files import plain
from textblend.errors import ConfigError, ModelFileError
from textblend.integrations.fasttext_files import PREFIX, read_examples, read_lines, without_labels
from textblend.runtime import container
from textblend.runtime.batching import check_texts, in_batches
from textblend.runtime.container import Float32
from textblend.runtime.model import Model, batch_rows
from textblend.settings import KEYS, Settings, check_keys
from textblend.tasks import MULTI, SINGLE, TASKS
from textblend.text.escaping import printable

__all__ = ["FastTextModel", "load_model", "train_supervised"]

_MAGIC = (793712314).to_bytes(4, "little")  # how fastText's .bin and .ftz files start
_LOSSES = {"softmax": SINGLE, "hs": SINGLE, "ns": SINGLE, "ova": MULTI}
_OLD_NAMES = {
    "min_count": "minCount",
    "word_ngrams": "wordNgrams",
    "lr_update_rate": "lrUpdateRate",
    "label_prefix": "label",
    "pretrained_vectors": "pretrainedVectors",
}
_SETTINGS = {
    "pretrainedVectors": "vectors",
    "autotuneDuration": "time_budget",
    "autotuneModelSize": "max_size",
}
_IGNORED = (
    *("lr", "dim", "ws", "epoch", "minCount", "minn", "maxn", "neg", "wordNgrams", "bucket"),
    *("thread", "lrUpdateRate", "t", "autotuneMetric", "autotunePredictions"),
)


class FastTextModel:
    """A model with fastText's methods, from `load_model` or `train_supervised`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        names = list(map(str, model.labels))
        has_prefix = all(name.startswith(PREFIX) for name in names)
        self._labels = names if has_prefix else [PREFIX + name for name in names]

    @property
    def labels(self) -> list[str]:
        return list(self._labels)

    def get_labels(self) -> list[str]:
        return self.labels

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, text: str, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> tuple[tuple[str, ...], NDArray[np.float64]]: ...
    @overload
    def predict(
        self,
        text: Iterable[str],
        k: int = 1,
        threshold: float = 0.0,
        on_unicode_error: str = "strict",
    ) -> tuple[list[list[str]], list[Float32]]: ...
    def predict(
        self, text: Any, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> Any:
        """The `k` most probable labels that reach `threshold`, and their probabilities.

        With `k=-1`, all that do. The thresholds in the model's file play no part.
        """
        k = self._checked(k, threshold)
        if isinstance(text, str):
            row = self._model.predict_proba(without_labels(text)).astype(np.float64)
            best = [i for i in (-row).argsort(kind="stable")[:k].tolist() if row[i] >= threshold]
            return tuple(map(self._labels.__getitem__, best)), row.take(best)
        labels, probabilities = [], []
        for names, values in self._ranked(text, k, threshold):
            labels.append(names)
            probabilities.append(values)
        return labels, probabilities

    def test(
        self, path: str | os.PathLike[str], k: int = 1, threshold: float = 0.0
    ) -> tuple[int, float, float]:
        """The number of lines scored, and the precision and recall of `predict` on them.

        As in fastText, a label that the model lacks is dropped, and so is a line left with none.
        """
        k, known = self._checked(k, threshold), set(self._labels)
        marked = (
            (text, known.intersection(PREFIX + label for label in labels))
            for text, labels in read_lines(path)[1]
        )
        lines, again = tee(line for line in marked if line[1])
        ranked = self._ranked((text for text, _ in again), k, threshold)
        n_lines = n_right = n_given = n_true = 0
        for (_, truth), (given, _) in zip(lines, ranked, strict=True):
            n_lines += 1
            n_right += len(truth.intersection(given))
            n_given += len(given)
            n_true += len(truth)
        return n_lines, n_right / (n_given or math.nan), n_right / (n_true or math.nan)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write a textblend model file, whatever its name. fastText cannot open it.

        A script that was written for fastText may name the only copy of a fastText model here,
        so no file is replaced unless it is empty or is a textblend model too.
        """
        _check_replaceable(Path(path))
        self._model.save(path)

    def _checked(self, k: int, threshold: float) -> int:
        if not isinstance(k, (int, Integral)) or (k < 1 and k != -1):
            raise ConfigError(f"k must be 1 or more, or -1 for every label, not {k!r:.40}.")
        if not isinstance(threshold, (float, Real)) or math.isnan(threshold):
            raise ConfigError(f"threshold must be a number, not {threshold!r:.40}.")
        return len(self._labels) if k == -1 else k

    def _ranked(
        self, texts: Iterable[str], k: int, threshold: float
    ) -> Iterator[tuple[list[str], Float32]]:
        labels, position = np.array(self._labels, object), 0
        for batch in in_batches(texts, batch_rows(len(labels)), 1):
            check_texts(batch, position)
            position += len(batch)
            rows = self._model.predict_proba(list(map(without_labels, batch)))
            if k == 1:
                order = rows.argmax(axis=1, keepdims=True)
            else:
                order = (-rows).argsort(axis=1, kind="stable")[:, :k]
            best = np.take_along_axis(rows, order, axis=1)
            counts = (best.astype(np.float64) >= threshold).sum(axis=1).tolist()
            for names, values, n in zip(labels[order].tolist(), best, counts, strict=True):
                yield names[:n], values[:n]


def load_model(path: str | os.PathLike[str]) -> FastTextModel:
    """Open a textblend model file, as `textblend.load` does. fastText's own files are refused."""
    try:
        model = api.load(path)
    except ModelFileError:
        if not _is_from_fasttext(Path(path)):
            raise
        raise ModelFileError(
            f"Cannot load {path}: it is a model of fastText's own, which textblend cannot run. "
            "Train again on its data, with textblend.fasttext.train_supervised."
        ) from None
    if not TASKS[model.task].has_labels:
        raise ModelFileError(f"{path} gives a score, not labels. Open it with textblend.load.")
    return FastTextModel(model)


def _check_replaceable(path: Path) -> None:
    try:
        if path.is_file() and path.stat().st_size:
            container.read_metadata(path)
    except (ModelFileError, OSError) as error:
        if _is_from_fasttext(path):
            reason = "it is a model of fastText's own, and fastText cannot open textblend's"
        else:
            reason = getattr(error, "strerror", None) or str(error)
        raise ModelFileError(
            f"Will not replace {path}: {reason}. Save under another name, or delete it first."
        ) from None


def _is_from_fasttext(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_MAGIC)) == _MAGIC
    return False


def train_supervised(input: str | os.PathLike[str], **arguments: Any) -> FastTextModel:
    """Train on a file of `__label__` lines.

    `arguments` are fastText's, and any of textblend's settings, such as `teacher` and
    `time_budget`. Those that only tune fastText's own network are ignored, with a warning.
    """
    given = {_OLD_NAMES.get(name, name): value for name, value in arguments.items()}
    ignored = [name for name in given if name in _IGNORED]
    if (prefix := given.pop("label", PREFIX)) != PREFIX:
        raise ConfigError(f"Labels must start with {PREFIX}. Replace {prefix!r:.40} in the file.")
    if not isinstance(loss := given.pop("loss", "softmax"), str) or loss not in _LOSSES:
        raise ConfigError(f"loss must be one of {', '.join(_LOSSES)}, not {loss!r:.40}.")
    if not isinstance(min_count := given.pop("minCountLabel", 0), Integral):
        raise ConfigError(f"minCountLabel must be a whole number, not {min_count!r:.40}.")
    verbose, valid_path = given.pop("verbose", 2), given.pop("autotuneValidationFile", "")
    renamed = {ours: value for name, ours in _SETTINGS.items() if (value := given.pop(name, None))}
    settings = renamed | {key: value for key, value in given.items() if key not in ignored}
    check_keys(settings, KEYS)
    settings = {key: value for key, value in settings.items() if value is not None}
    if ignored:
        budget = Settings.of(time_budget=plain(settings.get("time_budget", Settings().time_budget)))
        warnings.warn(
            f"textblend ignores fastText's {', '.join(ignored)}. It sizes its own training to "
            f"time_budget, which is {budget.time_budget:.0f} s.",
            stacklevel=2,
        )

    def tell(message: str) -> None:
        if verbose:
            print(printable(message), file=sys.stderr)

    examples, valid = read_examples(input, _LOSSES[loss].name, tell, min_count=int(min_count)), None
    if valid_path:
        valid = read_examples(valid_path, examples.task, tell, known=set(examples.label_names))
    return FastTextModel(api.train(examples, valid, progress=bool(verbose), **settings))
