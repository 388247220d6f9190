"""Direct a run over many shards, skipping those that an earlier run finished."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from textblend.data.options import ReadOptions
from textblend.data.reader import check_text_column
from textblend.data.writers import Destination
from textblend.data.writers.columns import PredictionFields
from textblend.errors import TextBlendError
from textblend.files import remove_drafts
from textblend.integrations.ray.cluster import RayEngine, check_cluster
from textblend.integrations.ray.result_folder import STORE, ResultFolder, check_folder, open_store
from textblend.integrations.ray.shards import Job, PredictJob, Receipt, ScoreJob, Shard, open_inputs
from textblend.progress import Reporter
from textblend.runtime.container import Float32
from textblend.units import counted

_PROGRESS_SECONDS = 10.0
_MAX_NOTES = 10


def predict_on_ray(
    fields: PredictionFields,
    files: list[str],
    options: ReadOptions,
    destination: Destination,
    *,
    keep_columns: bool,
    address: str | None,
    reporter: Reporter,
) -> None:
    """Like `predict_files`, but the destination is a folder that gets a file for each shard."""
    folder = destination.path
    assert folder
    check_cluster(address)
    inputs = open_inputs(files, options)
    check_folder(folder, [*files, *inputs.paths])
    check_text_column(inputs.reading, options)
    # On a copy, since the original is sent to the workers and must not hold on to the reporter.
    dataclasses.replace(inputs.reading).report_columns(reporter)
    inputs.require_text()
    with ExitStack() as stack:
        stack.callback(remove_drafts, folder / STORE)  # Ray kills its workers without warning
        driver = _Driver(folder, stack.enter_context(RayEngine(address)), reporter)
        if fields.top_share is not None:
            fields = fields.with_top_cut(driver.score(ScoreJob(inputs, fields.model)), reporter)
        receipts, n_skipped = driver.predict(PredictJob(inputs, fields, destination, keep_columns))

    _report_notes(receipts, reporter)
    n_rows = sum(receipt.n_rows for receipt in receipts)
    fields.report_accepted(sum(receipt.n_passed for receipt in receipts), n_rows, reporter)
    if n_skipped:
        reporter.info(f"Skipped {counted(n_skipped, 'shard')} that an earlier run finished.")
    reporter.info(f"{folder} has {counted(n_rows, 'result')} in {counted(len(receipts), 'file')}.")


def _report_notes(receipts: Sequence[Receipt], reporter: Reporter) -> None:
    """Pass on the workers' first few notices, and sum up the rest."""
    notes = list(dict.fromkeys(note for receipt in receipts for note in receipt.notes))
    for note in notes[:_MAX_NOTES]:
        reporter.notice(note)
    if len(notes) > _MAX_NOTES:
        n_unreadable = counted(sum(receipt.n_unreadable for receipt in receipts), "row")
        more = counted(len(notes) - _MAX_NOTES, "more notice")
        reporter.notice(f"Left out {more}. In all, {n_unreadable} got no prediction.")


class _Driver:
    """Hands the unfinished shards of each job to the engine, and collects their results."""

    def __init__(self, folder: Path, engine: RayEngine, reporter: Reporter) -> None:
        self._store, self._engine, self._reporter = open_store(folder), engine, reporter
        self._scored: list[Shard] = []
        self._last_reported = -math.inf

    def score(self, job: ScoreJob) -> Float32:
        """The score of every readable row. They stay in the store, so a rerun skips this too."""
        store, self._scored = self._store, job.shards()
        paths = {shard: store.result(job, shard) for shard in self._scored}
        unfinished = [shard for shard, path in paths.items() if not store.receipt(shard, path)]
        self._run(job, unfinished, len(paths), lambda shard: None)
        scores = bytearray()  # grows in place, where joining the files would need twice the memory
        for path in paths.values():
            scores += path.read_bytes()
        return np.frombuffer(scores, "<f4")

    def predict(self, job: PredictJob) -> tuple[list[Receipt], int]:
        """Returns every shard's receipt, in order, and how many were finished before this run."""
        shards = job.shards()
        results = ResultFolder(self._store, job, shards)
        n_skipped = len(results.receipts)
        self._run(job, results.unfinished(), len(shards), results.collect)
        results.finish(self._scored)
        return [results.receipts[shard] for shard in shards], n_skipped

    def _run(
        self, job: Job, shards: Sequence[Shard], n_shards: int, collect: Callable[[Shard], None]
    ) -> None:
        """Run `shards`, out of the job's `n_shards`. One that fails does not stop the others."""
        if not shards:
            return
        for shard in shards:
            self._store.forget_attempts(shard)
        problems, n_done = {}, n_shards - len(shards)
        self._report_progress(n_done, n_shards)
        for shard, problem in self._engine.run(self._store, job, shards):
            if problem:
                problems[shard] = problem
            else:
                collect(shard)
                n_done += 1
                self._report_progress(n_done, n_shards)
        if problems:
            first = problems[next(shard for shard in shards if shard in problems)]
            raise TextBlendError(
                f"{first} In all, {len(problems):,} of {n_shards:,} shards failed. "
                "A rerun skips the others."
            )

    def _report_progress(self, n_done: int, n_shards: int) -> None:
        if time.monotonic() - self._last_reported >= _PROGRESS_SECONDS:
            self._last_reported = time.monotonic()
            self._reporter.info(f"Shards done: {n_done:,} of {n_shards:,}.")
