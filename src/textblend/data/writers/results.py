"""Predicting and writing a batch at a time."""

from collections.abc import Callable, Iterable

from textblend.data.formats.table import Run
from textblend.data.spool import Spool
from textblend.data.writers.answers import Answers
from textblend.data.writers.layout import Batch, Cells, Layout
from textblend.errors import DataError

Row = tuple[str | None, Cells | None]  # the text, or None if there is none, and the kept cells

_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 1 << 22


def spool_rows(rows: Iterable[Row | Run], spool: Spool) -> None:
    """Keep the rows of a pipe on disk, where they can be read more than once."""
    try:
        for row in rows:
            spool.append(row)
    except RecursionError:
        raise DataError("A value is nested too deeply to be kept. Drop --keep-columns.") from None


class Batcher:
    """Predicts in batches. `flush` ends a batch early, so that a live pipe gets its answers."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._texts: list[str] = []
        self._cells: list[Cells | None] = []  # of use only if they are kept, when there are no runs
        self._unreadable: list[int] = []
        self._n_characters = 0
        self.n_written = self.n_passed = 0  # the latter have a label, or are kept

    def run(
        self, rows: Iterable[Row | Run], layout: Layout, write: Callable[[Batch], None]
    ) -> None:
        """If reading fails, the rows before the failure are answered first."""
        self._layout, self._write = layout, write
        try:
            self._add(rows)
        except DataError:
            self.flush()
            raise
        self.flush()

    def _add(self, rows: Iterable[Row | Run]) -> None:
        for row in rows:
            if isinstance(row, Run):
                self._add_run(row)
            else:
                text, cells = row
                if text is None:
                    text = ""
                    self._unreadable.append(len(self._texts))
                self._texts.append(text)
                self._cells.append(cells)
                self._n_characters += len(text)
            if len(self._texts) >= _BATCH_ROWS or self._n_characters >= _BATCH_CHARACTERS:
                self.flush()

    def _add_run(self, texts: list[str]) -> None:
        """A run can be several batches long, and each row costs memory for every label."""
        while len(texts) > (room := _BATCH_ROWS - len(self._texts)):
            self._texts += texts[:room]
            texts = texts[room:]
            self.flush()
        self._texts += texts
        self._n_characters += sum(map(len, texts))

    def flush(self) -> None:
        if not self._texts:
            return
        texts, given, unreadable = self._texts, self._cells, self._unreadable
        self._texts, self._cells, self._unreadable, self._n_characters = [], [], [], 0
        results = self._answers.columns(texts)
        for index in unreadable:
            for column in results:
                column[index] = None
        kept = self._layout.kept
        cells = None if kept is None else [kept.rename(cells or {}) for cells in given]
        try:
            self._write(Batch(results, cells, unreadable))
        except RecursionError:
            raise DataError(
                f"A value in rows {self.n_written + 1:,} to {self.n_written + len(texts):,} is "
                "nested too deeply to be written. Drop --keep-columns."
            ) from None
        self.n_written += len(texts)
        self.n_passed += self._answers.count_passed(results)
