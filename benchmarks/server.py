"""Load-test `textblend serve` against fastText behind FastAPI and FastAPI alone, on loopback."""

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
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

from benchmarks.common.cache import MODEL_FILE, Result, longest_run
from benchmarks.common.datasets import SETS, TEST_FILE, TRAIN_FILE, read_rows
from benchmarks.common.options import CHECKOUT, make_parser, require_data
from benchmarks.common.tables import make_table, notice, publish
from benchmarks.peers import fasttext_peer

N_CONNECTIONS = 64
N_BODIES = 1000
PACKAGES = ("fastapi", "fasttext", "httptools", "uvicorn")
OURS, FASTTEXT, BARE = "textblend serve", "fastText behind FastAPI", "FastAPI with no model"
HEADER = (
    *("Texts a request", "Server", "Requests/s", "Against fastText", "Against no model"),
    *("p50, ms", "p99, ms", "p99 against fastText", "Errors", "Memory, MB"),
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


def _load_test(pid: int, url: str, bodies: Path, seconds: int) -> Result:
    """Run wrk. Return its figures, and the server's memory at the start and after each quarter."""
    command = _on_core(
        min(os.sched_getaffinity(0)),
        *("wrk", "-t1", f"-c{N_CONNECTIONS}", f"-d{seconds}s", "--timeout=10s"),
        *("-s", Path(__file__).parent / "common" / "wrk.lua", f"{url}/predict", "--", bodies),
    )
    memory = [_resident_bytes(pid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as wrk:
        for _ in range(4):
            time.sleep(seconds / 4)
            memory.append(_resident_bytes(pid))
        output = wrk.communicate()[0]
    if wrk.returncode:
        raise SystemExit(f"wrk stopped with exit code {wrk.returncode}.")
    return {**json.loads(output.splitlines()[-1]), "memory": memory}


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
            *(f"{rate / results[peer]['per_second']:.2f}×" for peer in (FASTTEXT, BARE)),
            *(f"{result[key]:.1f}" for key in ("p50_ms", "p99_ms")),
            f"{result['p99_ms'] / results[FASTTEXT]['p99_ms']:.2f}×",
            str(result["n_errors"]),
            ", ".join(f"{n_bytes / 1e6:.1f}" for n_bytes in result["memory"]),
        ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("server", __doc__)
    parser.add_argument("--set", choices=SETS, default="ag_news", help="default: ag_news")
    parser.add_argument("--model", type=Path, help="default: the one that `accuracy` trained")
    parser.add_argument("--seconds", type=int, default=60, help="for each row (default: 60)")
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
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        bodies = scratch / "bodies.jsonl"
        servers = {
            OURS: ["textblend", "serve", model.resolve(), "--port", 0],
            FASTTEXT: ["benchmarks.peers.servers", _train_fasttext(data / TRAIN_FILE, scratch)],
            BARE: ["benchmarks.peers.servers"],
        }
        for batch in options.batches:
            _write_bodies(bodies, texts, batch)
            results = {}
            for name, command in servers.items():
                notice(f"{name}: batches of {batch}")
                with _serving(command, scratch / "server.log") as (pid, url):
                    _load_test(pid, url, bodies, max(1, options.seconds // 12))  # to warm it up
                    results[name] = _load_test(pid, url, bodies, options.seconds)
            rows += table_rows(batch, results)
    cores = "a core each" if len(os.sched_getaffinity(0)) > 1 else "one core between them"
    table = make_table(
        HEADER,
        rows,
        f"Test texts of {options.set}, {N_CONNECTIONS} connections for {options.seconds} s after "
        f"a warm-up. The server and wrk have {cores}. Memory is resident size, at the start and "
        "after each quarter. textblend parses HTTP with h11, and the peers with httptools.",
    )
    publish(options, table)


if __name__ == "__main__":
    main()
