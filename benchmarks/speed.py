"""Time textblend, fastText and model2vec, with the models that `accuracy` trained."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import textblend
from benchmarks.common import synthetic
from benchmarks.common.bandwidth import limit_table
from benchmarks.common.cache import MODEL_FILE, Result, longest_run, peer_run
from benchmarks.common.datasets import TEST_FILE, read_rows, read_splits
from benchmarks.common.measuring import hardware, median_seconds
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.predictors import (
    BATCH_SIZE,
    Predictor,
    batches,
    fasttext_predictors,
    model2vec_predictors,
    textblend_predictors,
)
from benchmarks.common.tables import MISSING, Table, make_table, notice, publish
from benchmarks.peers import fasttext_peer
from textblend.runtime.kernels import available_kernels

N_TEXTS = 5000
N_ROUNDS = 9
N_LATENCY_ROUNDS = 3
CYRILLIC_SET = "ag_news"
TABLES = ("threads", "peers", "command", "limit")
PEER_TITLES = ("fastText", "model2vec")
HEADER = ("Set", "Contender", "Batched, µs", "Speed-up", "One per call, µs", "Speed-up", "p99, µs")


def use_one_core() -> str:
    """Limit this process to one core, and describe how. Call it before importing the peers."""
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


def _comparisons(
    data: Path, work: Path, name: str, student: Path, texts: list[str]
) -> Iterator[tuple[str, list[Predictor]]]:
    """Yield a title and the predictors to time. One dataset is also timed in Cyrillic letters."""
    fasttext, model2vec = (peer_run(work, name, peer) for peer in ("fasttext", "model2vec"))
    tuned = fasttext.read()
    if tuned is None or model2vec.read() is None:
        notice(f"Leaving out {name}: run python -m benchmarks.accuracy --sets {name}")
        return

    def variant(suffix: str, change: Callable[..., Any], word_ngrams: int) -> Path:
        def train(folder: Path) -> Result:
            notice(f"{name}: training fastText, {suffix}")
            splits = change(read_splits(data / name))
            return fasttext_peer.train(splits, folder, [tuned["settings"]], word_ngrams)

        cached = peer_run(work, name, f"fasttext-{suffix}")
        cached.read_or_compute(train)
        return cached.folder

    unigrams = variant("unigrams", lambda splits: splits, 1)
    predictors = [
        *textblend_predictors(student, texts),
        *fasttext_predictors("fastText", fasttext.folder, texts),
        *fasttext_predictors("fastText, no bigrams", unigrams, texts),
        *model2vec_predictors(model2vec.folder, texts),
    ]
    yield name, predictors
    if name == CYRILLIC_SET:
        texts, folder = synthetic.swap_texts(texts), variant("cyrillic", synthetic.swap_splits, 2)
        synthetic.swap_student(student, work / name / "cyrillic.tblend")
        predictors = [
            *textblend_predictors(work / name / "cyrillic.tblend", texts),
            *fasttext_predictors("fastText", folder, texts),
            *model2vec_predictors(model2vec.folder, texts, synthetic.swap_tokenizer),
        ]
        yield f"{name} in Cyrillic", predictors


def _inputs(predictor: Predictor) -> Sequence[Any]:
    """Copy the non-ASCII texts. A str caches its UTF-8 form, which would favour later rounds."""
    texts = [text if text.isascii() else text.encode().decode() for text in predictor.texts]
    return batches(texts) if predictor.batched else texts


def time_predictors(predictors: Sequence[Predictor]) -> dict[Predictor, float]:
    """Return median microseconds per text."""
    inputs = list(map(_inputs, predictors))
    are_ascii = [all(map(str.isascii, predictor.texts)) for predictor in predictors]

    def prepare(index: int) -> None:
        if not are_ascii[index]:
            inputs[index] = _inputs(predictors[index])

    def run(index: int) -> None:
        predictors[index].run(inputs[index])

    seconds = median_seconds([partial(run, i) for i in range(len(predictors))], N_ROUNDS, prepare)
    return {
        predictor: 1e6 * value / N_TEXTS
        for predictor, value in zip(predictors, seconds, strict=True)
    }


def p99(predictor: Predictor) -> float:
    """The 99th percentile of the time of a single call, in microseconds."""
    times: list[int] = []

    def clocked(texts: Sequence[str]) -> Iterator[str]:
        for text in texts:
            start = time.perf_counter_ns()
            yield text
            times.append(time.perf_counter_ns() - start)

    for _ in range(N_LATENCY_ROUNDS):
        predictor.run(clocked(_inputs(predictor)))
    return float(np.percentile(times, 99)) / 1e3


def table_rows(
    set_name: str, timings: dict[Predictor, float], p99s: dict[Predictor, float]
) -> Iterator[list[str]]:
    """Give each contender its best time. For batches, a loop of single calls also counts."""

    def best(contenders: Sequence[str], batched: bool) -> float:
        return min(
            microseconds
            for predictor, microseconds in timings.items()
            if predictor.contender in contenders and (batched or not predictor.batched)
        )

    for contender in dict.fromkeys(predictor.contender for predictor in timings):
        row = [set_name, contender]
        for batched in (True, False):
            own = best([contender], batched)
            row += [f"{own:.2f}", f"{best(PEER_TITLES, batched) / own:.1f}×"]
        tail_latency = min(
            value for predictor, value in p99s.items() if predictor.contender == contender
        )
        yield [*row, f"{tail_latency:.1f}"]


def peers_table(
    data: Path, work: Path, students: dict[str, tuple[Path, list[str]]], conditions: str
) -> Table:
    rows: list[list[str]] = []
    for name, student in students.items():
        for title, predictors in _comparisons(data, work, name, *student):
            notice(f"{title}: timing")
            timings = time_predictors(predictors)
            rows += table_rows(title, timings, {r: p99(r) for r in predictors if not r.batched})
    return make_table(
        HEADER,
        rows,
        f"Microseconds per text, median of {N_ROUNDS} rounds of {N_TEXTS:,} texts, in batches of "
        f"{BATCH_SIZE:,} or one per call. Speed-up is over the faster of fastText, with bigrams, "
        f"and model2vec. p99 is of {N_LATENCY_ROUNDS * N_TEXTS:,} single calls, and includes "
        f"reading the clock. The Cyrillic text is synthetic: it is {CYRILLIC_SET} with each "
        "Latin letter swapped for a Cyrillic one. The vocabularies of textblend and model2vec are "
        f"swapped likewise, and fastText is trained on it.",
        [conditions],
    )


THREAD_CHARACTERS, N_THREAD_ROUNDS = 20_000_000, 7
FILE_BYTES, MAX_FILE_ROWS, N_FILE_ROUNDS = 250_000_000, 1_500_000, 3


def _repeated(texts: list[str], n: int) -> list[str]:
    """Repeat the texts as separate objects, like texts that were read from a file."""
    return [text.encode().decode() for text in islice(cycle(texts), n)]


def _thread_row(path: Path, sample: list[str]) -> list[str]:
    texts = _repeated(sample, THREAD_CHARACTERS * len(sample) // sum(map(len, sample)))
    predict = partial(textblend.load(path).predict_proba, texts)
    one, two = median_seconds([partial(predict, threads=n) for n in (1, 2)], N_THREAD_ROUNDS)
    rates = [f"{len(texts) / seconds:,.0f}" for seconds in (one, two)]
    return [f"{len(texts):,}", *rates, f"{one / two:.2f}×"]


def threads_table(students: Mapping[str, tuple[Path, list[str]]]) -> Table:
    has_two = sys.platform != "linux" or len(os.sched_getaffinity(0)) > 1
    return make_table(
        ("Set", "Texts", "One thread", "Two threads", "Speed-up"),
        [
            [name, *(_thread_row(*student) if has_two else [MISSING] * 4)]
            for name, student in students.items()
        ],
        f"Texts a second in one call of `predict_proba`, median of {N_THREAD_ROUNDS} rounds. "
        "It needs two cores.",
    )


def _command_row(path: Path, sample: list[str], folder: Path) -> list[str]:
    lines = [
        json.dumps({"id": n, "text": text}, ensure_ascii=False).encode() + b"\n"
        for n, text in enumerate(sample)
    ]
    n_rows = min(FILE_BYTES * len(lines) // sum(map(len, lines)), MAX_FILE_ROWS)
    large, small = folder / "large.jsonl", folder / "small.jsonl"
    small.write_bytes(lines[0])
    with large.open("wb") as stream:
        stream.writelines(islice(cycle(lines), n_rows))

    def command(file: Path) -> None:
        arguments = ["-m", "textblend", "predict", path, file, "-o", folder / "results.jsonl"]
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    library = partial(textblend.load(path).predict_proba, _repeated(sample, n_rows))
    runs = [library, partial(command, large), partial(command, small)]
    in_library, whole, start_up = median_seconds(runs, N_FILE_ROUNDS)
    return [
        f"{n_rows:,}",
        f"{large.stat().st_size / 1e6:.0f}",
        *(f"{n_rows / seconds:,.0f}" for seconds in (in_library, whole - start_up)),
        f"{in_library / (whole - start_up):.0%}",
        f"{start_up:.2f}",
    ]


def command_table(students: Mapping[str, tuple[Path, list[str]]], conditions: str) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        rows = [[name, *_command_row(*student, Path(folder))] for name, student in students.items()]
    return make_table(
        ("Set", "Rows", "File, MB", "Library", "Command", "Share", "Start-up, s"),
        rows,
        f"Texts a second on one core, median of {N_FILE_ROUNDS} rounds: `predict_proba` on a list, "
        "and `textblend predict` from a JSON Lines file with an id and a text in each row to "
        "another. The command's start-up, which is its time for one row, is left out of its rate.",
        [conditions],
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("speed", __doc__, ["trec6", "ag_news", "imdb"])
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="default: all")
    options = parser.parse_args(arguments)
    require_data(options.data / name / TEST_FILE for name in options.sets)
    if available_kernels() == ("numpy",):
        raise SystemExit("textblend was installed without its C core: there is nothing to time.")
    students = _students(options.data, options.work, options.sets)
    if not students:
        raise SystemExit("No set has finished models.")
    machine, tables = hardware(), []
    threadpool_limits(1)  # idle BLAS threads spin
    if "threads" in options.only:
        tables.append(threads_table(students))
    conditions = f"{machine}; {use_one_core()}"
    if "peers" in options.only:
        tables.append(peers_table(options.data, options.work, students, conditions))
    if "command" in options.only:
        tables.append(command_table(students, conditions))
    if "limit" in options.only and (limit := limit_table(students, conditions)):
        tables.append(limit)
    publish(options, *tables)


if __name__ == "__main__":
    main()
