"""Measure the size, load time, memory and training time of the models that `accuracy` trained."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.common.cache import MODEL_FILE, Result, longest_run
from benchmarks.common.datasets import SETS, TEST_FILE
from benchmarks.common.measuring import hardware, run_python
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, make_table, minutes, notice, percent, publish

N_LOADS = 7
HEADER = (
    *("Set", "Test accuracy, %", "File, MB", "Import and load, s", "Predicting, MB"),
    *("Training, GB", "Training time", "Budget"),
)
_TIME_LOAD = """
import sys, time
start = time.perf_counter()
import textblend
textblend.load(sys.argv[1]).predict("The first prediction pays for anything left until then.")
print(time.perf_counter() - start)
"""


def load_seconds(model: Path) -> float:
    command = [sys.executable, "-c", _TIME_LOAD, str(model)]
    return median(float(subprocess.check_output(command)) for _ in range(N_LOADS))


def predicting_peak_bytes(model: Path, test_file: Path) -> int | None:
    """Measure the real `textblend predict` over a whole test file."""
    with tempfile.TemporaryDirectory() as scratch:
        log, output = Path(scratch, "predict.log"), Path(scratch, "predictions.jsonl")
        command = ["-m", "textblend", "predict", str(model), str(test_file), "-o", str(output)]
        usage = run_python(command, log)
        if usage.exit_code:
            raise SystemExit(log.read_text(encoding="utf-8", errors="replace"))
    return usage.peak_bytes


def _scaled(n_bytes: int | None, unit: float, digits: int) -> str:
    return MISSING if n_bytes is None else f"{n_bytes / unit:.{digits}f}"


def _row(model: Path, test_file: Path, result: Result) -> list[str]:
    return [
        percent(result["accuracy"]),
        _scaled(model.stat().st_size, 1e6, 1),
        f"{load_seconds(model):.2f}",
        _scaled(predicting_peak_bytes(model, test_file), 1e6, 0),
        _scaled(result["peak_bytes"], 1e9, 1),
        f"{minutes(result['seconds'])} ({result['seconds'] / result['budget_seconds']:.0%})",
        minutes(result["budget_seconds"]),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    options = make_parser("footprint", __doc__, list(SETS)).parse_args(arguments)
    require_data(options.data / name / TEST_FILE for name in options.sets)
    rows, other_machines = [], set()
    for name in options.sets:
        run = longest_run(options.work, name)
        if run is None:
            notice(f"Leaving out {name}: run python -m benchmarks.accuracy --sets {name}")
            continue
        cached, result = run
        rows.append(
            [name, *_row(cached.folder / MODEL_FILE, options.data / name / TEST_FILE, result)]
        )
        other_machines |= {result["hardware"]} - {hardware()}
    if not rows:
        raise SystemExit("No set has a finished model.")
    table = make_table(
        HEADER,
        rows,
        "Seed 0. Memory is peak resident size."
        + "".join(f" Trained on {machine}." for machine in sorted(other_machines)),
    )
    publish(options, table)


if __name__ == "__main__":
    main()
