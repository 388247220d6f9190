"""Train textblend and its peers, and print their test accuracy. Finished cells are kept."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean

import textblend
from benchmarks.cells import MODEL_FILE, Result, finished_runs, peer_cell, textblend_cell
from benchmarks.commands import measure
from benchmarks.options import make_parser, require_data
from benchmarks.peers import PEERS, fill_peers
from benchmarks.report import MISSING, hardware, minutes, notice, percent, percents, print_table
from benchmarks.sets import SETS, TEST_FILE, TRAIN_FILE, BenchmarkSet, read_rows
from textblend.units import parse_duration

STAGES = ("teacher", "student alone", "blended student")
HEADER = (
    *("Set", "Budget", "textblend"),
    *(peer.title for peer in PEERS.values()),
    *("Teacher†", "Student alone†", "Blended†", "int8 cost†"),
)


def train_textblend(
    data: Path, entry: BenchmarkSet, budget_seconds: float, seed: int, folder: Path
) -> Result:
    """Run the real command with default settings, then score the file that it saved."""
    source, path = data / entry.name, folder / MODEL_FILE
    flags = ["--time-budget", f"{budget_seconds:g}s", "--seed", str(seed)]
    if entry.unlabelled:
        flags += ["--unlabelled", str(source / entry.unlabelled)]
    notice(
        f"{entry.name}: training textblend, {minutes(budget_seconds)}, seed {seed}; see {folder}"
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


def fill(options: argparse.Namespace) -> None:
    entries = [SETS[name] for name in options.sets]
    require_data(
        options.data / entry.name / file
        for entry in entries
        for file in (TRAIN_FILE, TEST_FILE, entry.unlabelled)
        if file
    )
    for entry in entries:
        if options.only != "textblend":
            fill_peers(options.data, options.work, entry.name)
        if options.only != "peers":
            budget = options.time_budget or entry.budget_seconds
            for seed in options.seeds or entry.seeds:
                cell = textblend_cell(options.work, entry.name, budget, seed)
                cell.fill(partial(train_textblend, options.data, entry, budget, seed))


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
    peers = [peer_cell(work, set_name, name).read() for name in PEERS]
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
        "--time-budget", type=parse_duration, help="such as 5m, in place of each set's own"
    )
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of each set's own")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=["peers", "textblend"], help="train nothing else")
    choice.add_argument("--finished", action="store_true", help="print what is finished, and stop")
    options = parser.parse_args(arguments)
    if not options.finished:
        fill(options)

    table = [row for name in options.sets for row in _rows(options.work, name, options.time_budget)]
    machines = sorted({machine for _, used in table for machine in used}) or [hardware()]
    print_table(
        HEADER,
        [row for row, _ in table],
        "Test accuracy in %; with several seeds, the mean and then each seed. † On the validation "
        "rows. The int8 cost is in points, with the share of labels that quantising leaves the "
        f"same. Hardware: {'; '.join(machines)}.",
    )


if __name__ == "__main__":
    main()
