"""Time `textblend predict` locally and on Ray, and estimate the cost of a billion documents."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from itertools import cycle, islice, zip_longest
from pathlib import Path
from statistics import mean, median

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common.cache import MODEL_FILE, longest_run
from benchmarks.common.datasets import TEST_FILE, read_rows
from benchmarks.common.measuring import measure
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import make_table, notice, publish

ENGINES = ("local", "ray")
FORMATS = ("parquet", "jsonl")
HEADER = (
    *("Set", "Characters", "Shards", "Engine", "Cores", "Start-up, s", "Documents/s"),
    *("Core-hours a billion", "Cost of a billion"),
)


def write_shards(folder: Path, texts: Sequence[str], format: str, n_shards: int, n_rows: int):
    folder.mkdir()
    stream = cycle(texts)
    for index in range(n_shards):
        path, part = folder / f"{index:05}.{format}", list(islice(stream, n_rows))
        if format == "parquet":  # a dictionary would store each repeated text only once
            pq.write_table(pa.table({"text": part}), path, use_dictionary=False)
        else:
            path.write_text("".join(json.dumps({"text": text}) + "\n" for text in part))


def rate(n_extra_rows: int, seconds: float, start_up: float) -> float:
    if seconds < 1.2 * start_up:
        raise SystemExit("The run took little longer than starting up. Raise --rows or --shards.")
    return n_extra_rows / (seconds - start_up)


def core_hours_a_billion(documents_a_second: float, n_cores: int) -> float:
    return 1e9 / documents_a_second * n_cores / 3600


def _seconds(model: Path, shards: Path, engine: str, format: str) -> float:
    output = shards.with_name(f"{engine}.{format}")
    shutil.rmtree(output, ignore_errors=True)  # or finished shards would be skipped
    arguments = [model, shards, "--engine", engine, "-o", output]
    return measure("predict", *arguments, folder=shards.parent)["seconds"]


def _rows(paths: Sequence[Path]):
    for path in paths:
        if path.suffix == ".parquet":
            for batch in pq.ParquetFile(path).iter_batches():
                yield from batch.to_pylist()
        else:
            with path.open("rb") as lines:
                yield from lines


def _check_equal(folder: Path, format: str) -> None:
    parts = sorted((folder / f"ray.{format}").glob(f"*.{format}"))
    if any(a != b for a, b in zip_longest(_rows([folder / f"local.{format}"]), _rows(parts))):
        raise SystemExit("The two engines wrote different rows.")


def _table_rows(options, name: str, model: Path, format: str, folder: Path) -> list[list[str]]:
    texts = read_rows(options.data / name / TEST_FILE).texts
    n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    n_cores = min(n_cores, options.shards)
    write_shards(folder / "tiny", texts, format, n_cores, 1)
    write_shards(folder / "full", texts, format, options.shards, options.rows)
    times = {(size, engine): [] for size in ("tiny", "full") for engine in ENGINES}
    for _ in range(options.rounds):
        for size, engine in times:
            times[size, engine].append(_seconds(model, folder / size, engine, format))
    _check_equal(folder, format)
    rows = []
    for engine, cores in zip(ENGINES, (1, n_cores), strict=True):
        start_up, seconds = (median(times[size, engine]) for size in ("tiny", "full"))
        speed = rate(options.shards * options.rows - n_cores, seconds, start_up)
        hours = core_hours_a_billion(speed, cores)
        figures = (
            f"{start_up:.1f}",
            f"{speed:,.0f}",
            f"{hours:.1f}",
            f"${hours * options.price:.2f}",
        )
        rows.append([name, f"{mean(map(len, texts)):,.0f}", format, engine, str(cores), *figures])
    return rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("cluster", __doc__, ["ag_news", "imdb"])
    parser.add_argument("--price", type=float, default=0.04, help="$ a core-hour (default: 0.04)")
    parser.add_argument("--model", type=Path, help="default: the one that `accuracy` trained")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--shards", type=int, default=8, help="default: 8")
    parser.add_argument("--rows", type=int, default=200_000, help="in a shard (default: 200000)")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    options = parser.parse_args(arguments)
    require_data(options.data / name / TEST_FILE for name in options.sets)
    options.work.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in options.sets:
        if not (run := longest_run(options.work, name)) and not options.model:
            raise SystemExit(f"Pass --model, or run python -m benchmarks.accuracy --sets {name}")
        model = options.model or run[0].folder / MODEL_FILE
        for format in options.formats:
            notice(f"{name}: timing {format}")
            folder = Path(tempfile.mkdtemp(prefix="cluster-", dir=options.work))
            rows += _table_rows(options, name, model, format, folder)
            shutil.rmtree(folder)  # after a failure it stays, with the log
    table = make_table(
        HEADER,
        rows,
        f"The whole command, from {options.shards} shards of {options.rows:,} test texts on a "
        f"local disk to results in the same format; median of {options.rounds}. Start-up is a run "
        "on one row for each worker, and throughput leaves it out. Ray's cores also run Ray "
        f"itself. Cost is at ${options.price:g} a core-hour, with nothing for storage or transfer.",
    )
    publish(options, table)


if __name__ == "__main__":
    main()
