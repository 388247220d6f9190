"""textblend predict"""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

import textblend
from textblend.cli.options import Encoding, Format, ModelPath, TextColumn
from textblend.cli.output import counted, notice, printable, report_columns
from textblend.cli.paths import check_output
from textblend.data.options import ReadOptions
from textblend.data.reader import stream_texts
from textblend.data.source import DEFAULT_ENCODING, STANDARD_INPUT
from textblend.errors import ConfigError
from textblend.evaluation.metrics import Classifier
from textblend.files import replacing

_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 1 << 22
_UNREADABLE = b'{"label": null, "confidence": null, "error": "unreadable row"}\n'
_OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx", ".gz", ".zst", ".tblend")


def predict(
    model_path: ModelPath,
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="Texts to label. Standard input if - or absent."),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option("--text", metavar="TEXT", help="Label this text instead. Can be repeated."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    text_column: TextColumn = None,
    format: Format = None,
    encoding: Encoding = DEFAULT_ENCODING,
) -> None:
    """Label texts. Writes a line of JSON for each input row, in order."""
    if text and file is not None:
        raise ConfigError("Give either a file or --text, not both.")
    if not text and file is None:
        if sys.stdin.isatty():
            raise ConfigError('Give a file, --text "...", or - to type one text on each line.')
        file = STANDARD_INPUT
    if output == Path("-"):
        output = None
    check_output(output, {"model": model_path, "input": 0 if file == STANDARD_INPUT else file})
    if output is not None and output.suffix.lower() in _OTHER_FORMATS:
        raise ConfigError(f"Results are JSON Lines, not {output.suffix}. End the name in .jsonl.")
    model = textblend.load(model_path)

    with _open_output(output) as stream:
        writer = _Writer(model, stream)
        if file is None:
            writer.write(text or ())
        else:
            _predict_file(writer, file, text_column, format, encoding)
    if output is not None:
        notice(f"Wrote {counted(writer.n_written, 'result')} to {output}.")


class _Writer:
    """Predicts in batches. `flush` ends a batch early, so that a live pipe gets its answers."""

    def __init__(self, model: Classifier, stream: BinaryIO) -> None:
        self._model = model
        self._stream = stream
        self._pending: list[str | None] = []
        self._n_characters = 0
        self._openings = [
            f'{{"label": {printable(json.dumps(label, ensure_ascii=False))}, '.encode()
            for label in model.labels
        ]
        self.n_written = 0

    def write(self, texts: Iterable[str | None]) -> None:
        for text in texts:
            self._pending.append(text)
            self._n_characters += len(text or "")
            if len(self._pending) == _BATCH_ROWS or self._n_characters >= _BATCH_CHARACTERS:
                self.flush()
        self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        texts, self._pending, self._n_characters = self._pending, [], 0
        probabilities = self._model.predict_proba([text or "" for text in texts])
        results = zip(
            texts,
            probabilities.argmax(axis=1).tolist(),
            probabilities.max(axis=1).tolist(),
            strict=True,
        )
        lines = [
            _UNREADABLE if text is None else b'%b"confidence": %.6f}\n' % (self._openings[best], p)
            for text, best, p in results
        ]
        self._stream.write(b"".join(lines))
        self._stream.flush()
        self.n_written += len(texts)


def _predict_file(
    writer: _Writer, file: str, text_column: list[str] | None, format: str | None, encoding: str
) -> None:
    options = ReadOptions(text_columns=tuple(text_column or ()), format=format, encoding=encoding)
    reading, rows = stream_texts([file], options, before_wait=writer.flush)
    if text_column and reading.format == "lines":
        raise ConfigError(
            f"{reading.source} is read as plain lines, which have no columns. "
            "Add --format csv or --format jsonl, or drop --text-column."
        )
    report_columns(reading)
    writer.write(text for text, _ in rows)
    for phrase in reading.describe_skipped():
        notice(f"{reading.source}: the label is null for {phrase}.")


@contextmanager
def _open_output(output: Path | None) -> Iterator[BinaryIO]:
    if output is None:
        yield sys.stdout.buffer
    else:
        with replacing(output) as temporary, temporary.open("wb") as stream:
            yield stream
