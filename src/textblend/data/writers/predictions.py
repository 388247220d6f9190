"""Run a model over files or texts a batch at a time, and write one row for each input row."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import cast

import numpy as np

from textblend.data.formats.batches import TextBatch
from textblend.data.formats.files import can_read_again
from textblend.data.options import ReadOptions
from textblend.data.reader import TextRow, check_text_column, each_row, stream_batches
from textblend.data.reading import Reading
from textblend.data.sources import expand
from textblend.data.spool import Spool, open_spool
from textblend.data.writers import Destination, open_writer
from textblend.data.writers.columns import (
    Batch,
    Best,
    Cells,
    Layout,
    PredictionFields,
    Write,
    plan_layout,
)
from textblend.errors import DataError
from textblend.progress import Reporter
from textblend.runtime.container import Float32
from textblend.runtime.model import Model, batch_rows
from textblend.units import counted

Rows = Iterable[TextRow | TextBatch]

_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 1 << 22
_FEW_BYTES = 1 << 15  # a smaller `TextBatch` is not worth a batch of its own


def predict_files(
    fields: PredictionFields,
    files: list[str],
    options: ReadOptions,
    destination: Destination,
    *,
    keep_columns: bool,
    reporter: Reporter,
) -> None:
    """Write a prediction for each row of `files`, which may be folders, patterns or pipes."""
    paths, batcher = expand(files), Batcher(fields)
    # To keep a share of the scores, all of them must be known before any row is written.
    before_wait = batcher.flush if fields.top_share is None else None
    rows: Rows
    reading, rows = stream_batches(
        files, options, keep_columns=keep_columns, before_wait=before_wait
    )
    check_text_column(reading, options)
    reading.report_columns(reporter)
    with ExitStack() as stack:
        if fields.top_share is not None:
            if all(map(can_read_again, paths)):
                first_pass: Rows = stream_batches(files, options)[1]
            else:
                spool = stack.enter_context(open_spool(destination.scratch))
                first_pass = rows = _spooled(rows, spool)
            batcher = Batcher(fields.with_top_cut(score_rows(fields.model, first_pass), reporter))
        kept = reading if keep_columns else None
        layout = plan_layout(batcher.fields, destination.format, kept, paths)
        _write_and_report(batcher, rows, reading, layout, destination, reporter)


def predict_texts(
    fields: PredictionFields,
    texts: Sequence[str],
    destination: Destination,
    *,
    keep_columns: bool,
    reporter: Reporter,
) -> None:
    """Write a prediction for each text. A blank one, as from an unset variable, gets none."""
    reading = Reading(source="--text", format="lines", columns=("text",))
    rows: list[TextRow] = [(text if text.strip() else None, {"text": text}) for text in texts]
    for number, (text, _) in enumerate(rows, 1):
        if text is None:
            reading.skip("no text", "", "item", number)
    if fields.top_share is not None:
        fields = fields.with_top_cut(score_rows(fields.model, rows), reporter)
    layout = plan_layout(fields, destination.format, reading if keep_columns else None, ())
    _write_and_report(Batcher(fields), rows, reading, layout, destination, reporter)


def score_rows(model: Model, rows: Rows) -> Float32:
    """A score model's outputs for the rows that have a text."""
    scores = bytearray()  # grows in place, where joining would need twice the memory
    for is_batch, run in groupby(rows, lambda row: isinstance(row, TextBatch)):
        if is_batch:
            parts: Iterable[Iterable[str]] = (cast(TextBatch, batch).texts for batch in run)
        else:
            parts = [(text for text, _ in each_row(run) if text is not None)]
        for texts in parts:
            scores += model.outputs(texts).tobytes()
    return np.frombuffer(scores, np.float32)


def _spooled(rows: Rows, spool: Spool) -> Spool:
    """Copy the rows of a pipe to disk, where they can be read more than once."""
    try:
        for row in rows:
            spool.append(row)
    except RecursionError:
        raise DataError("A value is nested too deeply to be kept. Drop --keep-columns.") from None
    return spool


def _write_and_report(
    batcher: "Batcher",
    rows: Rows,
    reading: Reading,
    layout: Layout,
    destination: Destination,
    reporter: Reporter,
) -> None:
    with open_writer(destination, layout) as write:
        batcher.run(rows, layout, write)
        if 0 < batcher.n_written == reading.n_skipped:
            raise reading.no_text_error()
    if not batcher.n_written and reading.columns:  # with no columns, the reader has said so
        reporter.notice(f"{reading.source} has no rows, so there is nothing to predict.")
    for phrase in reading.describe_skipped():
        reporter.notice(f"{reading.source}: no prediction for {phrase}.")
    for sentence in layout.kept.describe_renamed() if layout.kept else ():
        reporter.notice(sentence)
    batcher.fields.report_accepted(batcher.n_accepted, batcher.n_written, reporter)
    if destination.path is not None:
        reporter.info(f"Wrote {counted(batcher.n_written, 'result')} to {destination.path}.")


class Batcher:
    """Gathers rows into batches, and predicts and writes each batch when it is full."""

    def __init__(self, fields: PredictionFields) -> None:
        self.fields = fields
        self.n_written = 0
        self.n_accepted = 0  # the rows that were given a label, or marked to keep
        self._texts: list[str] = []
        self._cells: list[Cells | None] = []  # used only with kept columns, so with no TextBatch
        self._unreadable: list[int] = []
        self._n_characters = 0

    def run(self, rows: Rows, layout: Layout, write: Write) -> None:
        """Predict and write all the rows. If reading fails, the earlier rows are still written."""
        self._layout, self._write = layout, write
        try:
            self._add(rows)
        except DataError:
            self.flush()
            raise
        self.flush()

    def flush(self) -> None:
        """Predict and write the rows so far. Called early, it keeps a live pipe from waiting."""
        if not self._texts:
            return
        texts, input_cells, unreadable = self._texts, self._cells, self._unreadable
        self._texts, self._cells, self._unreadable, self._n_characters = [], [], [], 0
        predictions = self.fields.predict(texts)
        for index in unreadable:
            for column in predictions:
                column[index] = None
        kept = self._layout.kept
        cells = None if kept is None else [kept.rename(row or {}) for row in input_cells]
        try:
            self._write(Batch(predictions, cells, unreadable))
        except RecursionError:
            raise DataError(
                f"A value in rows {self.n_written + 1:,} to {self.n_written + len(texts):,} is "
                "nested too deeply to be written. Drop --keep-columns."
            ) from None
        self.n_written += len(texts)
        self.n_accepted += self.fields.count_accepted(predictions)

    def _add(self, rows: Rows) -> None:
        for row in rows:
            if not isinstance(row, TextBatch):
                text, cells = row
                if text is None:
                    text = ""
                    self._unreadable.append(len(self._texts))
                self._texts.append(text)
                self._cells.append(cells)
                self._n_characters += len(text)
            elif row.size < _FEW_BYTES and len(row.texts) < _BATCH_ROWS:
                self._texts += row.texts
                self._n_characters += row.size
            else:
                self.flush()
                self._write_texts(row.texts)
            if len(self._texts) >= _BATCH_ROWS or self._n_characters >= _BATCH_CHARACTERS:
                self.flush()

    def _write_texts(self, texts: Sequence[str]) -> None:
        """They are split, since a row takes memory for every label."""
        step = batch_rows(len(self._layout.labels))
        for start in range(0, len(texts), step):
            found = self.fields.predict_many(texts[start : start + step])
            self._write(found if isinstance(found, Best) else Batch(found, None, []))
            self.n_accepted += self.fields.count_accepted(found)
        self.n_written += len(texts)
