"""The columns of the output: those of a prediction, and those kept from the input."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textblend.data.names import KEPT_PREFIX
from textblend.data.reading import Reading
from textblend.errors import DataError
from textblend.limits import MAX_COLUMNS
from textblend.progress import Reporter
from textblend.runtime.container import Float32
from textblend.runtime.explanation import Phrase
from textblend.runtime.model import Label, Model
from textblend.tasks import TASKS, Task
from textblend.tasks.base import Doubles, ranked_cells
from textblend.tasks.score import as_numbers, reaching
from textblend.units import counted

Cells = dict[str, Any]  # one input row, by column name

ERROR_FIELD, UNREADABLE = "error", "unreadable row"  # in JSON, marks a row with no prediction

_BEST, _RANKED = ("label", "confidence"), ("labels", "confidences")
_SUGGESTIONS = ("suggestions", "suggestion_confidences")
_FIXED_COLUMNS = ("csv", "tsv", "lines", "fasttext")  # formats that cannot add a column later


class Best(NamedTuple):
    """Each text's most probable label and its confidence, in a form that is quick to write."""

    indices: NDArray[np.intp]  # among the labels, or -1 where the model abstains
    confidences: NDArray[np.float64]


@dataclass(frozen=True)
class PredictionFields:
    """The fields that `predict` and the server give for each text, and how to compute them."""

    model: Model
    top_k: int | None = None  # how many of the most probable labels to list
    cut: float | None = None  # the lowest score that is marked to keep
    top_share: float | None = None  # the share of scores to keep, until `with_top_cut` sets `cut`

    @property
    def _task(self) -> Task:
        return TASKS[self.model.task]

    @property
    def names(self) -> tuple[str, ...]:
        if not self._task.has_labels:
            return ("score",) if self.cut is None else ("score", "keep")
        if self._task.is_multi_label:
            return _RANKED + _SUGGESTIONS if self._suggests else _RANKED
        return _BEST + _RANKED if self._suggests else _BEST

    @property
    def _suggests(self) -> bool:
        """Whether the most probable labels follow the prediction, whatever the thresholds."""
        return bool(self.top_k and (self._task.is_exclusive or self.model.abstention))

    @cached_property
    def _labels(self) -> NDArray[np.object_]:
        return np.array(self.model.labels, object)

    @cached_property
    def _thresholds(self) -> Doubles:
        return np.array(self.model.thresholds, np.float64)

    def predict(self, texts: Sequence[str]) -> list[list[Any]]:
        """A column of values for each of `names`. They are rounded here, so all formats agree."""
        model, columns = self.model, []
        outputs = model.outputs(texts)
        if not self._task.has_labels:
            scores = outputs[:, 0]
            rounded = [float(f"{score:.7g}") for score in scores.tolist()]
            return [rounded] if self.cut is None else [rounded, reaching(scores, self.cut).tolist()]
        if self._task.is_exclusive:
            columns += [model.decide(outputs), _best(outputs).confidences.tolist()]
        else:
            columns += self._ranked_columns(outputs, self._thresholds)
        if self._suggests:
            columns += self._ranked_columns(outputs, 0)
        return columns

    def _ranked_columns(self, outputs: Float32, minimum: Doubles | int) -> list[list[Any]]:
        """A column of lists of labels, and one of their probabilities."""
        indices, values, rows = ranked_cells(outputs, minimum, self.top_k)
        cells = self._labels.take(indices).tolist(), values.astype(np.float64).round(6).tolist()
        return [list(map(column.__getitem__, rows)) for column in cells]

    def predict_many(self, texts: Sequence[str]) -> list[list[Any]] | Best:
        """Like `predict`, but where there is only a label and its confidence, gives `Best`."""
        if self.names != _BEST:
            return self.predict(texts)
        best = _best(outputs := self.model.outputs(texts))
        if self.model.abstention:
            best.indices[[label is None for label in self.model.decide(outputs)]] = -1
        return best

    def count_accepted(self, columns: list[list[Any]] | Best) -> int:
        """How many of the predicted rows were given a label, or marked to keep."""
        if isinstance(columns, Best):
            return int(np.count_nonzero(columns.indices >= 0))
        if self._task.is_exclusive:
            return len(columns[0]) - columns[0].count(None)
        return sum(map(bool, columns[0 if self._task.is_multi_label else -1]))

    def report_accepted(self, n_accepted: int, n_rows: int, reporter: Reporter) -> None:
        """Say what share of the rows was accepted, if a threshold could reject any."""
        if (self.cut is not None or self.model.abstention) and n_rows:
            reporter.info(
                f"{'Labelled' if self.cut is None else 'Marked to keep'} {n_accepted:,} of "
                f"{counted(n_rows, 'row')} ({n_accepted / n_rows:.1%})."
            )

    def with_top_cut(self, scores: Float32, reporter: Reporter) -> Self:
        """Set the cut so that it keeps the best `top_share` of `scores`, which are reordered."""
        assert self.top_share is not None
        n_kept = math.ceil(round(self.top_share * len(scores), 6))
        if not n_kept:
            return replace(self, cut=math.inf, top_share=None)
        scores.partition(-n_kept)
        [cut] = as_numbers(scores[[-n_kept]])
        reporter.info(f"The cut is at a score of {cut}.")
        return replace(self, cut=cut, top_share=None)


