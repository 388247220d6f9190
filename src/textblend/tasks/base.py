"""`Task`: what every task provides, and the helpers that the tasks with labels share.

Predicting needs neither torch nor SciPy, so a method that only training calls imports them itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textblend.tasks.rank_metrics import Mask, Values

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Thresholds = Doubles | np.float64  # one for each label, or one for all

PROBABILITY_RANGE = (1e-37, 1 - 2**-24)  # just inside 0 and 1 in float32
EPSILON = 1e-7  # added to a probability, so that a confident mistake has a finite loss


class Headline(NamedTuple):
    """How a task's main metric is written inside a sentence or a narrow table."""

    title: str
    spec: str  # for `format`


class Gain(NamedTuple):
    """How far a model's metric is above that of a constant answer."""

    value: float  # NaN where a constant answer is right on every row, so that no gain is possible
    standard_error: float  # for a model that guesses


class Task(ABC):
    """One kind of prediction. Each kind has a single instance.

    A network gives logits, and its activation turns those into outputs: probabilities, or a score.
    Logits, outputs and targets are all (n_rows, n_labels), and weights are (n_rows,).
    """

    name: str  # in model files, in JSON and for --task

    has_labels = True  # its outputs are the probabilities of labels, and not a score
    is_exclusive = False  # a text has exactly one label, so the probabilities sum to 1
    is_multi_label = False  # each label is given or not by itself, at a threshold of its own

    metric: str  # the key of the main metric in results
    headline: Headline
    metric_range = (0.0, 1.0)

    meaning: str  # completes "each text has ..."
    constant_answer = "always giving the commonest label"  # completes "no better than ..."

    def __reduce__(self) -> str:
        """Pickle and copy as the module's constant, so that there is still a single instance."""
        return self.name.upper()

    @abstractmethod
    def describe(self, n_labels: int) -> str:
        """What a model gives, such as "one of 6 labels"."""

    # Between logits and outputs

    @abstractmethod
    def activate(self, logits: "Tensor") -> "Tensor":
        """The outputs for these logits."""

    @abstractmethod
    def activate_array(self, logits: NDArray[Any]) -> NDArray[Any]:
        """`activate` in NumPy. It keeps the dtype, and also takes a single row, (n_labels,)."""

    @abstractmethod
    def logits_of(self, outputs: Values) -> Doubles:
        """The inverse of `activate`: finite logits that give these outputs."""

    @abstractmethod
    def mean_logits(self, logits: "Tensor", weights: "Tensor") -> "Tensor":
        """The logits of several models' weighted mean output.

        logits: (n_models, n_rows, n_labels). weights: (n_models, 1, 1), summing to 1.
        """

    def neutral_logits(self, mean_targets: Floats) -> Floats:
        """(n_labels,): the logits for a text that says nothing."""
        return np.zeros_like(mean_targets)

    # Decisions

    @abstractmethod
    def decide(self, outputs: Floats, labels: Sequence[Any], minimum: Thresholds) -> list[Any]:
        """Each row's prediction. A label is given only if its probability reaches `minimum`."""

    # Targets

    def encode(self, shares: Mapping[Any, float], columns: Mapping[str, int]) -> dict[int, float]:
        """One row's label probabilities by column. A label that has no column is left out."""
        found = ((columns.get(str(label)), share) for label, share in shares.items())
        return {column: share for column, share in found if column is not None}

    @abstractmethod
    def positives(self, targets: Floats) -> Mask:
        """The targets as a yes or a no in each column."""

    # Losses

    @abstractmethod
    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Each row's loss, (n_rows,)."""

    @abstractmethod
    def loss_slope(self, outputs: Doubles, targets: Doubles) -> Doubles:
        """The derivative of the loss by each output, up to a constant factor. Any shape will do."""

    def loss_cells(self, targets: Floats) -> Mask:
        """Which outputs the loss depends on."""
        return np.ones(targets.shape, np.bool_)

    # The main metric

    @abstractmethod
    def score(self, outputs: Floats, targets: Floats, weights: Floats) -> float:
        """The main metric, higher being better. Logits serve as well as outputs."""

    @abstractmethod
    def gain(self, outputs: Floats, targets: Floats, weights: Floats, totals: Floats) -> Gain:
        """Compare `score` with a constant answer's. `totals` are the training targets' sums."""


def bounded(probabilities: Values) -> Doubles:
    """Probabilities moved just inside 0 and 1, so that their logarithms are finite."""
    return probabilities.astype(np.float64).clip(*PROBABILITY_RANGE)


def rank_labels(
    probabilities: Floats, labels: Sequence[Any], minimum: Thresholds | int, k: int | None = None
) -> list[list[tuple[Any, float]]]:
    """Each row's top `k` labels among those that reach `minimum`, most probable first."""
    columns, values, rows = ranked_cells(probabilities, minimum, k)
    pairs = list(zip(map(labels.__getitem__, columns.tolist()), values.tolist(), strict=True))
    return list(map(pairs.__getitem__, rows))


def ranked_cells(
    probabilities: Floats, minimum: Thresholds | int, k: int | None
) -> tuple[NDArray[np.intp], Floats, list[slice]]:
    """The columns and probabilities of `rank_labels`, end to end, and each row's part of them."""
    n_rows, n_labels = probabilities.shape
    is_given = probabilities >= minimum
    if k is not None and k < n_labels:
        passing = np.where(is_given, probabilities, -1)
        is_given &= passing >= np.partition(passing, -k, axis=1)[:, -k, None]
    rows, columns = np.divmod(np.flatnonzero(is_given), n_labels)  # far quicker than nonzero
    values = probabilities[rows, columns]
    order = np.lexsort((-values, rows))
    counts = np.bincount(rows, minlength=n_rows)
    starts = counts.cumsum() - counts
    ends = starts + (counts if k is None else np.minimum(counts, min(k, n_labels)))
    return columns[order], values[order], list(map(slice, starts.tolist(), ends.tolist()))
