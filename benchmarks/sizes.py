"""Compare the best student that fits in 1 MB with the default one."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import textblend
from benchmarks.common.cache import MODEL_FILE, CachedRun, Result
from benchmarks.common.datasets import TEST_FILE, TRAIN_FILE, read_rows
from benchmarks.common.measuring import measure
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import make_table, minutes, notice, percent, publish
from textblend.units import parse_duration

LIMIT, DEFAULT = "1MB", "default"
TEACHER_FILE = "teacher.tblend"
BUDGET_SECONDS = 360.0


def size_run(work: Path, set_name: str, budget_seconds: float, name: str) -> CachedRun:
    return CachedRun(work / set_name / f"size-{name}-{budget_seconds:g}s")


def _train(source: Path, flags: Sequence[object], folder: Path) -> Result:
    notice(f"{source.name}: training; see {folder}")
    path = folder / MODEL_FILE
    usage = measure("train", source / TRAIN_FILE, "-o", path, *flags, folder=folder)
    model, test = textblend.load(path), read_rows(source / TEST_FILE)
    return {
        "accuracy": test.accuracy(model.predict(test.texts)),
        "bytes": path.stat().st_size,
        "training": model.info()["training"],
        **usage,
    }


def run_missing(options: argparse.Namespace) -> None:
    """The small student learns from the default one's teacher, so only the limit differs."""
    files = (TRAIN_FILE, TEST_FILE)
    require_data(options.data / name / file for name in options.sets for file in files)
    budget = options.time_budget
    for name in options.sets:
        default, small = (size_run(options.work, name, budget, size) for size in (DEFAULT, LIMIT))
        teacher, common = default.folder / TEACHER_FILE, ["--time-budget", f"{budget:g}s"]
        train = partial(_train, options.data / name)
        default.read_or_compute(partial(train, [*common, "--save-teacher", teacher]))
        small.read_or_compute(partial(train, [*common, "--teacher", teacher, "--max-size", LIMIT]))


def _row(set_name: str, name: str, result: Result) -> list[str]:
    record = result["training"]
    [kept] = (row for row in record["results"] if row["name"] == record["kept"])
    scores = map(percent, (kept["accuracy"], result["accuracy"]))
    return [set_name, name, *scores, f"{result['bytes'] / 1e6:.2f}"]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("sizes", __doc__, ["trec6", "ag_news"])
    parser.add_argument(
        "--time-budget",
        type=parse_duration,
        default=BUDGET_SECONDS,
        help="per student (default: 6m)",
    )
    parser.add_argument("--finished", action="store_true", help="only print the cached results")
    options = parser.parse_args(arguments)
    if not options.finished:
        run_missing(options)
    finished = [
        (set_name, name, result)
        for set_name in options.sets
        for name in (DEFAULT, LIMIT)
        if (result := size_run(options.work, set_name, options.time_budget, name).read())
    ]
    machines = sorted({result["hardware"] for *_, result in finished})
    table = make_table(
        ["Set", "Student", "Validation", "Test", "File, MB"],
        [_row(*entry) for entry in finished],
        f"Accuracy in %, seed 0, {minutes(options.time_budget)} for each student.",
        machines,
    )
    publish(options, table)


if __name__ == "__main__":
    main()
