"""Time textblend, fastText and model2vec on one core, with the models that `accuracy` trained."""

import os
import random
import sys
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.cells import MODEL_FILE, longest_run, peer_cell
from benchmarks.options import make_parser, require_data
from benchmarks.report import hardware, notice, print_table
from benchmarks.routes import BATCH_SIZE, Route, fasttext_routes, model2vec_routes, textblend_routes
from benchmarks.sets import TEST_FILE, read_rows
from benchmarks.turns import median_seconds

N_TEXTS = 5000
N_ROUNDS = 9
PEER_TITLES = ("fastText", "model2vec")
HEADER = ("Set", "Contender", "Batched, µs", "Speed-up", "One per call, µs", "Speed-up")


def use_one_core() -> str:
    """Confine this process, before the peers' libraries start their threads, and say how."""
    os.environ.update(RAYON_NUM_THREADS="1", OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    threadpool_limits(1)  # NumPy's BLAS is already loaded
    if sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        return "one thread pinned to one core"
    return "one thread, not pinned"


def _routes(data: Path, work: Path, set_name: str) -> list[Route]:
    run = longest_run(work, set_name)
    fasttext, model2vec = (peer_cell(work, set_name, name) for name in ("fasttext", "model2vec"))
    if run is None or fasttext.read() is None or model2vec.read() is None:
        notice(f"Leaving out {set_name}: run python -m benchmarks.accuracy --sets {set_name}")
        return []
    texts = read_rows(data / set_name / TEST_FILE).texts
    random.Random(0).shuffle(texts)
    texts = list(islice(cycle(texts), N_TEXTS))
    ours = list(textblend_routes(run[0].folder / MODEL_FILE, texts))
    if not ours:
        raise SystemExit("textblend was installed without its C core: there is nothing to time.")
    return [
        *ours,
        *fasttext_routes(fasttext.folder, texts),
        *model2vec_routes(model2vec.folder, texts),
    ]


def time_routes(routes: Sequence[Route]) -> dict[Route, float]:
    """Return median microseconds per text."""
    seconds = median_seconds([route.run for route in routes], N_ROUNDS)
    return {route: 1e6 * value / N_TEXTS for route, value in zip(routes, seconds, strict=True)}


def table_rows(set_name: str, timings: dict[Route, float]) -> Iterator[list[str]]:
    """Credit each contender with its fastest route. A loop of single calls can serve a batch."""

    def best(contenders: Sequence[str], batched: bool) -> float:
        return min(
            microseconds
            for route, microseconds in timings.items()
            if route.contender in contenders and (batched or not route.batched)
        )

    for contender in dict.fromkeys(route.contender for route in timings):
        row = [set_name, contender]
        for batched in (True, False):
            own = best([contender], batched)
            row += [f"{own:.2f}", f"{best(PEER_TITLES, batched) / own:.1f}×"]
        yield row


def main(arguments: Sequence[str] | None = None) -> None:
    options = make_parser("speed", __doc__, ["trec6", "ag_news", "imdb"]).parse_args(arguments)
    require_data(options.data / name / TEST_FILE for name in options.sets)
    machine = hardware()
    confinement = use_one_core()
    rows: list[list[str]] = []
    for name in options.sets:
        if routes := _routes(options.data, options.work, name):
            notice(f"{name}: timing")
            rows += table_rows(name, time_routes(routes))
    if not rows:
        raise SystemExit("No set has finished models.")
    print_table(
        HEADER,
        rows,
        f"Microseconds per text, median of {N_ROUNDS} rounds of {N_TEXTS:,} texts, in batches of "
        f"{BATCH_SIZE:,} or one per call. Speed-up is over the faster of fastText and model2vec. "
        f"Hardware: {machine}; {confinement}.",
    )


if __name__ == "__main__":
    main()
