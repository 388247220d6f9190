"""Scoring a model on labelled rows, in one pass and bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from textblend.data.examples import Example, Target
from textblend.errors import DataError
from textblend.evaluation.labels import MultiLabelTally, SingleLabelTally
from textblend.evaluation.scores import ScoreTally
from textblend.runtime.model import Label, Model, batch_rows
from textblend.runtime.student import Float32

_BATCH_CHARACTERS = 1 << 22


class Classifier(Protocol):
    """A `Model`, or anything that answers as one does."""

    @property
    def task(self) -> str: ...
    @property
    def labels(self) -> Sequence[Label]: ...
    @property
    def thresholds(self) -> Sequence[float] | None: ...
    def predict(self, texts: list[str], /) -> list[Any]: ...
    def predict_proba(self, texts: list[str], /) -> Float32: ...


def evaluate(model: Classifier, rows: Iterable[Example]) -> dict[str, Any]:
    """The figures that docs/evaluation.md defines for the model's task, ready for JSON.

    Every row counts once, whatever its weight. A figure that is undefined is None.
    """
    tally: ScoreTally | MultiLabelTally | SingleLabelTally
    rule, usual = None, None
    if isinstance(model, Model) and model.abstention:
        rule, usual = model.abstention, model.abstaining().thresholds
    if model.task == "score":
        tally = ScoreTally()
    elif model.task == "multi":
        tally = MultiLabelTally(model.labels, model.thresholds or (), usual)
    else:
        tally = SingleLabelTally(model.labels, rule.threshold if rule else None)
    predict: Any = model.predict if model.task == "score" else model.predict_proba
    for texts, targets in _batches(rows, batch_rows(len(model.labels))):
        tally.add(predict(texts), targets)
    if not tally.n:
        raise DataError("There are no labelled rows to evaluate on.")
    return tally.figures()


def _batches(rows: Iterable[Example], size: int) -> Iterator[tuple[list[str], list[Target]]]:
    texts: list[str] = []
    targets: list[Target] = []
    n_characters = 0
    for text, target, _ in rows:
        texts.append(text)
        targets.append(target)
        n_characters += len(text)
        if len(texts) == size or n_characters >= _BATCH_CHARACTERS:
            yield texts, targets
            texts, targets, n_characters = [], [], 0
    if texts:
        yield texts, targets
