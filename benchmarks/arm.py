"""Count the instructions that the NEON and baseline kernels execute on an emulated Arm core."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common.options import CHECKOUT, make_parser, require_data
from benchmarks.common.tables import make_table, publish
from benchmarks.timing.sets import NAMES, TimedSet, trained_sets

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
CORE = CHECKOUT / "native" / "src"
N_TEXTS = 30


def build(folder: Path) -> None:
    sources = [Path(__file__).parent / "timing" / "arm.c", *CORE.rglob("*.c")]
    heap = [f"-D{name}=heap_{name}" for name in ("malloc", "calloc", "realloc", "free")]
    flags = ["-std=c11", "-O3", "-static", "-U__linux__", *heap]  # on Linux it would also use mmap
    subprocess.run(
        [COMPILER, *flags, "-I", CORE, *sources, "-lm", "-o", folder / "arm"], check=True
    )


def count_instructions(folder: Path, kernel: str, n_texts: int) -> int:
    """The emulator lists each block of code when it first meets it, and logs each run of it."""
    command = [EMULATOR, "-d", "in_asm,exec,nochain", "-D", "trace", "arm", kernel, str(n_texts)]
    subprocess.run(command, cwd=folder, check=True)
    trace = (folder / "trace").read_text()
    listings = re.findall(r"^IN:.*\n((?:0x.*\n)+)", trace, re.MULTILINE)
    if not listings or "OBJD" in trace:
        raise SystemExit(f"This {EMULATOR} was built without a disassembler.")
    sizes = {int(listing.partition(":")[0], 16): listing.count("\n") for listing in listings}
    runs = Counter(re.findall(r"^Trace [^/]*/(\w+)/", trace, re.MULTILINE))
    return sum(sizes[int(address, 16)] * count for address, count in runs.items())


def set_row(each: TimedSet, folder: Path) -> list[str]:
    shutil.copyfile(each.student, folder / "model")
    texts = [text.encode() for text in each.texts[:N_TEXTS]]
    (folder / "texts").write_bytes(b"".join(len(t).to_bytes(4, "little") + t for t in texts))
    subprocess.run([EMULATOR, "arm", "open"], cwd=folder, check=True)
    baseline, neon = (
        count_instructions(folder, kernel, N_TEXTS) - count_instructions(folder, kernel, 0)
        for kernel in ("baseline", "neon")
    )
    counts = (f"{total / N_TEXTS:,.0f}" for total in (sum(map(len, texts)), baseline, neon))
    return [each.name, *counts, f"{baseline / neon:.2f}×"]


def version(program: str) -> str:
    return subprocess.check_output([program, "--version"], text=True).splitlines()[0]


def main(arguments: Sequence[str] | None = None) -> None:
    options = make_parser("arm", __doc__, NAMES).parse_args(arguments)
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        raise SystemExit(f"This needs {COMPILER} and {EMULATOR}.")
    sets = trained_sets(options.sets, options.data, options.work)
    require_data(options.data / each.job.folder / each.job.test_file for each in sets)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        rows = [set_row(each, Path(folder)) for each in sets]
    table = make_table(
        ("Set", "Bytes", "Baseline", "NEON", "Ratio"),
        rows,
        f"Instructions executed per text by `tb_predict`, the mean over {N_TEXTS} test texts. The "
        "baseline kernel is plain C, which the compiler vectorises where it can.",
        [f"{version(EMULATOR).partition(' (')[0]}, with {version(COMPILER)}"],
    )
    publish(options, table)


if __name__ == "__main__":
    main()
