"""Score a model's stored outputs, with a 95% confidence interval. Row weights are ignored."""

from collections.abc import Callable, Sequence

import numpy as np

from textblend.data.examples import Examples
from textblend.evaluation.intervals import bootstrap, percentiles, proportion
from textblend.evaluation.tallies import SingleLabelTally
from textblend.networks.batches import Rows
from textblend.runtime.model import Label
from textblend.supervised.dataset import OutputColumns
from textblend.tasks import TASKS, Floats

_RESAMPLES = (100, 1000)
_RESAMPLED_OUTPUTS = 50_000_000  # over all resamples, which takes about five seconds


def unseen_labels(labels: Sequence[Label], examples: Examples) -> list[Label]:
    """The labels in `examples` that are not among a model's `labels`."""
    known = set(map(str, labels))
    named = examples.labels() if TASKS[examples.task].has_labels else []
    return [label for label in named if str(label) not in known]


def score(outputs: Floats, labels: Sequence[Label], examples: Examples) -> float:
    """The task's main metric. A label that is missing from `labels` counts as never predicted."""
    if not TASKS[examples.task].is_exclusive:
        return _scorer(outputs, labels, examples)(np.arange(len(examples)))
    tally = SingleLabelTally(labels)
    tally.add(outputs, examples.targets)
    return float(tally.figures()["accuracy"])


def interval(outputs: Floats, labels: Sequence[Label], examples: Examples) -> tuple[float, float]:
    """Wilson's interval for accuracy, and a seeded percentile bootstrap for the other metrics."""
    n_rows, task = len(examples), TASKS[examples.task]
    if task.is_exclusive:
        n_right = round(score(outputs, labels, examples) * n_rows)
        _, low, high = proportion(n_right, n_rows)
    elif n_rows < 2:
        low, high = task.metric_range
    else:
        n_resamples = int(np.clip(_RESAMPLED_OUTPUTS // outputs.size, *_RESAMPLES))
        scores = bootstrap(_scorer(outputs, labels, examples), n_rows, n_resamples)
        _, low, high = percentiles(scores)
    return float(low), float(high)


def _scorer(
    outputs: Floats, labels: Sequence[Label], examples: Examples
) -> Callable[[Rows], float]:
    """A function from row numbers to the metric on those rows."""
    unseen = unseen_labels(labels, examples)
    targets = OutputColumns([*labels, *unseen]).encode(examples).toarray()
    padded, task = np.pad(outputs, ((0, 0), (0, len(unseen)))), TASKS[examples.task]
    return lambda rows: task.score(padded[rows], targets[rows], np.ones(len(rows), np.float32))
