"""Two threads against one, and `textblend predict` against the library."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import textblend
from benchmarks.report import MISSING, print_table
from benchmarks.turns import median_seconds

THREAD_CHARACTERS, N_THREAD_ROUNDS = 20_000_000, 7
FILE_BYTES, MAX_FILE_ROWS, N_FILE_ROUNDS = 250_000_000, 1_500_000, 3


def _repeated(texts: list[str], n: int) -> list[str]:
    """Each in memory of its own, as texts that were read from somewhere are."""
    return [text.encode().decode() for text in islice(cycle(texts), n)]


def _thread_row(path: Path, sample: list[str]) -> list[str]:
    texts = _repeated(sample, THREAD_CHARACTERS * len(sample) // sum(map(len, sample)))
    predict = partial(textblend.load(path).predict_proba, texts)
    one, two = median_seconds([partial(predict, threads=n) for n in (1, 2)], N_THREAD_ROUNDS)
    rates = [f"{len(texts) / seconds:,.0f}" for seconds in (one, two)]
    return [f"{len(texts):,}", *rates, f"{one / two:.2f}×"]


def print_threads(students: Mapping[str, tuple[Path, list[str]]]) -> None:
    has_two = sys.platform != "linux" or len(os.sched_getaffinity(0)) > 1
    print_table(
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


def print_command(students: Mapping[str, tuple[Path, list[str]]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [[name, *_command_row(*student, Path(folder))] for name, student in students.items()]
    print_table(
        ("Set", "Rows", "File, MB", "Library", "Command", "Share", "Start-up, s"),
        rows,
        f"Texts a second on one core, median of {N_FILE_ROUNDS} rounds: `predict_proba` on a list, "
        "and `textblend predict` from a JSON Lines file with an id and a text in each row to "
        "another. The command's start-up, which is its time for one row, is left out of its rate.",
    )
