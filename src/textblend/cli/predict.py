"""textblend predict"""

import dataclasses
import math
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

import textblend
from textblend.cli.options import (
    Encoding,
    Format,
    KeepTop,
    LabelOrScoreThreshold,
    MinPrecision,
    ModelPath,
    NoHeader,
    TextColumn,
    TopK,
    check_given,
    option,
    switch,
    with_answers,
)
from textblend.cli.output import counted, notice, notices
from textblend.data.formats.files import STANDARD_INPUT, can_read_again
from textblend.data.formats.table import TextBatch
from textblend.data.options import ReadOptions
from textblend.data.outputs import check_output
from textblend.data.reader import TextRow, check_text_column, each_row, stream_batches
from textblend.data.reading import Reading
from textblend.data.sources import expand
from textblend.data.spool import open_spool
from textblend.data.writers.columns import Answers, plan_layout
from textblend.data.writers.output import (
    WRITERS,
    Batcher,
    Destination,
    Row,
    choose_destination,
    open_writer,
    spool_rows,
)
from textblend.errors import ConfigError
from textblend.files import remove_drafts
from textblend.integrations.ray.cluster import RayEngine, check_cluster
from textblend.integrations.ray.result_folder import STORE, ShardedRun, Summary, check_folder
from textblend.integrations.ray.shards import Predicting, open_inputs
from textblend.runtime.container import Float32
from textblend.runtime.model import Model
from textblend.units import parse_share


def predict(
    model_path: ModelPath,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE",
            help="Files, folders or patterns with the texts. Standard input if - or absent.",
        ),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option("--text", metavar="TEXT", help="Label this text instead. Can be repeated."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    output_format: Annotated[
        str | None,
        typer.Option(
            "--output-format",
            metavar="NAME",
            help=f"{', '.join(WRITERS)}. Default: by the extension of -o, or else jsonl.",
        ),
    ] = None,
    keep_columns: Annotated[
        bool, switch("--keep-columns", "Write the input's columns too.")
    ] = False,
    min_precision: MinPrecision = None,
    threshold: LabelOrScoreThreshold = None,
    top_k: TopK = None,
    keep_top: KeepTop = None,
    engine: Annotated[
        str,
        option("--engine", "NAME", "local (default), or ray: -o is a folder, with a file a shard."),
    ] = "local",
    ray_address: Annotated[
        str | None,
        option("--ray-address", "HOST:PORT", "The Ray cluster to join. Default: start one here."),
    ] = None,
    text_column: TextColumn = None,
    no_header: NoHeader = False,
    format: Format = None,
    encoding: Encoding = ReadOptions.encoding,
) -> None:
    """Label or score texts. Writes one row for each input row, in order."""
    options = ReadOptions(
        text_columns=tuple(text_column or ()), no_header=no_header, format=format, encoding=encoding
    )
    check_given(text, files, options)
    if output == Path("-"):
        output = None
    _check_engine(engine, ray_address, files, output)
    if not text and not files:
        if sys.stdin.isatty():
            raise ConfigError('Give a file, --text "...", or - to type one text on each line.')
        files = [STANDARD_INPUT]
    inputs = expand(files) if files else []
    if engine == "local":
        check_output(output, {"model": model_path, "input": inputs})
    destination = choose_destination(output, output_format)
    answers, top_share = load_answers(model_path, min_precision, threshold, top_k, keep_top)

    if engine == "ray":
        return predict_on_ray(
            answers,
            files or [],
            options,
            destination,
            keep_columns=keep_columns,
            top_share=top_share,
            address=ray_address,
        )
    batcher = Batcher(answers)
    rows: Iterable[Row | TextBatch]
    if files:
        before_wait = batcher.flush if top_share is None else None  # a cut needs every row first
        reading, rows = stream_batches(
            files, options, keep_columns=keep_columns, before_wait=before_wait
        )
        check_text_column(reading, options)
        reading.report_columns(notices)
    else:
        reading, rows = _given_rows(text or [])

    with ExitStack() as stack:
        if top_share is not None:
            if files and all(map(can_read_again, inputs)):
                first_pass: Iterable[Row | TextBatch] = stream_batches(files, options)[1]
            else:
                spool = stack.enter_context(open_spool(destination.scratch))
                spool_rows(rows, spool)
                first_pass = rows = spool
            answers = Answers(answers.model, cut=top_cut(answers.model, top_share, first_pass))
            batcher = Batcher(answers)
        layout = plan_layout(answers, destination.format, reading if keep_columns else None, inputs)
        batcher.run(rows, layout, stack.enter_context(open_writer(destination, layout)))
        if 0 < batcher.n_written == reading.n_skipped:
            raise reading.no_text_error()

    for phrase in reading.describe_skipped():
        notice(f"{reading.source}: no prediction for {phrase}.")
    for sentence in layout.kept.describe_renamed() if layout.kept else ():
        notice(sentence)
    report_passed(answers, batcher.n_passed, batcher.n_written)
    if output is not None:
        notice(f"Wrote {counted(batcher.n_written, 'result')} to {output}.")


