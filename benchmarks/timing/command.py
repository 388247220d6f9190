"""`textblend predict` from file to file, against the library on a list of the same texts."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import textblend
from benchmarks.common.measuring import median_seconds
from benchmarks.common.tables import Table, make_table, notice
from benchmarks.timing.calls import fresh_strings, texts_lasting
from benchmarks.timing.sets import TimedSet

N_ROUNDS = 3
LIBRARY_SECONDS = 0.4  # for a file's texts; with much less, the start-up's noise would show
HEADER = (
    *("Set", "Rows", "File, MB", "Command", "`predict_proba`", "Share"),
    *("`predict`", "Share", "Start-up, s"),
)


def _write(path: Path, texts: Sequence[str]) -> Path:
    quoted = {text: json.dumps(text, ensure_ascii=False) for text in set(texts)}
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(f'{{"id": {n}, "text": {quoted[t]}}}\n' for n, t in enumerate(texts))
    return path


def table_row(timed: TimedSet, folder: Path) -> list[str]:
    notice(f"{timed.name}: timing the command")
    model, output = textblend.load(timed.student), folder / "results.jsonl"
    texts = texts_lasting(LIBRARY_SECONDS, model.predict_proba, timed.texts)
    large, small = _write(folder / "large.jsonl", texts), _write(folder / "small.jsonl", texts[:1])
    fresh: list[str] = []

    def command(file: Path) -> None:
        arguments = ["-m", "textblend", "predict", timed.student, file, "-o", output]
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    def prepare(index: int) -> None:
        output.unlink(missing_ok=True)
        if index < len(library):
            fresh[:] = fresh_strings(texts)

    library = [partial(model.predict_proba, fresh), partial(model.predict, fresh)]
    runs = [*library, partial(command, large), partial(command, small)]
    *in_library, whole, start_up = median_seconds(runs, N_ROUNDS, prepare)
    row = [timed.name, f"{len(texts):,}", f"{large.stat().st_size / 1e6:.0f}"]
    row.append(f"{len(texts) / (whole - start_up):,.0f}")
    for seconds in in_library:
        row += [f"{len(texts) / seconds:,.0f}", f"{seconds / (whole - start_up):.0%}"]
    return [*row, f"{start_up:.2f}"]


def command_table(sets: Sequence[TimedSet], conditions: str) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        rows = [table_row(timed, Path(folder)) for timed in sets]
    return make_table(
        HEADER,
        rows,
        f"Texts a second, median of {N_ROUNDS} rounds. The command is `textblend predict`, from a "
        "JSON Lines file with an id and a text in each row to another. It writes labels with their "
        "probabilities, which `predict` does not work out. Each share is the command's rate over "
        "that of the method before it, on a list. The command's start-up, which is its time for "
        "one row, is left out of its rate.",
        [conditions],
    )
