"""Measure time and peak memory, and describe the machine that they were measured on."""

import gc
import json
import os
import platform
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.common.cache import Result

# On Linux a process's peak memory starts at that of its parent, and the benchmark may have grown
# large. So the process to be measured is started by this small one.
_LAUNCHER = """
import json, subprocess, sys, time
start = time.perf_counter()
exit_code = subprocess.call([sys.executable, *sys.argv[1:]], stdout=sys.stderr)
seconds, peak_bytes = time.perf_counter() - start, None
if sys.platform != "win32":
    import resource
    unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
print(json.dumps([exit_code, seconds, peak_bytes]))
"""


@dataclass(frozen=True)
class Usage:
    exit_code: int
    seconds: float
    peak_bytes: int | None  # resident; None on Windows, which has no getrusage


def run_python(arguments: list[str], log: Path) -> Usage:
    """Run `python ARGUMENTS` with both of its output streams written to `log`."""
    with log.open("wb") as stream:
        launcher = subprocess.run(
            [sys.executable, "-P", "-c", _LAUNCHER, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stream,
            check=True,
        )
    return Usage(*json.loads(launcher.stdout))


def measure(command: str, *arguments: object, folder: Path) -> Result:
    """Time `textblend COMMAND ARGUMENTS`, with a log in `folder`. Exit if the command fails."""
    log = folder / f"{command}.log"
    for unfinished in folder.glob("*.checkpoint"):  # resuming would hide part of the time
        shutil.rmtree(unfinished)
    usage = run_python(["-m", "textblend", command, *map(str, arguments)], log)
    if usage.exit_code:
        raise SystemExit(f"textblend {command} stopped with exit code {usage.exit_code}: see {log}")
    machine = training_hardware() if command == "train" else hardware()
    return {"seconds": usage.seconds, "peak_bytes": usage.peak_bytes, "hardware": machine}


def median_seconds(
    functions: Sequence[Callable[[], object]],
    n_rounds: int,
    prepare: Callable[[int], object] = lambda index: None,
) -> list[float]:
    """Return the median time of each function, after one call to warm it up.

    Each round calls the functions in a new random order, so that a drift in the machine's speed
    affects them alike. `prepare` gets a function's index before each call, and is not timed.
    """
    seconds: list[list[float]] = [[] for _ in functions]
    order = random.Random(0)
    gc.collect()
    gc.freeze()  # or a collection would charge one function for scanning the others' objects
    for index, function in enumerate(functions):
        prepare(index)
        function()
    for _ in range(n_rounds):
        for index in order.sample(range(len(functions)), len(functions)):
            prepare(index)
            start = time.perf_counter()
            functions[index]()
            seconds[index].append(time.perf_counter() - start)
    gc.unfreeze()
    return list(map(median, seconds))


def use_one_core() -> str:
    """Limit this process to one core, and describe how. Call it before importing the peers."""
    from threadpoolctl import threadpool_limits

    os.environ.update(RAYON_NUM_THREADS="1", OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    threadpool_limits(1)  # NumPy's BLAS is already loaded
    if sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        return "one thread pinned to one core"
    return "one thread, not pinned"


def hardware() -> str:
    """Name the processor, the cores this process may use, the system and the Python."""
    processor = platform.processor() or platform.machine()
    n_cores = os.cpu_count()
    if sys.platform == "linux":
        n_cores = len(os.sched_getaffinity(0))
        description = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        if name := re.search(r"^model name\s*: (.+)", description, re.MULTILINE):
            processor = name[1]
        if "amx_bf16" in description:
            processor += " with AMX"
        elif "avx512bw" in description:
            processor += " with AVX-512"
    return (
        f"{processor}, {n_cores} core{'' if n_cores == 1 else 's'}, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )


def training_hardware() -> str:
    """As `hardware`, but also naming the GPU if there is one."""
    import torch  # here, so that timing predictions does not load it

    gpu = f"{torch.cuda.get_device_name()}, " if torch.cuda.is_available() else ""
    return gpu + hardware()