def _best(outputs: Float32) -> Best:
    indices = outputs.argmax(axis=1)  # several times quicker than max on short rows
    return Best(indices, outputs[np.arange(len(indices)), indices].astype(np.float64).round(6))


def output_field(model: Model) -> str:
    """The field of an explanation that holds the model's output."""
    return "probability" if TASKS[model.task].has_labels else "score"


def explained(model: Model, text: str, label: Label | None, top: int) -> dict[str, Any]:
    """An explanation as the JSON object that `explain --json` prints and the server sends."""
    explanation = model.explain(text, label)
    output = model.outputs([text])[0, model.labels.index(explanation.label)]
    return {
        "text": text,
        "label": explanation.label,
        output_field(model): float(output),
        "logit": explanation.logit,
        "base": explanation.base,
        "supporting": _phrase_objects(explanation.supporting(top)),
        "opposing": _phrase_objects(explanation.opposing(top)),
        "phrases": _phrase_objects(explanation.phrases),
    }


def _phrase_objects(phrases: Iterable[Phrase]) -> list[dict[str, Any]]:
    return list(map(vars, phrases))


class Batch(NamedTuple):
    """Consecutive rows of output."""

    predictions: list[list[Any]]  # a column for each field
    cells: list[Cells] | None  # each row's kept cells, by their names in the output
    unreadable: list[int]  # the indices of the rows whose fields are all None


Write = Callable[[Batch | Best], None]  # `Best` comes only where no columns are kept


class KeptColumns:
    """Names the input's columns in the output. JSON rows and later files can bring new ones.

    A column whose name clashes with a `reserved` one gets a prefix, so that the prediction's fields
    always keep their names. Names are compared ignoring case, as databases and our reader do.
    """

    def __init__(self, names: Iterable[str], *, reserved: Iterable[str], is_table: bool) -> None:
        self.names: dict[str, str] = {}  # from the name in the input to that in the output
        self.renamed: dict[str, str] = {}  # those of `names` that changed
        self._reserved = set(reserved)
        self._taken: set[str] = set()
        self._is_table = is_table
        self._add(names)

    def rename(self, cells: Cells) -> Cells:
        if not cells.keys() <= self.names.keys():
            self._add(cells)
        if self.renamed:
            return {self.names[name]: value for name, value in cells.items()}
        return cells

    def describe_renamed(self) -> list[str]:
        pairs = self.renamed.items()
        return [f"The input's column {name!r} is kept as {new!r}." for name, new in pairs]

    def _add(self, names: Iterable[str]) -> None:
        if len(self.names) > MAX_COLUMNS and not self._is_table:
            # The keys must be data, such as ids. JSON Lines has no header, so forget them.
            self.names = dict(self.renamed)
            self._taken = {_folded(name) for name in self.renamed.values()}
        new = [name for name in names if name not in self.names]
        if len(self.names) + len(new) > MAX_COLUMNS and self._is_table:
            raise DataError(
                f"The input has more than {MAX_COLUMNS:,} different columns, too many for a table. "
                "Write JSON Lines, or drop --keep-columns."
            )
        self._taken.update(map(_folded, new))
        for name in new:
            free = name
            if _folded(name) in self._reserved:
                free = KEPT_PREFIX + name.strip()
                while _folded(free) in self._taken:
                    free = KEPT_PREFIX + free
                self.renamed[name] = free
                self._taken.add(_folded(free))
                self._reserved.add(_folded(free))
            self.names[name] = free


def _folded(name: str) -> str:
    return name.strip().casefold()


@dataclass(frozen=True, kw_only=True)
class Layout:
    """All that a writer needs to know before the first row."""

    fields: tuple[str, ...]  # the names of the prediction's columns
    labels: Sequence[Label]
    kept: KeptColumns | None = None
    columns_can_grow: bool = False  # so a table's header is known only after the last row
    parquet_inputs: Sequence[str] = ()  # whose column types Parquet output keeps

    @property
    def kept_names(self) -> list[str]:
        return list(self.kept.names.values()) if self.kept else []


def plan_layout(
    fields: PredictionFields, format: str, kept: Reading | None, inputs: Sequence[str]
) -> Layout:
    """The layout for output in `format`. `kept` describes the input if its columns are kept."""
    names, labels = fields.names, fields.model.labels
    if kept is None:
        return Layout(fields=names, labels=labels)
    is_table = format != "jsonl"
    is_parquet = kept.format == "parquet" and all(Path(path).is_file() for path in inputs)
    reserved = [*names, *([] if is_table else [ERROR_FIELD])]
    return Layout(
        fields=names,
        labels=labels,
        kept=KeptColumns(kept.columns, reserved=reserved, is_table=is_table),
        columns_can_grow=len(inputs) > 1 or kept.format not in _FIXED_COLUMNS,
        parquet_inputs=inputs if is_parquet else (),
    )
