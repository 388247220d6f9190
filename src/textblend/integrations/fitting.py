"""Training for a caller in Python: settings as its libraries pass them, and notices as it likes."""

import logging
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from textblend.data.examples import Examples
from textblend.errors import TextBlendWarning
from textblend.extras import require_extra
from textblend.runtime.model import Model
from textblend.settings import TrainConfig

log = logging.getLogger("textblend")


def config_from(settings: Mapping[str, Any]) -> TrainConfig:
    return TrainConfig.from_dict(_plain(settings))


def _plain(value: Any) -> Any:
    """Parameter grids hold NumPy's numbers, and files are often named by a `Path`."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def fit(
    examples: Examples,
    config: TrainConfig,
    tell: Callable[[str], object],
    *,
    valid: Examples | None = None,
    unlabelled: Sequence[str] = (),
    named: Collection[str] = (),
) -> Model:
    """`tell` is given a line as each stage starts. Notices are logged, and are warnings.

    `named` are the settings that the caller has given.
    """
    require_extra("train", "Training")
    from textblend.distil import recipe as pipeline
    from textblend.distil.acceptance import require_success
    from textblend.distil.unused import unused_settings
    from textblend.progress import Reporter

    started, notices = set(), list(unused_settings(named, config))
    with_text = examples.take(row for row, text in enumerate(examples.texts) if text.strip())
    if n_empty := len(examples) - len(with_text):
        notices.append(f"Left out {n_empty:,} of the {len(examples):,} rows, which have no text.")

    class Telling(Reporter):
        def notice(self, message: str) -> None:
            notices.append(message)

        def progress(self, stage: str, done: float, total: float) -> None:
            if stage not in started:
                started.add(stage)
                tell(f"{stage}...")

    try:
        model = pipeline.train(
            with_text, config, valid=valid, unlabelled=unlabelled, reporter=Telling()
        )
    finally:  # from here, a warning can name the line that called the public function
        for message in notices:
            log.info(message)
            warnings.warn(message, TextBlendWarning, stacklevel=3)
    return require_success(model)
