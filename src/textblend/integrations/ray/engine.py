"""Running a job's shards on Ray Data. Only their names go through Ray: workers read and write."""

import logging
import pickle
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from textblend.errors import TextBlendError
from textblend.integrations.ray.cluster import connected
from textblend.integrations.ray.result_folder import Store
from textblend.integrations.ray.shards import Job, Shard

Outcome = tuple[Shard, str]  # with why it failed, if it did


class Worker:
    """Lives as long as its process, so the model is unpacked once for all its shards."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._work: tuple[Store, Job] | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        shard, problem = pickle.loads(row["shard"]), ""
        try:
            # Not in __init__, from which an error would not reach the user as it is.
            self._work = self._work or pickle.loads(self._packed)
            store, job = self._work
            store.make(job, shard)
        except TextBlendError as error:
            problem = str(error)
        except OSError as error:
            problem = f"On a worker, {error.filename or shard.path}: {error.strerror or error}."
        return {"outcome": pickle.dumps((shard, problem))}  # a path need not be valid Unicode


class RayEngine(ExitStack):
    """Connects when it is first given work, and lets go as a context manager."""

    def __init__(self, address: str | None) -> None:
        super().__init__()
        self._address, self._is_connected = address, False

    def run(self, store: Store, job: Job, shards: Sequence[Shard]) -> Iterator[Outcome]:
        """Each shard as it ends. Ray restarts a worker that dies, and hands its shard out again."""
        if not self._is_connected:
            on_sigterm = signal.getsignal(signal.SIGTERM)
            self.enter_context(connected(self._address))
            if callable(on_sigterm):  # Ray has put its own handler in place of the command's
                signal.signal(signal.SIGTERM, on_sigterm)
            self._is_connected = True
        import ray.data

        _configure(ray.data.DataContext.get_current())
        n_cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        pool = ray.data.ActorPoolStrategy(
            initial_size=min(n_cpus, len(shards)),
            min_size=1,
            max_size=len(shards) if self._address else min(n_cpus, len(shards)),
            max_tasks_in_flight_per_actor=1,
        )
        rows = [{"shard": pickle.dumps(shard)} for shard in shards]
        outcomes = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
            Worker, fn_constructor_args=[pickle.dumps((store, job))], compute=pool, num_cpus=1
        )
        try:
            for row in outcomes.iter_rows():
                yield pickle.loads(row["outcome"])
        except ray.exceptions.RayError as error:
            reason = str(error).strip().splitlines()[-1]
            raise TextBlendError(f"Ray failed: {reason}") from None


def _configure(context: Any) -> None:
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # a large shard can take any time
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":  # the others write to Ray's own log files
            handler.setLevel(logging.CRITICAL)
