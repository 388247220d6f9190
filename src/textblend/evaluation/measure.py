"""Run a model over labelled data once, and build an `Evaluation` from what it gets right and wrong.

The rows are streamed. Each batch is predicted once, and then goes to the metrics and to whatever
else is wanted: the bias figures, the list of errors and the report.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import itemgetter, length_hint
from pathlib import Path
from typing import Any, TypeVar

from textblend.data.examples import Example
from textblend.data.options import ReadOptions
from textblend.data.reader import Record, stream_labelled, stream_records
from textblend.data.reading import Reading
from textblend.data.sources import Files, as_source, inputs
from textblend.errors import ConfigError
from textblend.evaluation.bias import BiasTally, choose_positive, ratings_as_soft_labels
from textblend.evaluation.metrics import Figures, new_tally
from textblend.evaluation.predictions import ModelInfo, Predictions, compare_rows
from textblend.evaluation.report.data import ReportCollector
from textblend.evaluation.result import Evaluation
from textblend.progress import Reporter
from textblend.runtime.container import Float32
from textblend.runtime.model import Model, batch_rows
from textblend.runtime.overlap import TextSketch, stored_sketches

Row = TypeVar("Row", Example, Record)

_STAGE = "Evaluating"
_BATCH_CHARACTERS = 1 << 22
_MAX_NAMED, _MAX_NAME = 5, 60  # labels in a notice, and characters of each
_OVERLAPS = {"training_overlap": "the model's", "against_training_overlap": "the other model's"}


def measure(
    model: Model,
    data: Any,
    options: ReadOptions,
    reporter: Reporter,
    *,
    against: Model | None,
    names: Sequence[str],
    identities: Sequence[str],
    positive_label: str | None,
    keep_errors: bool,
    keep_report: bool,
) -> Evaluation:
    """`names` are what the result calls `model` and `against`. `evaluate` explains the rest."""
    info = ModelInfo.of(model)
    if against:
        _check_comparable(info, ModelInfo.of(against))
    if positive_label is not None and not identities:
        raise ConfigError("--positive-label is for the bias figures. Pass --identity-column too.")
    bias = None
    if identities:
        bias = BiasTally(info, choose_positive(info, positive_label), identities)
    errors = _ErrorList() if keep_errors else None
    report = ReportCollector(model, against) if keep_report else None
    models = [model, against] if against else [model]
    source = as_source(data, labelled=True)
    files = inputs(source) if isinstance(source, Files) else []
    totals = _Totals(models, _Progress(reporter, data, files))

    if bias or errors or report:
        reading, records = stream_records(source, options, identities)
        if bias:
            records = ratings_as_soft_labels(reading, records, info, bias.positive_label)
        for batch in _batches(records, totals.batch_rows, lambda record: record.example[0]):
            examples = [record.example for record in batch]
            outputs = totals.add(examples)
            if bias:
                bias.add(batch, outputs)
            if keepers := [keeper for keeper in (errors, report) if keeper]:
                predictions = compare_rows(info, outputs, [example[1] for example in examples])
                for keeper in keepers:
                    keeper.add(batch, predictions)
    else:  # bare examples are quicker to read than records
        reading, rows = stream_labelled(source, options)
        for examples in _batches(rows, totals.batch_rows, itemgetter(0)):
            totals.add(examples)

    figures = totals.tally.figures() | ({"bias": bias.figures()} if bias else {})
    figures |= {"skipped": reading.n_skipped, **totals.training_overlaps()}
    reporter.progress(_STAGE, 1, 1)
    reading.report(reporter)
    warnings = list(_overlap_warnings(figures))
    for notice in *_caveats(info, reading, figures), *warnings:
        reporter.notice(notice)

    without_folders = _folder_remover(files)
    notes = partial(_report_notes, info, against, reading, figures)
    report_data = None
    if report:
        report_data = report.finish(
            notes=list(notes(may_quote=True)),
            notes_without_texts=list(notes(may_quote=False)),
            warnings=warnings,
            without_folders=without_folders,
        )
    return Evaluation(
        task=model.task,
        per_label={info.own_label(name): row for name, row in totals.tally.per_label().items()},
        _figures=figures,
        _errors=errors.worst_first() if errors else None,
        _report=report_data,
        _model_names=tuple(names),
        _data_name=without_folders(reading.source),
    )


def _check_comparable(model: ModelInfo, other: ModelInfo) -> None:
    if other.task != model.task:
        raise ConfigError(
            f"The model's task is {model.task.name}, and that of the --against model is "
            f"{other.task.name}. Compare models of the same task."
        )
    if model.task.has_labels and not model.columns.keys() & other.columns.keys():
        raise ConfigError("The two models have no label in common to compare on.")


class _Progress:
    """Reports roughly how much of the data has been read, since a stream's length is unknown.

    Data in memory counts in rows. For files, the characters read are set against their sizes.
    """

    def __init__(self, reporter: Reporter, data: Any, files: Sequence[str]) -> None:
        self._reporter, self._counts_rows, self._done = reporter, not files, 0
        if files:
            self._total = sum(path.stat().st_size for path in map(Path, files) if path.is_file())
        else:
            self._total = length_hint(data[0] if isinstance(data, tuple) and data else data)
        reporter.progress(_STAGE, 0, 1)

    def advance(self, texts: Sequence[str]) -> None:
        self._done += len(texts) if self._counts_rows else sum(map(len, texts))
        if self._done < self._total:
            self._reporter.progress(_STAGE, self._done, self._total)


class _Totals:
    """What every evaluation keeps: the metrics, hashes of the texts, and the progress so far."""

    def __init__(self, models: Sequence[Model], progress: _Progress) -> None:
        self._models, self._progress = models, progress
        self.tally = new_tally(ModelInfo.of(models[0]))
        self.batch_rows = batch_rows(max(len(model.labels) for model in models))
        # Hashing the texts takes time and memory, so it is done only if there is a use for it.
        self._sketch = TextSketch() if any(map(stored_sketches, models)) else None

    def add(self, examples: Sequence[Example]) -> Float32:
        """Predict a batch with the first model, and return its outputs."""
        texts = [example[0] for example in examples]
        outputs = self._models[0].outputs(texts)
        self.tally.add(outputs, [example[1] for example in examples])
        if self._sketch:
            self._sketch.add(texts)
        self._progress.advance(texts)
        return outputs

    def training_overlaps(self) -> Figures:
        """The share of the texts that each model was trained on. None where it has no record."""
        sketch = self._sketch
        return {
            key: sketch.share_seen_by(model) if sketch and stored_sketches(model) else None
            for key, model in zip(_OVERLAPS, self._models, strict=False)
        }


class _ErrorList:
    """Every wrong row, for `Evaluation.errors`."""

    def __init__(self) -> None:
        self._errors: list[tuple[float, dict[str, Any]]] = []

    def add(self, records: Sequence[Record], predictions: Predictions) -> None:
        for at in predictions.loss.nonzero()[0].tolist():
            text, place = records[at].example[0], records[at].place
            file = {"file": place.file} if place.file else {}
            error = {**file, "row": place.position, "text": text, **predictions.error(at)}
            self._errors.append((predictions.severity[at], error))

    def worst_first(self) -> list[dict[str, Any]]:
        return [error for _, error in sorted(self._errors, key=itemgetter(0), reverse=True)]


def _batches(rows: Iterable[Row], size: int, text_of: Callable[[Row], str]) -> Iterator[list[Row]]:
    """Batches of `size` rows, or of fewer where the texts are long."""
    batch, n_characters = [], 0
    for row in rows:
        batch.append(row)
        n_characters += len(text_of(row))
        if len(batch) == size or n_characters >= _BATCH_CHARACTERS:
            yield batch
            batch, n_characters = [], 0
    if batch:
        yield batch


def _overlap_warnings(figures: Figures) -> Iterator[str]:
    for key, whose in _OVERLAPS.items():
        if share := figures.get(key):
            yield (
                f"About {max(share, 0.01):.0%} of these texts are {whose} training data, so its "
                "figures are likely to be better than on new texts. Evaluate on rows that were "
                "kept out of training."
            )


def _caveats(
    model: ModelInfo, reading: Reading, figures: Figures, *, may_quote: bool = True
) -> Iterator[str]:
    """What a reader of the figures should know. `may_quote` allows words from the data."""
    if n_unseen := figures.get("unseen_rows"):
        n_right = figures.get("unseen_abstained", 0)
        right = f" and {n_right:,} where it abstained as right" if n_right else ""
        names = f": {_first_few(figures['unseen_labels'])}" if may_quote else ""
        yield (
            f"Counted {_n_rows(n_unseen - n_right)} as wrong{right}, "
            f"for a label that the model never saw{names}."
        )
    named = set(reading.label_names) if model.task.is_multi_label else None
    if named and (absent := [label for label in model.columns if label not in named]):
        yield f"These labels are false in every row, as they have no column: {_first_few(absent)}."
    if figures.get("approximate"):
        estimated = "ROC-AUC is" if model.task.is_multi_label else "Correlation and overlap are"
        yield f"{estimated} estimated, since there are too many rows to rank in memory."
    if bias := figures.get("bias"):
        if bias["approximate"]:
            yield "The bias figures are estimated, since there are too many rows to rank in memory."
        if lacking := [name for name, row in bias["identities"].items() if None in row.values()]:
            yield (
                "There is no Jigsaw score, since it needs positive and negative rows both with and "
                f"without each identity. These identities lack some: {_first_few(lacking)}."
            )


def _report_notes(
    model: ModelInfo, against: Model | None, reading: Reading, figures: Figures, *, may_quote: bool
) -> Iterator[str]:
    if may_quote:
        yield from reading.notes
        yield from (f"Skipped {phrase}." for phrase in reading.describe_skipped())
    else:
        if reading.notes:
            yield "The notices about reading the data are left out, since they can quote it."
        if reading.n_skipped:
            yield f"Skipped {_n_rows(reading.n_skipped)} as incomplete or unreadable."
    yield from _caveats(model, reading, figures, may_quote=may_quote)
    if against and model.task.has_labels and set(model.columns) != set(map(str, against.labels)):
        yield "The two models' labels are not all the same."


def _folder_remover(files: Sequence[str]) -> Callable[[str], str]:
    """A function that shortens these paths to their file names, wherever they are in a sentence.

    A report gets passed around, and folder names can be private. Files that share a name are
    numbered in the order in which they are read.
    """
    if not files:
        return str
    names = {file: Path(file).name or file for file in files}
    n_with_name = Counter(names.values())
    for number, (file, name) in enumerate(names.items(), 1):
        if n_with_name[name] > 1:
            names[file] = f"{name} (file {number})"
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return partial(pattern.sub, lambda match: names[match[0]])


def _first_few(labels: Collection[str]) -> str:
    names = ", ".join(repr(label[:_MAX_NAME]) for label in islice(labels, _MAX_NAMED))
    return names + (f" and {len(labels) - _MAX_NAMED:,} more" if len(labels) > _MAX_NAMED else "")


def _n_rows(n: int) -> str:
    return f"{n:,} row{'' if n == 1 else 's'}"
