"""Measure how the time and memory of each command grow with ten times the rows."""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from benchmarks.common.cache import MODEL_FILE, CachedRun, Result, longest_run
from benchmarks.common.datasets import TRAIN_FILE, read_rows
from benchmarks.common.measuring import measure
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.synthetic import write_spliced
from benchmarks.common.tables import MISSING, Table, make_table, minutes, notice, publish
from textblend.units import parse_duration

STREAMING_ROWS = (500_000, 5_000_000)
TRAINING_ROWS = (100_000, 1_000_000)
STREAMING_COMMANDS = ("predict", "evaluate")


def streaming_run(work: Path, set_name: str, command: str, n_rows: int) -> CachedRun:
    return CachedRun(work / f"{set_name}-scale" / f"{command}-{n_rows}")


def training_run(work: Path, set_name: str, budget_seconds: float, n_rows: int) -> CachedRun:
    return CachedRun(work / f"{set_name}-scale" / f"train-{n_rows}-{budget_seconds:g}s")


def run_missing(options: argparse.Namespace, set_name: str, scratch: Path) -> None:
    work, budget = options.work, options.time_budget

    @cache
    def rows_file(n_rows: int) -> Path:
        notice(f"{set_name}: splicing {n_rows:,} rows")
        path = scratch / f"{n_rows}.csv"
        write_spliced(read_rows(options.data / set_name / TRAIN_FILE), n_rows, path)
        return path

    def train(n_rows: int, folder: Path) -> Result:
        arguments = [rows_file(n_rows), "-o", folder / MODEL_FILE, "--time-budget", f"{budget:g}s"]
        notice(f"{set_name}: training on {n_rows:,} rows, {minutes(budget)}; see {folder}")
        return measure("train", *arguments, folder=folder)

    def trained(n_rows: int) -> CachedRun:
        cached = training_run(work, set_name, budget, n_rows)
        cached.read_or_compute(partial(train, n_rows))
        return cached

    def stream(command: str, n_rows: int, folder: Path) -> Result:
        run = longest_run(work, set_name)
        model = (run[0] if run else trained(TRAINING_ROWS[0])).folder / MODEL_FILE
        flags = ["-o", scratch / "predictions.jsonl"] if command == "predict" else ["--json"]
        arguments = [model, rows_file(n_rows), *flags]
        notice(f"{set_name}: {command} on {n_rows:,} rows")
        return {**measure(command, *arguments, folder=folder), "model": model.parent.name}

    if options.only != "streaming":
        for n_rows in TRAINING_ROWS:
            trained(n_rows)
    if options.only != "training":
        for n_rows in STREAMING_ROWS:
            for command in STREAMING_COMMANDS:
                cached = streaming_run(work, set_name, command, n_rows)
                cached.read_or_compute(partial(stream, command, n_rows))


def _figures(results: Sequence[Result | None], key: str, show: Callable[[float], str]) -> list[str]:
    """The figure at each of the two sizes, and their ratio."""
    small, large = figures = [result[key] if result else None for result in results]
    ratio = f"{large / small:.2f}" if small and large else MISSING
    return [*(MISSING if figure is None else show(figure) for figure in figures), ratio]


def _table(
    sizes: Sequence[int],
    runs: dict[str, Callable[[int], CachedRun]],
    show_seconds: Callable[[float], str],
    caption: str,
) -> Table:
    rows, machines = [], set()
    for command, run_for in runs.items():
        results = [run_for(n_rows).read() for n_rows in sizes]
        machines |= {result["hardware"] for result in results if result}
        memory = _figures(results, "peak_bytes", lambda n_bytes: f"{n_bytes / 1e6:,.0f} MB")
        rows.append([f"`{command}`, wall time", *_figures(results, "seconds", show_seconds)])
        rows.append([f"`{command}`, peak memory", *memory])
    return make_table(
        ["Command", *(f"{n_rows:,} rows" for n_rows in sizes), "Ratio"],
        rows,
        caption,
        machines,
    )


def _tables(options: argparse.Namespace, set_name: str) -> Iterator[Table]:
    work, budget = options.work, options.time_budget
    source = f"CSV rows spliced from {set_name}."
    if options.only != "training":
        runs = {name: partial(streaming_run, work, set_name, name) for name in STREAMING_COMMANDS}
        yield _table(STREAMING_ROWS, runs, lambda seconds: f"{seconds:.1f} s", source)
    if options.only != "streaming":
        yield _table(
            TRAINING_ROWS,
            {"train": partial(training_run, work, set_name, budget)},
            lambda seconds: f"{seconds:.0f} s ({seconds / budget:.0%})",
            f"{source} Default settings; in brackets, the share of the {minutes(budget)} budget.",
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("scale", __doc__, ["ag_news"])
    parser.add_argument("--time-budget", type=parse_duration, default="5m", help="default: 5m")
    parser.add_argument("--only", choices=["streaming", "training"], help="measure only this table")
    parser.add_argument("--finished", action="store_true", help="only print the cached results")
    options = parser.parse_args(arguments)
    if not options.finished:
        require_data(options.data / name / TRAIN_FILE for name in options.sets)
    tables = []
    for name in options.sets:
        if not options.finished:
            with tempfile.TemporaryDirectory() as scratch:
                run_missing(options, name, Path(scratch))
        tables += _tables(options, name)
    publish(options, *tables)


if __name__ == "__main__":
    main()
