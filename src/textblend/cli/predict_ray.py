"""textblend predict --engine ray"""

import dataclasses
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from textblend.cli.answers import cut_among, report_passed
from textblend.cli.inputs import check_text_column
from textblend.cli.output import counted, notice, report_columns
from textblend.data.options import ReadOptions
from textblend.data.writers.answers import Answers
from textblend.data.writers.destination import Destination
from textblend.files import remove_drafts
from textblend.integrations.ray.cluster import check_cluster
from textblend.integrations.ray.engine import RayEngine
from textblend.integrations.ray.result_folder import STORE, check_folder
from textblend.integrations.ray.sharded import ShardedRun, Summary
from textblend.integrations.ray.shards import Predicting, open_inputs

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
    report_columns(dataclasses.replace(inputs.reading))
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
