"""Time textblend, fastText and model2vec, with the models that `accuracy` trained."""

import os
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import cyrillic
from benchmarks.cells import MODEL_FILE, Result, longest_run, peer_cell
from benchmarks.limit import print_limit
from benchmarks.options import make_parser, require_data
from benchmarks.peers import ngram_vectors
from benchmarks.report import hardware, notice, print_table
from benchmarks.routes import (
    BATCH_SIZE,
    Route,
    batches,
    fasttext_routes,
    model2vec_routes,
    textblend_routes,
)
from benchmarks.sets import TEST_FILE, read_rows, read_splits
from benchmarks.throughput import print_command, print_threads
from benchmarks.turns import median_seconds
from textblend.runtime.kernels import available_kernels

N_TEXTS = 5000
N_ROUNDS = 9
N_LATENCY_ROUNDS = 3
CYRILLIC_SET = "ag_news"
PARTS = ("threads", "peers", "command", "limit")
PEER_TITLES = ("fastText", "model2vec")
HEADER = ("Set", "Contender", "Batched, µs", "Speed-up", "One per call, µs", "Speed-up", "p99, µs")


def use_one_core() -> str:
    """Confine this process, before the peers' libraries start their threads, and say how."""
    os.environ.update(RAYON_NUM_THREADS="1", OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    threadpool_limits(1)  # NumPy's BLAS is already loaded
    if sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        return "one thread pinned to one core"
    return "one thread, not pinned"


def _students(data: Path, work: Path, sets: Sequence[str]) -> dict[str, tuple[Path, list[str]]]:
    """Each set's model file and its sample of texts."""
    students = {}
    for name in sets:
        if run := longest_run(work, name):
            texts = read_rows(data / name / TEST_FILE).texts
            random.Random(0).shuffle(texts)
            students[name] = run[0].folder / MODEL_FILE, list(islice(cycle(texts), N_TEXTS))
        else:
            notice(f"Leaving out {name}: run python -m benchmarks.accuracy --sets {name}")
    return students


def _lineups(
    data: Path, work: Path, name: str, student: Path, texts: list[str]
) -> Iterator[tuple[str, list[Route]]]:
    """The set's contenders, and for one set the same in Cyrillic letters."""
    fasttext, model2vec = (peer_cell(work, name, peer) for peer in ("fasttext", "model2vec"))
    tuned = fasttext.read()
    if tuned is None or model2vec.read() is None:
        notice(f"Leaving out {name}: run python -m benchmarks.accuracy --sets {name}")
        return

    def variant(suffix: str, change: Callable[..., Any], word_ngrams: int) -> Path:
        def train(folder: Path) -> Result:
            notice(f"{name}: training fastText, {suffix}")
            splits = change(read_splits(data / name))
            return ngram_vectors.train(splits, folder, [tuned["settings"]], word_ngrams)

        cell = peer_cell(work, name, f"fasttext-{suffix}")
        cell.fill(train)
        return cell.folder

    unigrams = variant("unigrams", lambda splits: splits, 1)
    routes = [
        *textblend_routes(student, texts),
        *fasttext_routes("fastText", fasttext.folder, texts),
        *fasttext_routes("fastText, no bigrams", unigrams, texts),
        *model2vec_routes(model2vec.folder, texts),
    ]
    yield name, routes
    if name == CYRILLIC_SET:
        texts, folder = cyrillic.swap_texts(texts), variant("cyrillic", cyrillic.swap_splits, 2)
        cyrillic.swap_student(student, work / name / "cyrillic.tblend")
        routes = [
            *textblend_routes(work / name / "cyrillic.tblend", texts),
            *fasttext_routes("fastText", folder, texts),
            *model2vec_routes(model2vec.folder, texts, cyrillic.swap_tokenizer),
        ]
        yield f"{name} in Cyrillic", routes


def _inputs(route: Route) -> Sequence[Any]:
    """A str keeps its UTF-8 form once that has been asked for, so each turn needs new ones."""
    texts = [text if text.isascii() else text.encode().decode() for text in route.texts]
    return batches(texts) if route.batched else texts


def time_routes(routes: Sequence[Route]) -> dict[Route, float]:
    """Return median microseconds per text."""
    inputs = list(map(_inputs, routes))
    are_ascii = [all(map(str.isascii, route.texts)) for route in routes]

    def prepare(index: int) -> None:
        if not are_ascii[index]:
            inputs[index] = _inputs(routes[index])

    def run(index: int) -> None:
        routes[index].run(inputs[index])

    seconds = median_seconds([partial(run, i) for i in range(len(routes))], N_ROUNDS, prepare)
    return {route: 1e6 * value / N_TEXTS for route, value in zip(routes, seconds, strict=True)}


def p99(route: Route) -> float:
    """Of single calls, in microseconds. The clock is read whenever the route takes a text."""
    times: list[int] = []

    def clocked(texts: Sequence[str]) -> Iterator[str]:
        for text in texts:
            start = time.perf_counter_ns()
            yield text
            times.append(time.perf_counter_ns() - start)

    for _ in range(N_LATENCY_ROUNDS):
        route.run(clocked(_inputs(route)))
    return float(np.percentile(times, 99)) / 1e3


def table_rows(
    set_name: str, timings: dict[Route, float], tails: dict[Route, float]
) -> Iterator[list[str]]:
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
        tail = min(value for route, value in tails.items() if route.contender == contender)
        yield [*row, f"{tail:.1f}"]


def _print_peers(
    data: Path, work: Path, students: dict[str, tuple[Path, list[str]]], conditions: str
) -> None:
    rows: list[list[str]] = []
    for name, student in students.items():
        for title, routes in _lineups(data, work, name, *student):
            notice(f"{title}: timing")
            timings = time_routes(routes)
            rows += table_rows(title, timings, {r: p99(r) for r in routes if not r.batched})
    print_table(
        HEADER,
        rows,
        f"Microseconds per text, median of {N_ROUNDS} rounds of {N_TEXTS:,} texts, in batches of "
        f"{BATCH_SIZE:,} or one per call. Speed-up is over the faster of fastText, with bigrams, "
        f"and model2vec. p99 is of {N_LATENCY_ROUNDS * N_TEXTS:,} single calls, and includes "
        f"reading the clock. The Cyrillic text is no language: it is {CYRILLIC_SET} with each "
        "Latin letter swapped for a Cyrillic one. The vocabularies of textblend and model2vec are "
        f"swapped likewise, and fastText is trained on it. Hardware: {conditions}.",
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("speed", __doc__, ["trec6", "ag_news", "imdb"])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    options = parser.parse_args(arguments)
    require_data(options.data / name / TEST_FILE for name in options.sets)
    if available_kernels() == ("numpy",):
        raise SystemExit("textblend was installed without its C core: there is nothing to time.")
    students = _students(options.data, options.work, options.sets)
    if not students:
        raise SystemExit("No set has finished models.")
    machine = hardware()
    threadpool_limits(1)  # idle BLAS threads spin
    if "threads" in options.only:
        print_threads(students)
        print()
    conditions = f"{machine}; {use_one_core()}"
    if "peers" in options.only:
        _print_peers(options.data, options.work, students, conditions)
        print()
    if "command" in options.only:
        print_command(students)
        print()
    if "limit" in options.only:
        print_limit(students)


if __name__ == "__main__":
    main()
