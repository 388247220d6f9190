"""Compare prediction with its memory limit: the time that it takes only to read the table rows."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import textblend
from benchmarks.common.measuring import median_seconds
from benchmarks.common.tables import Table, make_table, notice
from benchmarks.timing.calls import BATCH_SIZE, Call, on_each, seconds_per_text
from benchmarks.timing.sets import TimedSet
from textblend.runtime.kernels import encode_texts
from textblend.runtime.ngrams import counted, ngram_buckets
from textblend.runtime.table_model import TableModel
from textblend.runtime.tables import aligned_zeros

LINE = 64
N_ROUNDS = 7
N_RANDOM_LINES = 1_000_000
SPANS = {"256 KiB": 2**18, "4 MiB": 2**22, "16 MiB": 2**24, "512 MiB": 2**29}
PREFETCH_DISTANCES = (0, 64, 256)  # each is tried, and the fastest is reported
HEADER = (
    *("Set", "Tokens a text", "Lines a text", "Different lines, MB", "Head weights"),
    *("Predicting, µs", "Reading alone, µs", "Share of the limit"),
)

Lines = NDArray[np.uint32]


def lines_read(model: TableModel, texts: list[str]) -> tuple[Lines, int]:
    """The cache lines of the tables that these texts need, in order, and the number of tokens.

    A token needs its row of filter products and, unless they are skipped as repeats, its rows of
    the token table and the n-gram table. Lines are numbered as if each table followed the last.
    """
    tables, orders = model.tables, model.tables.ngram_orders
    ids, offsets = encode_texts(model.student.tokeniser, texts)
    is_added = np.ones((len(ids), 1 + len(orders)), np.bool_)
    if tables.damps_repeats:
        is_added = counted(ids, offsets, orders)
    lookups = [(tables.rows, ids[:, None], True)]
    if tables.has_token_rows:
        lookups.append((tables.token_table, ids[:, None], is_added[:, :1]))
    if orders:
        buckets = ngram_buckets(ids, offsets, orders, tables.ngram_bits)
        lookups.append((tables.ngram_table, buckets, is_added[:, 1:]))

    lines, is_read, n_before = [], [], 0
    for table, rows, is_wanted in lookups:
        size = table[0].nbytes
        first, last = rows * size // LINE, ((rows + 1) * size - 1) // LINE  # a row may straddle
        for step in range(int((last - first).max()) + 1):
            lines.append(n_before + first + step)
            is_read.append(is_wanted & (first + step <= last))
        n_before += -(-table.nbytes // LINE)
    return np.hstack(lines)[np.hstack(is_read)].astype(np.uint32), len(ids)


def _compile(folder: str) -> Callable[..., int]:
    library, source = Path(folder, "limit.so"), Path(__file__).with_name("limit.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    read_lines = ctypes.CDLL(str(library)).read_lines
    read_lines.argtypes = [*[np.ctypeslib.ndpointer(flags="C")] * 2, *[ctypes.c_size_t] * 2]
    return read_lines


def _readers(read_lines: Callable[..., int], lines: Lines) -> Iterator[Callable[[], int]]:
    memory = aligned_zeros(((int(lines.max()) + 1) * LINE,), np.dtype(np.uint8))
    memory[:] = 1  # untouched pages would all be one page of zeros
    for ahead in PREFETCH_DISTANCES:
        yield partial(read_lines, memory, lines, lines.size, ahead)


def _reading_seconds(read_lines: Callable[..., int], lines: Lines) -> float:
    return min(median_seconds(list(_readers(read_lines, lines)), N_ROUNDS))


def _bandwidth(read_lines: Callable[..., int], n_bytes: int) -> float:
    lines = np.random.default_rng(0).integers(n_bytes // LINE, size=N_RANDOM_LINES, dtype=np.uint32)
    return lines.size * LINE / _reading_seconds(read_lines, lines)


def _row(read_lines: Callable[..., int], timed: TimedSet) -> list[str]:
    model, texts = textblend.load(timed.student), timed.texts
    assert isinstance(model, TableModel)
    lines, n_tokens = lines_read(model, texts)
    call = Call(partial(on_each, model.predict), texts, BATCH_SIZE)
    [predicting] = seconds_per_text([call], N_ROUNDS)
    reading = _reading_seconds(read_lines, lines) / len(texts)
    return [
        timed.name,
        *(f"{total / len(texts):,.0f}" for total in (n_tokens, lines.size)),
        f"{np.count_nonzero(np.bincount(lines)) * LINE / 1e6:.1f}",
        f"{model.tables.head.size:,}",
        *(f"{1e6 * seconds:.2f}" for seconds in (predicting, reading)),
        f"{reading / predicting:.0%}",
    ]


def limit_table(sets: Sequence[TimedSet], conditions: str) -> Table | None:
    if not shutil.which("cc"):
        notice("Leaving out the limit: measuring it needs a C compiler named cc.")
        return None
    notice("Timing the memory limit")
    with tempfile.TemporaryDirectory() as folder:
        read_lines = _compile(folder)
        rows = [_row(read_lines, timed) for timed in sets]
        speeds = [f"{_bandwidth(read_lines, n) / 1e9:.0f} GB/s in {s}" for s, n in SPANS.items()]
    return make_table(
        HEADER,
        rows,
        f"Times are for a text, in batches. Lines are the {LINE}-byte cache lines of the filters' "
        "table, the token table and the n-gram table, without the repeats that a model skips. "
        "Reading alone is a C loop that is handed their addresses, in the same order, and reads a "
        "byte of each. It is a floor, and leaves out the text, the vocabulary and the head. Every "
        "text multiplies by all the head's weights, so with many labels the limit is arithmetic "
        f"and not memory. On random lines the loop reads {', '.join(speeds)}.",
        [conditions],
    )
