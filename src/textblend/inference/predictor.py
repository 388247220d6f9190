"""The part of a `Predictor` that networks and ensembles have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.container import Float32


class BatchPredictor(ABC):
    @abstractmethod
    def outputs(self, texts: list[str]) -> NDArray[Any]:
        """Probabilities or scores: (n_texts, n_labels)."""

    def best(self, text: str, /) -> int:
        return int(self.outputs([text]).argmax())

    def one(self, text: str, /) -> Float32:
        return np.array(self.outputs([text])[0], np.float32)

    def fill(self, texts: list[str], out: Float32, /) -> None:
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("a text must be a str")
        out[:] = self.outputs(texts)
