"""Running Python in a child process and measuring its wall time and peak memory.

On Linux a process's peak memory starts at that of its parent. This module therefore runs itself as
a small launcher between the benchmark, which may have grown large, and the process it measures.
"""

import json
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    exit_code: int
    seconds: float
    peak_bytes: int | None  # resident; None on Windows, which has no getrusage


def run_python(arguments: list[str], log: Path) -> Usage:
    """Run `python ARGUMENTS` with both of its output streams written to `log`."""
    with log.open("wb") as stream:
        launcher = subprocess.run(
            [sys.executable, "-P", __file__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stream,
            check=True,
        )
    return Usage(**json.loads(launcher.stdout))


def _launch(arguments: list[str]) -> Usage:
    start = time.perf_counter()
    exit_code = subprocess.call([sys.executable, *arguments], stdout=sys.stderr)
    seconds = time.perf_counter() - start
    peak_bytes = None
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    return Usage(exit_code, seconds, peak_bytes)


if __name__ == "__main__":
    print(json.dumps(asdict(_launch(sys.argv[1:]))))
