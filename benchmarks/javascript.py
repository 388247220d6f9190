"""Time the npm package under Node beside the native core, with the same models and texts."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import textblend
from benchmarks.common.measuring import hardware, use_one_core
from benchmarks.common.options import CHECKOUT, make_parser, require_data
from benchmarks.common.tables import make_table, notice, publish
from benchmarks.timing.calls import BATCH_SIZE, Call, both_ways
from benchmarks.timing.sets import N_TEXTS, NAMES, budgets, trained_sets
from textblend.runtime.kernels import available_kernels

N_ROUNDS, N_WARMING_ROUNDS = 5, 2  # Node optimises code only once it has run for a while
N_COMPARED = 1000
MAX_CHARACTERS = 4_000_000  # in a round, so that long texts take no more time than the rest
METHODS = {"predict": "predict", "predict_proba": "predictProba"}
HEADER = (
    *("Set", "Call", "Batched: native, µs", "Node, µs", "Ratio"),
    *("One a call: native, µs", "Node, µs", "Ratio"),
)
LOADING = ("Set", "File, MB", "Loading in Node, ms", "Largest difference")


def install_package(folder: Path) -> int:
    """Pack the package, install it in `folder` beside the timer, and return its packed size."""
    if not (npm := shutil.which("npm")):
        raise SystemExit("This benchmark needs Node and npm.")
    run = [npm, "--silent", "--offline"]
    subprocess.run([*run, "pack", CHECKOUT / "js"], cwd=folder, check=True, stdout=subprocess.PIPE)
    [packed] = folder.glob("*.tgz")
    subprocess.run([*run, "install", "--prefix", folder, packed], check=True)
    shutil.copy(Path(__file__).parent / "timing" / "node.mjs", folder)
    return packed.stat().st_size


def _native_seconds(call: Call) -> float:
    inputs = call.inputs()
    start = time.perf_counter()
    call.run(inputs)
    return time.perf_counter() - start


def _cells(rounds: Sequence[tuple[float, float]], n_texts: int) -> Iterator[str]:
    native, node = map(median, zip(*rounds[N_WARMING_ROUNDS:], strict=True))
    yield from (f"{1e6 * seconds / n_texts:.2f}" for seconds in (native, node))
    yield f"{node / native:.1f}×"


def compare(path: Path, texts: list[str], project: Path) -> tuple[list[list[str]], list[str]]:
    """The model's rows of the two tables, without the set's name."""
    model, source = textblend.load(path), project / "texts.json"
    source.write_text(json.dumps(texts, ensure_ascii=False), encoding="utf-8")
    command = ["node", project / "node.mjs", path, source]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def ask(*request: object) -> Any:
            assert node.stdin and node.stdout
            print(json.dumps(request), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        load_seconds, rows = ask("loadSeconds"), []
        for native_method, method in METHODS.items():
            rows.append([f"`{method}`"])
            for call in both_ways(getattr(model, native_method), texts):
                rounds = [
                    (_native_seconds(call), ask("seconds", method, call.batch_size))
                    for _ in range(N_WARMING_ROUNDS + N_ROUNDS)
                ]
                rows[-1] += _cells(rounds, len(texts))
        found = np.array(ask("probabilities", N_COMPARED))
    difference = np.abs(found - model.predict_proba(texts[:N_COMPARED])).max()
    size = path.stat().st_size
    return rows, [f"{size / 1e6:.1f}", f"{1e3 * load_seconds:.0f}", f"{difference:.0e}"]


def main(arguments: Sequence[str] | None = None) -> None:
    options = make_parser("javascript", __doc__, NAMES).parse_args(arguments)
    if (kernel := available_kernels()[-1]) == "numpy":
        raise SystemExit("textblend was installed without its C core: there is nothing to time.")
    if not (sets := trained_sets(options.sets, options.data, options.work)):
        raise SystemExit("No set has finished models.")
    require_data(options.data / each.job.folder / each.job.test_file for each in sets)
    times, loading = [], []
    with tempfile.TemporaryDirectory() as folder:
        n_bytes = install_package(Path(folder))
        version = subprocess.check_output(["node", "--version"], text=True).strip()[1:]
        conditions = [f"{hardware()}, Node {version}; {use_one_core()}"]
        for each in sets:
            notice(f"{each.name}: timing")
            n_texts = MAX_CHARACTERS * N_TEXTS // sum(map(len, each.texts))
            rows, loaded = compare(each.student, each.texts[:n_texts], Path(folder))
            times += [[each.name, *row] for row in rows]
            loading.append([each.name, *loaded])
    speed_caption = (
        f"Microseconds a text, median of {N_ROUNDS} alternating rounds of {N_TEXTS:,} fresh test "
        f"texts or {MAX_CHARACTERS:,} characters, in batches of {BATCH_SIZE:,} or one a call. "
        f"Native is the same call in Python, with the {kernel} kernel. "
        f"The models had a budget of {budgets(sets)}."
    )
    loading_caption = (
        f"The packed package is {n_bytes / 1e3:.0f} kB. Loading is the first `load` of a new "
        "process, and includes compiling the WebAssembly. The difference is from Python, in any "
        f"probability of {N_COMPARED:,} texts."
    )
    publish(
        options,
        make_table(HEADER, times, speed_caption, conditions),
        make_table(LOADING, loading, loading_caption, conditions),
    )


if __name__ == "__main__":
    main()