def _given_rows(texts: list[str]) -> tuple[Reading, list[Row]]:
    """The rows of --text. An empty one, as from a variable that is not set, has no text."""
    reading = Reading(source="--text", format="lines", columns=("text",))
    for number, text in enumerate(texts, 1):
        if not text.strip():
            reading.skip("no text", "", "item", number)
    return reading, [(text if text.strip() else None, {"text": text}) for text in texts]


def _check_engine(
    engine: str, address: str | None, files: list[str] | None, output: Path | None
) -> None:
    if engine not in ("local", "ray"):
        raise ConfigError(f"Unknown --engine {engine!r}. Choose from local, ray.")
    if engine == "local" and address is not None:
        raise ConfigError("--ray-address goes with --engine ray.")
    if engine == "ray" and not (files and output):
        raise ConfigError("--engine ray needs files to read, and -o with a folder for the results.")


_PROGRESS_SECONDS = 10.0
_MAX_NOTES = 10


def predict_on_ray(
    answers: Answers,
    files: list[str],
    options: ReadOptions,
    destination: Destination,
    *,
    keep_columns: bool,
    top_share: float | None,
    address: str | None,
) -> None:
    folder = destination.path
    assert folder
    check_cluster(address)
    inputs = open_inputs(files, options)
    check_folder(folder, [*files, *inputs.paths])
    check_text_column(inputs.reading, options)
    dataclasses.replace(inputs.reading).report_columns(notices)
    inputs.require_text()
    with ExitStack() as stack:
        stack.callback(remove_drafts, folder / STORE)  # Ray ends its workers without warning
        engine = stack.enter_context(RayEngine(address))
        run = ShardedRun(folder, engine.run, _progress())
        if top_share is not None:
            scores = run.scores(inputs, answers.model)
            answers = dataclasses.replace(answers, cut=cut_among(scores, top_share))
        summary = run.predict(Predicting(inputs, answers, destination, keep_columns))
    _report(summary, answers, folder)


def _progress() -> Callable[[int, int], None]:
    last = -_PROGRESS_SECONDS

    def show(n_done: int, n_shards: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _PROGRESS_SECONDS:
            last = time.monotonic()
            notice(f"Shards done: {n_done:,} of {n_shards:,}.")

    return show


def _report(summary: Summary, answers: Answers, folder: Path) -> None:
    receipts = summary.receipts
    notes = list(dict.fromkeys(note for receipt in receipts for note in receipt.notes))
    for note in notes[:_MAX_NOTES]:
        notice(note)
    if notes[_MAX_NOTES:]:
        n_unreadable = counted(sum(receipt.n_unreadable for receipt in receipts), "row")
        more = counted(len(notes) - _MAX_NOTES, "more notice")
        notice(f"Left out {more}. In all, {n_unreadable} got no prediction.")
    n_rows = sum(receipt.n_rows for receipt in receipts)
    report_passed(answers, sum(receipt.n_passed for receipt in receipts), n_rows)
    if summary.n_skipped:
        notice(f"Skipped {counted(summary.n_skipped, 'shard')} that an earlier run finished.")
    notice(f"{folder} has {counted(n_rows, 'result')} in {counted(len(receipts), 'file')}.")


def load_answers(
    path: Path,
    min_precision: str | None,
    threshold: float | None,
    top_k: int | None,
    keep_top: str | None,
) -> tuple[Answers, float | None]:
    """What the flags ask of the model, and the share of --keep-top, which still needs its cut."""
    model = textblend.load(path)
    if model.task != "score":
        if keep_top is not None:
            raise ConfigError(f"--keep-top is for scores, and {path} gives labels.")
        return Answers(with_answers(model, min_precision, threshold), top_k), None
    if top_k or min_precision is not None:
        raise ConfigError(f"{path} gives a score. Cut it with --keep-top or --threshold.")
    if keep_top is not None and threshold is not None:
        raise ConfigError("Give either --keep-top or --threshold, not both.")
    if threshold is not None and math.isnan(threshold):
        raise ConfigError("--threshold must be a number, not nan.")
    return Answers(model, cut=threshold), None if keep_top is None else parse_share(keep_top)


def top_cut(model: Model, share: float, rows: Iterable[TextRow | TextBatch]) -> float:
    """The least score among the best `share` of the rows that have a text."""
    texts = (text for text, _ in each_row(rows) if text is not None)
    return cut_among(model.outputs(texts)[:, 0], share)


def cut_among(scores: Float32, share: float) -> float:
    """The least of the best `share` of the scores, which are left in another order."""
    n_kept = math.ceil(round(share * len(scores), 6))
    if not n_kept:
        return math.inf
    scores.partition(-n_kept)
    notice(f"The cut is at a score of {scores[-n_kept]:.7g}.")
    return float(scores[-n_kept])


def report_passed(answers: Answers, n_passed: int, n_rows: int) -> None:
    if (answers.cut is not None or answers.model.abstention) and n_rows:
        notice(
            f"{'Labelled' if answers.cut is None else 'Marked to keep'} {n_passed:,} of "
            f"{counted(n_rows, 'row')} ({n_passed / n_rows:.1%})."
        )
