"""Measuring one run of the real textblend command."""

import shutil
from pathlib import Path

from benchmarks.cells import Result
from benchmarks.process import run_python
from benchmarks.report import hardware, training_hardware


def measure(command: str, *arguments: object, folder: Path) -> Result:
    """Run `textblend COMMAND ARGUMENTS` with a log in `folder`, and stop if it fails."""
    log = folder / f"{command}.log"
    for unfinished in folder.glob("*.checkpoint"):  # a resumed run's time would not be the whole
        shutil.rmtree(unfinished)
    usage = run_python(["-m", "textblend", command, *map(str, arguments)], log)
    if usage.exit_code:
        raise SystemExit(f"textblend {command} stopped with exit code {usage.exit_code}: see {log}")
    machine = training_hardware() if command == "train" else hardware()
    return {"seconds": usage.seconds, "peak_bytes": usage.peak_bytes, "hardware": machine}
