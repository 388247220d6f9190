"""Train textblend and its peers on each dataset, and compare their test accuracy."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean

import textblend
from benchmarks.common.cache import MODEL_FILE, Result, finished_runs, peer_run, textblend_run
from benchmarks.common.datasets import SETS, TEST_FILE, TRAIN_FILE, BenchmarkSet, read_rows
from benchmarks.common.measuring import measure
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import (
    MISSING,
    make_table,
    minutes,
    notice,
    percent,
    percents,
    publish,
)
from benchmarks.peers import PEERS, train_peers
from textblend.units import parse_duration

STAGES = ("teacher", "student alone", "blended student")
HEADER = (
    *("Set", "Budget", "textblend"),
    *(peer.title for peer in PEERS.values()),
    *("Teacher†", "Student alone†", "Blended†", "int8 cost†"),
)


def train_textblend(
    data: Path, dataset: BenchmarkSet, budget_seconds: float, seed: int, folder: Path
) -> Result:
    """Run the real command with default settings, then score the file that it saved."""
    source, path = data / dataset.name, folder / MODEL_FILE
    flags = ["--time-budget", f"{budget_seconds:g}s", "--seed", str(seed)]
    if dataset.unlabelled:
        flags += ["--unlabelled", str(source / dataset.unlabelled)]
    notice(
        f"{dataset.name}: training textblend, {minutes(budget_seconds)}, seed {seed}; see {folder}"
    )
    usage = measure("train", source / TRAIN_FILE, "-o", path, *flags, folder=folder)
    model, test = textblend.load(path), read_rows(source / TEST_FILE)
    return {
        "accuracy": test.accuracy(model.predict(test.texts)),
        "budget_seconds": budget_seconds,
        "seed": seed,
        **usage,
        "training": model.info()["training"],
    }


def run_missing(options: argparse.Namespace) -> None:
    datasets = [SETS[name] for name in options.sets]
    require_data(
        options.data / dataset.name / file
        for dataset in datasets
        for file in (TRAIN_FILE, TEST_FILE, dataset.unlabelled)
        if file
    )
    for dataset in datasets:
        if options.only != "textblend":
            train_peers(options.data, options.work, dataset.name)
        if options.only != "peers":
            budget = options.time_budget or dataset.budget_seconds
            for seed in options.seeds or dataset.seeds:
                cached = textblend_run(options.work, dataset.name, budget, seed)
                cached.read_or_compute(
                    partial(train_textblend, options.data, dataset, budget, seed)
                )


def _validation_columns(runs: Sequence[Result]) -> list[str]:
    """Average each stage's validation accuracy, and what quantising cost, over the seeds."""
    if not runs:
        return [MISSING] * (len(STAGES) + 1)
    scores: dict[str, list[float]] = {stage: [] for stage in STAGES}
    costs, agreements = [], []
    for run in runs:
        record = run["training"]
        for result in record["results"]:
            scores.setdefault(result["name"], []).append(result["accuracy"])
            if result["name"] == record["kept"]:
                costs.append(result["float_accuracy"] - result["accuracy"])
                agreements.append(result["int8_agreement"])
    return [
        *(percent(mean(scores[stage]) if scores[stage] else None) for stage in STAGES),
        f"{100 * mean(costs):z.2f} ({percent(mean(agreements))}% same)",
    ]


def _rows(
    work: Path, set_name: str, only_budget: float | None
) -> Iterator[tuple[list[str], set[str]]]:
    """Yield a row, and the hardware behind it, for each budget with a finished run."""
    peers = [peer_run(work, set_name, name).read() for name in PEERS]
    finished = [result for _, result in finished_runs(work, set_name)]
    budgets = [only_budget] if only_budget else sorted({run["budget_seconds"] for run in finished})
    for budget in budgets or [SETS[set_name].budget_seconds]:
        runs = [run for run in finished if run["budget_seconds"] == budget]
        row = [set_name, minutes(budget), percents([run["accuracy"] for run in runs])]
        row += [percent(peer["accuracy"] if peer else None) for peer in peers]
        row += _validation_columns(runs)
        yield row, {result["hardware"] for result in runs}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("accuracy", __doc__, list(SETS))
    parser.add_argument(
        "--time-budget", type=parse_duration, help="such as 5m (default: 10m to 90m, by set)"
    )
    parser.add_argument(
        "--seeds", type=int, nargs="+", help="default: 0 1 2 for trec6, otherwise 0"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=["peers", "textblend"], help="train only these")
    choice.add_argument("--finished", action="store_true", help="only print the cached results")
    options = parser.parse_args(arguments)
    if not options.finished:
        run_missing(options)

    rows = [row for name in options.sets for row in _rows(options.work, name, options.time_budget)]
    machines = {machine for _, used in rows for machine in used}
    table = make_table(
        HEADER,
        [row for row, _ in rows],
        "Test accuracy in %; with several seeds, the mean and then each seed. † On the validation "
        "rows. The int8 cost is in points, with the share of labels that quantising leaves the "
        "same.",
        machines,
    )
    publish(options, table)


if __name__ == "__main__":
    main()
