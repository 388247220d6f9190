"""Print time and memory at one number of rows and at ten times it. Finished cells are kept."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from benchmarks.cells import MODEL_FILE, Cell, Result, longest_run
from benchmarks.commands import measure
from benchmarks.options import make_parser, require_data
from benchmarks.report import MISSING, hardware, minutes, notice, print_table
from benchmarks.sets import TRAIN_FILE, read_rows
from benchmarks.splicing import write_spliced
from textblend.units import parse_duration

STREAMING_ROWS = (500_000, 5_000_000)
TRAINING_ROWS = (100_000, 1_000_000)
STREAMING_COMMANDS = ("predict", "evaluate")


def streaming_cell(work: Path, set_name: str, command: str, n_rows: int) -> Cell:
    return Cell(work / f"{set_name}-scale" / f"{command}-{n_rows}")


def training_cell(work: Path, set_name: str, budget_seconds: float, n_rows: int) -> Cell:
    return Cell(work / f"{set_name}-scale" / f"train-{n_rows}-{budget_seconds:g}s")


def fill(options: argparse.Namespace, set_name: str, scratch: Path) -> None:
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

    def trained(n_rows: int) -> Cell:
        cell = training_cell(work, set_name, budget, n_rows)
        cell.fill(partial(train, n_rows))
        return cell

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
                cell = streaming_cell(work, set_name, command, n_rows)
                cell.fill(partial(stream, command, n_rows))


def _figures(results: Sequence[Result | None], key: str, show: Callable[[float], str]) -> list[str]:
    """The figure at each of the two sizes, and their ratio."""
    small, large = figures = [result[key] if result else None for result in results]
    ratio = f"{large / small:.2f}" if small and large else MISSING
    return [*(MISSING if figure is None else show(figure) for figure in figures), ratio]


def _print_sizes(
    sizes: Sequence[int],
    cells: dict[str, Callable[[int], Cell]],
    show_seconds: Callable[[float], str],
    caption: str,
) -> None:
    rows, machines = [], set()
    for command, cell in cells.items():
        results = [cell(n_rows).read() for n_rows in sizes]
        machines |= {result["hardware"] for result in results if result}
        memory = _figures(results, "peak_bytes", lambda n_bytes: f"{n_bytes / 1e6:,.0f} MB")
        rows.append([f"`{command}`, wall time", *_figures(results, "seconds", show_seconds)])
        rows.append([f"`{command}`, peak memory", *memory])
    print_table(
        ["Command", *(f"{n_rows:,} rows" for n_rows in sizes), "Ratio"],
        rows,
        f"{caption} Hardware: {'; '.join(sorted(machines) or [hardware()])}.\n",
    )


def print_set(options: argparse.Namespace, set_name: str) -> None:
    work, budget = options.work, options.time_budget
    source = f"CSV rows spliced from {set_name}."
    if options.only != "training":
        cells = {name: partial(streaming_cell, work, set_name, name) for name in STREAMING_COMMANDS}
        _print_sizes(STREAMING_ROWS, cells, lambda seconds: f"{seconds:.1f} s", source)
    if options.only != "streaming":
        _print_sizes(
            TRAINING_ROWS,
            {"train": partial(training_cell, work, set_name, budget)},
            lambda seconds: f"{seconds:.0f} s ({seconds / budget:.0%})",
            f"{source} Default settings; in brackets, the share of the {minutes(budget)} budget.",
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("scale", __doc__, ["ag_news"])
    parser.add_argument("--time-budget", type=parse_duration, default="5m", help="default: 5m")
    parser.add_argument("--only", choices=["streaming", "training"], help="just this table")
    parser.add_argument("--finished", action="store_true", help="print what is finished, and stop")
    options = parser.parse_args(arguments)
    if not options.finished:
        require_data(options.data / name / TRAIN_FILE for name in options.sets)
    for name in options.sets:
        if not options.finished:
            with tempfile.TemporaryDirectory() as scratch:
                fill(options, name, Path(scratch))
        print_set(options, name)


if __name__ == "__main__":
    main()
