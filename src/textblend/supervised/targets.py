"""Labels, probabilities and scores as one matrix, with a column for each output of a network."""

from array import array
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from textblend.data.examples import Examples, shares
from textblend.runtime.model import Label, Model
from textblend.tasks import Floats


@dataclass(frozen=True)
class Outputs:
    """What a network's outputs stand for. A score is `mean + scale * output`."""

    labels: list[Label]
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, examples: Examples, start: Model | None = None) -> Self:
        """The labels of `start`, a model to train further, keep their columns."""
        known = start.labels if start else []
        if examples.task == "score":
            scores = np.array(examples.targets, np.float64)
            name = (*known, *examples.labels())[0]
            # A few corrections can be all alike, and then say nothing of the scale.
            seen = np.append(scores, start.predict(examples.texts[:1000])) if start else scores
            return cls([name], float(scores.mean()), float(seen.std()) if np.ptp(seen) else 1.0)
        by_name: dict[str, Label] = {}
        for label in (*known, *examples.labels()):
            by_name.setdefault(str(label), label)
        is_mixed = len(set(map(type, by_name.values()))) > 1
        return cls(list(by_name if is_mixed else by_name.values()))

    def encode(self, examples: Examples) -> sparse.csr_matrix:
        """(n_rows, n_labels) float32. A label that has no column is left out.

        Where there is one right answer and it has no column, the row is all zeros.
        """
        if examples.task == "score":
            scores = (np.array(examples.targets, np.float64) - self.mean) / self.scale
            return sparse.csr_matrix(scores[:, None], dtype=np.float32)
        numbers = {str(label): number for number, label in enumerate(self.labels)}
        values, columns, ends = array("f"), array("i"), array("q", [0])
        for target in examples.targets:
            found = shares(target)
            if examples.task == "single" and str(max(found, key=found.__getitem__)) not in numbers:
                found = {}
            for label, share in found.items():
                if (column := numbers.get(str(label))) is not None:
                    columns.append(column)
                    values.append(share)
            ends.append(len(columns))
        shape = len(examples), len(numbers)
        return sparse.csr_matrix((values, columns, ends), shape=shape, dtype=np.float32)

    def export(self, outputs: Floats) -> Floats:
        """A network's outputs, in the user's own units."""
        return outputs * self.scale + self.mean

    def export_head(self, weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """A network's last layer, in the user's own units."""
        return weight * self.scale, bias * self.scale + self.mean

    def import_head(self, weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        return weight / self.scale, (bias - self.mean) / self.scale
