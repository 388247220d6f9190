"""A model's predictions as the columns that `predict` writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textblend.data.names import KEPT_PREFIX
from textblend.data.reading import Reading
from textblend.errors import DataError
from textblend.limits import MAX_COLUMNS
from textblend.runtime.explanation import Phrase
from textblend.runtime.model import Label, Model, Ranked

_ONE, _SEVERAL = ("label", "confidence"), ("labels", "confidences")
_SUGGESTIONS = ("suggestions", "suggestion_confidences")


@dataclass(frozen=True)
class Answers:
    model: Model
    top_k: int | None = None
    cut: float | None = None  # the least score that is kept

    @property
    def fields(self) -> tuple[str, ...]:
        if self.model.task == "score":
            return ("score",) if self.cut is None else ("score", "keep")
        if self.model.task == "multi":
            return _SEVERAL + _SUGGESTIONS if self._suggests else _SEVERAL
        return _ONE + _SEVERAL if self._suggests else _ONE

    @property
    def _suggests(self) -> bool:
        """Whether the most probable labels are listed after the answer, whatever the threshold."""
        return bool(self.top_k and (self.model.task == "single" or self.model.abstention))

    def columns(self, texts: list[str]) -> list[list[Any]]:
        """One for each field. Rounding here makes every format agree."""
        model, columns = self.model, []
        outputs = model.outputs(texts)
        if model.task == "score":
            scores = outputs[:, 0].tolist()
            shown = [float(f"{score:.7g}") for score in scores]
            return [shown] if self.cut is None else [shown, [s >= self.cut for s in scores]]
        if model.task == "single":
            best = outputs.argmax(axis=1)[:, None]  # several times quicker than max on short rows
            confidences = np.take_along_axis(outputs, best, 1)[:, 0].astype(np.float64).round(6)
            columns += [model.decide(outputs), confidences.tolist()]
        else:
            columns += _lists(model.rank(outputs, self.top_k))
        if self._suggests:
            columns += _lists(model.rank(outputs, self.top_k, any_label=True))
        return columns

    def count_passed(self, columns: list[list[Any]]) -> int:
        """The rows that have a label, or that are kept."""
        if self.model.task == "single":
            return len(columns[0]) - columns[0].count(None)
        return sum(map(bool, columns[0 if self.model.task == "multi" else -1]))


def _lists(ranked: list[Ranked]) -> list[list[Any]]:
    """A column of lists of labels, and one of their probabilities."""
    return [
        [[label for label, _ in row] for row in ranked],
        [[round(value, 6) for _, value in row] for row in ranked],
    ]


def explained(model: Model, text: str, label: Label | None, top: int) -> dict[str, Any]:
    explanation = model.explain(text, label)
    output = model.outputs([text])[0, model.labels.index(explanation.label)]
    return {
        "text": text,
        "label": explanation.label,
        "score" if model.task == "score" else "probability": float(output),
        "logit": explanation.logit,
        "base": explanation.base,
        "supporting": _listed(explanation.supporting(top)),
        "opposing": _listed(explanation.opposing(top)),
        "phrases": _listed(explanation.phrases),
    }


def _listed(phrases: Iterable[Phrase]) -> list[dict[str, Any]]:
    return list(map(vars, phrases))


Cells = dict[str, Any]

ERROR_FIELD = "error"  # in JSON Lines, on a row that cannot be read
_FIXED_COLUMNS = ("csv", "tsv", "lines", "fasttext")  # formats that cannot add a column later


class Batch(NamedTuple):
    results: list[list[Any]]  # a column for each field
    cells: list[Cells] | None  # the kept cells of each row, by their names in the output
    unreadable: list[int]  # the rows whose results are None


class KeptColumns:
    """Names the input's columns in the output. JSON rows and later files can bring new ones.

    The prediction's fields always keep their names, and a column that clashes with one gives way.
    Case is ignored in that, as it is by databases and by our own reader.
    """

    def __init__(self, names: Iterable[str], *, reserved: Iterable[str], is_table: bool) -> None:
        self.names: dict[str, str] = {}  # in the input -> in the output
        self.renamed: dict[str, str] = {}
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
        if len(self.names) > MAX_COLUMNS and not self._is_table:  # keys that are data, such as ids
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
    fields: tuple[str, ...]
    labels: Sequence[Label]
    kept: KeptColumns | None = None
    columns_can_grow: bool = False  # so a table's header is known only after the last row
    parquet_inputs: Sequence[str] = ()  # whose column types Parquet output keeps

    @property
    def kept_names(self) -> list[str]:
        return list(self.kept.names.values()) if self.kept else []


def plan_layout(
    answers: Answers, format: str, kept: Reading | None, inputs: Sequence[str]
) -> Layout:
    """The layout for output in `format`. `kept` describes the input if its columns are kept."""
    fields, labels = answers.fields, answers.model.labels
    if kept is None:
        return Layout(fields=fields, labels=labels)
    is_table = format != "jsonl"
    is_parquet = kept.format == "parquet" and all(Path(path).is_file() for path in inputs)
    reserved = [*fields, *([] if is_table else [ERROR_FIELD])]
    return Layout(
        fields=fields,
        labels=labels,
        kept=KeptColumns(kept.columns, reserved=reserved, is_table=is_table),
        columns_can_grow=len(inputs) > 1 or kept.format not in _FIXED_COLUMNS,
        parquet_inputs=inputs if is_parquet else (),
    )
