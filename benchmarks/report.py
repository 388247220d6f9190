"""Markdown tables, and the hardware they were measured on."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean

MISSING = "–"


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
    """`hardware`, after the GPU if training uses one."""
    import torch  # not for the commands that time predictions

    gpu = f"{torch.cuda.get_device_name()}, " if torch.cuda.is_available() else ""
    return gpu + hardware()


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.1f}"


def percents(shares: Sequence[float]) -> str:
    """The mean and, if there are several, each one."""
    each = f" ({', '.join(map(percent, shares))})" if len(shares) > 1 else ""
    return percent(mean(shares) if shares else None) + each


def minutes(seconds: float) -> str:
    return f"{round(seconds / 60, 1):g}m"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], caption: str) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(f"\n{caption}")


def notice(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
