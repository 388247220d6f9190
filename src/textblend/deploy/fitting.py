"""Training for a caller in Python: settings as its libraries pass them, and notices as it likes."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from textblend.config import TrainConfig
from textblend.data.examples import Examples
from textblend.extras import require_extra
from textblend.runtime.model import Model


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
) -> Model:
    """`tell` is given each notice, and a line as each stage starts."""
    require_extra("train", "Training")
    from textblend.blending import pipeline
    from textblend.training.clock import Reporter

    started = set()

    class Telling(Reporter):
        def notice(self, message: str) -> None:
            tell(message)

        def progress(self, stage: str, done: float, total: float) -> None:
            if stage not in started:
                started.add(stage)
                tell(f"{stage}...")

    return pipeline.train(examples, config, valid=valid, unlabelled=unlabelled, reporter=Telling())
