"""Load-test `textblend serve` against fastText with and without FastAPI, on loopback."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean, median

from benchmarks.common.cache import MODEL_FILE, Result, longest_run
from benchmarks.common.datasets import SETS, TEST_FILE, TRAIN_FILE, read_rows
from benchmarks.common.options import CHECKOUT, make_parser, require_data
from benchmarks.common.tables import make_table, notice, publish
from benchmarks.peers import fasttext_peer

N_CONNECTIONS = 64
N_BODIES = 1000
N_ROUNDS = 4  # the servers take turns, so that a slow spell of the machine falls on them all
PACKAGES = ("fastapi", "fasttext", "httptools", "uvicorn")
OURS, FASTTEXT = "textblend serve", "fastText behind FastAPI"
PLAIN, NO_MODEL = "fastText with no framework", "FastAPI with no model"
HEADER = (
    *("Texts a request", "Server", "Requests/s", "Against fastText", "Against no model"),
    *("CPU, µs", "p50, ms", "p99, ms", "p99 against fastText", "Errors", "Memory, MB"),
)


def _on_core(core: int, *command: object) -> list[str]:
    return ["taskset", "-c", *map(str, (core, *command))]


@contextmanager
def _serving(arguments: Sequence[object], log: Path) -> Iterator[tuple[int, str]]:
    """Run `python -m ARGUMENTS` as a server, and yield its process id and URL."""
    command = _on_core(max(os.sched_getaffinity(0)), sys.executable, "-m", *arguments)
    environment = {key: value for key, value in os.environ.items() if key != "TEXTBLEND_TOKEN"}
    with log.open("wb") as stream:
        server = subprocess.Popen(command, stderr=stream, cwd=CHECKOUT, env=environment)
    try:
        while not (found := re.search(r"Serving .*at (http://\S+)\n", log.read_text("utf-8"))):
            if server.poll() is not None:
                raise SystemExit(log.read_text("utf-8"))
            time.sleep(0.1)
        yield server.pid, found[1]
    finally:
        server.terminate()
        server.wait()


def _resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _load_test(pid: int, url: str, bodies: Path, seconds: int) -> Result:
    """Run wrk. Return its figures, the server's CPU time, and its memory before and after."""
    command = _on_core(
        min(os.sched_getaffinity(0)),
        *("wrk", "-t1", f"-c{N_CONNECTIONS}", f"-d{seconds}s", "--timeout=10s"),
        *("-s", Path(__file__).parent / "common" / "wrk.lua", f"{url}/predict", "--", bodies),
    )
    memory, start = _resident_bytes(pid), _cpu_seconds(pid)
    wrk = subprocess.run(command, stdout=subprocess.PIPE)
    if wrk.returncode:
        raise SystemExit(f"wrk stopped with exit code {wrk.returncode}.")
    used = {"cpu_seconds": _cpu_seconds(pid) - start, "memory": [memory, _resident_bytes(pid)]}
    return json.loads(wrk.stdout.splitlines()[-1]) | used


def _combined(rounds: list[Result]) -> Result:
    def each(key: str) -> list[float]:
        return [result[key] for result in rounds]

    return {
        "per_second": fmean(each("per_second")),
        "cpu_us": 1e6 * sum(each("cpu_seconds")) / sum(each("n_requests")),
        "p50_ms": median(each("p50_ms")),
        "p99_ms": median(each("p99_ms")),
        "n_errors": sum(each("n_errors")),
        "memory": [rounds[0]["memory"][0], rounds[-1]["memory"][1]],
    }


def _compare(servers: dict[str, tuple[int, str]], bodies: Path, seconds: int) -> dict[str, Result]:
    """Load each server for `seconds` in each round, after a second to warm it up."""
    _, *rounds = (
        {name: _load_test(*server, bodies, length) for name, server in servers.items()}
        for length in (1, *[seconds] * N_ROUNDS)
    )
    return {name: _combined([results[name] for results in rounds]) for name in servers}


