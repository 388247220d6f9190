"""Scoring a model on labelled rows, in one pass and bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeVar

from textblend.data.examples import Example, Target
from textblend.data.reader import Record
from textblend.errors import DataError
from textblend.evaluation.labels import MultiLabelTally, SingleLabelTally
from textblend.evaluation.scores import ScoreTally
from textblend.runtime.container import Float32
from textblend.runtime.model import Label, Model, batch_rows

_BATCH_CHARACTERS = 1 << 22

Row = TypeVar("Row")
Tally = ScoreTally | MultiLabelTally | SingleLabelTally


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


class Watcher(Protocol):
    def add(self, records: Sequence[Record], outputs: Float32) -> None: ...


def evaluate(model: Classifier, rows: Iterable[Example]) -> dict[str, Any]:
    """The figures that docs/evaluating.md defines for the model's task, ready for JSON.

    Every row counts once, whatever its weight. A figure that is undefined is None.
    """
    tally = new_tally(model)
    predict: Any = model.predict if model.task == "score" else model.predict_proba
    for batch in _batches(model, rows, itemgetter(0)):
        tally.add(predict([row[0] for row in batch]), [row[1] for row in batch])
    return _figures(tally)


def evaluate_watched(
    model: Model, records: Iterable[Record], watchers: Sequence[Watcher]
) -> dict[str, Any]:
    """`evaluate`, showing each batch to `watchers` too, so that a row is read and scored once."""
    tally = new_tally(model)
    for batch in _batches(model, records, lambda record: record.example[0]):
        outputs = model.outputs([record.example[0] for record in batch])
        add_outputs(tally, outputs, [record.example[1] for record in batch])
        for watcher in watchers:
            watcher.add(batch, outputs)
    return _figures(tally)


def new_tally(model: Classifier) -> Tally:
    rule, usual = None, None
    if isinstance(model, Model) and model.abstention:
        rule, usual = model.abstention, model.abstaining().thresholds
    if model.task == "score":
        return ScoreTally()
    if model.task == "multi":
        return MultiLabelTally(model.labels, model.thresholds or (), usual)
    return SingleLabelTally(model.labels, rule.threshold if rule else None)


def add_outputs(tally: Tally, outputs: Float32, targets: list[Target]) -> None:
    """outputs: (n_rows, n_labels), as `Model.outputs` gives them."""
    if isinstance(tally, ScoreTally):
        tally.add(outputs[:, 0].tolist(), targets)
    else:
        tally.add(outputs, targets)


def _figures(tally: Tally) -> dict[str, Any]:
    if not tally.n:
        raise DataError("There are no labelled rows to evaluate on.")
    return tally.figures()


def _batches(
    model: Classifier, rows: Iterable[Row], text_of: Callable[[Row], str]
) -> Iterator[list[Row]]:
    size = batch_rows(len(model.labels))
    batch, n_characters = [], 0
    for row in rows:
        batch.append(row)
        n_characters += len(text_of(row))
        if len(batch) == size or n_characters >= _BATCH_CHARACTERS:
            yield batch
            batch, n_characters = [], 0
    if batch:
        yield batch


class Headline(NamedTuple):
    title: str
    spec: str  # for `format`


HEADLINES = {
    "accuracy": Headline("accuracy", ".1%"),
    "roc_auc": Headline("ROC-AUC", ".3f"),
    "spearman": Headline("Spearman", ".3f"),
}