def _train_fasttext(data: Path, scratch: Path) -> Path:
    """Train fastText with the sizes that `accuracy` uses. Tuning would not change its speed."""
    import fasttext

    rows, source, path = read_rows(data), scratch / "train.txt", scratch / "fasttext.bin"
    tags = {label: f"__label__{i}" for i, label in enumerate(sorted(set(rows.labels)))}
    pairs = zip(rows.labels, fasttext_peer.tokenise(rows.texts), strict=True)
    source.write_text("".join(f"{tags[label]} {text}\n" for label, text in pairs), "utf-8")
    fasttext.train_supervised(
        str(source), dim=10, wordNgrams=2, epoch=1, thread=fasttext_peer.N_THREADS, verbose=0
    ).save_model(str(path))
    return path


def _write_bodies(path: Path, texts: list[str], batch: int) -> None:
    endless = cycle(random.Random(0).sample(texts, len(texts)))
    lines = (json.dumps({"texts": list(islice(endless, batch))}) + "\n" for _ in range(N_BODIES))
    path.write_text("".join(lines), "utf-8")


def table_rows(batch: int, results: dict[str, Result]) -> Iterator[list[str]]:
    for name, result in results.items():
        rate = result["per_second"]
        yield [
            *(str(batch), name, f"{rate:,.0f}"),
            *(f"{rate / results[peer]['per_second']:.2f}×" for peer in (FASTTEXT, NO_MODEL)),
            f"{result['cpu_us']:,.0f}",
            *(f"{result[key]:.1f}" for key in ("p50_ms", "p99_ms")),
            f"{result['p99_ms'] / results[FASTTEXT]['p99_ms']:.2f}×",
            str(result["n_errors"]),
            " → ".join(f"{n_bytes / 1e6:.1f}" for n_bytes in result["memory"]),
        ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("server", __doc__)
    parser.add_argument("--set", choices=SETS, default="ag_news", help="default: ag_news")
    parser.add_argument("--model", type=Path, help="default: the one that `accuracy` trained")
    parser.add_argument("--seconds", type=int, default=2, help="for each round (default: 2)")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 100], help="default: 1 100")
    options = parser.parse_args(arguments)
    if sys.platform != "linux" or not shutil.which("wrk"):
        raise SystemExit("This needs Linux and wrk: apt-get install wrk")
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise SystemExit(f'This needs {", ".join(missing)}: pip install ".[serve,bench]"')
    data = options.data / options.set
    require_data([data / TRAIN_FILE, data / TEST_FILE])
    if (model := options.model) is None:
        if (run := longest_run(options.work, options.set)) is None:
            raise SystemExit(f"Pass --model, or run benchmarks.accuracy --sets {options.set}")
        model = run[0].folder / MODEL_FILE

    texts, rows = read_rows(data / TEST_FILE).texts, []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        scratch = Path(folder)
        bodies = scratch / "bodies.jsonl"
        peer = _train_fasttext(data / TRAIN_FILE, scratch)
        commands = {
            OURS: ["textblend", "serve", model.resolve(), "--port", 0],
            FASTTEXT: ["benchmarks.peers.servers", "fastapi", peer],
            PLAIN: ["benchmarks.peers.servers", "asgi", peer],
            NO_MODEL: ["benchmarks.peers.servers", "fastapi"],
        }
        servers = {
            name: stack.enter_context(_serving(command, scratch / f"{name}.log"))
            for name, command in commands.items()
        }
        for batch in options.batches:
            notice(f"Batches of {batch}")
            _write_bodies(bodies, texts, batch)
            rows += table_rows(batch, _compare(servers, bodies, options.seconds))
    cores = "a core each" if len(os.sched_getaffinity(0)) > 1 else "one core between them"
    table = make_table(
        HEADER,
        rows,
        f"Test texts of {options.set} from {N_CONNECTIONS} connections, in {N_ROUNDS} rounds of "
        f"{options.seconds} s after a warm-up. The server and wrk have {cores}. Against fastText "
        "means behind FastAPI. CPU is the server's time for a request, latencies are medians "
        "over the rounds, and memory is resident size at the start and the end. All run on "
        "uvicorn with httptools and asyncio. The peers keep no metrics and enforce no limits.",
    )
    publish(options, table)


if __name__ == "__main__":
    main()
