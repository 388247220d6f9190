"""Train on datasets like those that users bring, beside fastText and two linear models."""

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import mean

import textblend
from benchmarks.common.cache import MODEL_FILE, CachedRun, Result
from benchmarks.common.datasets import TRAIN_FILE
from benchmarks.common.job_sets import JOBS, Job, Rows
from benchmarks.common.measuring import measure, training_hardware
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import make_table, minutes, notice, percent, percents, publish
from benchmarks.peers.job_peers import PEERS
from textblend.units import parse_duration, show_size

HEADER = ("Set", "Rows", "textblend", "In 30 s", "fastText", "TF-IDF + linear", "Frozen + linear")
COSTS = ("Set", "Teacher's use", "Training", "Size")
SMALL_ROWS, SEEDS_OF_SMALL = 1000, 3
QUICK_SECONDS = 30.0


def train_textblend(
    train: Rows, test: Rows, job: Job, budget: float, seed: int, folder: Path
) -> Result:
    """Run the real command, with no flag but the task, the budget and the seed."""
    source, path = folder / "train.jsonl", folder / MODEL_FILE
    column, is_single = "score" if job.is_score else "label", job.task == "single"
    rows = ({"text": text, column: target[0] if is_single else target} for text, target in train)
    source.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    flags = ["--time-budget", f"{budget:g}s", "--seed", str(seed), "--task", job.task]
    usage = measure("train", source, "-o", path, *flags, folder=folder)
    source.unlink()
    model, texts = textblend.load(path), [text for text, _ in test]
    if job.is_score:
        answers = model.predict(texts)
    else:
        answers = [model.labels[best] for best in model.predict_proba(texts).argmax(axis=1)]
    use = model.info()["training"]["plan"]["teacher_use"]
    return {"score": job.score(answers, test), "bytes": model.n_bytes, "use": use, **usage}


def _folder(name: str, options: argparse.Namespace) -> Path:
    return options.work / name.replace(":", "-")


def _run(name: str, budget: float, seed: int, options: argparse.Namespace) -> CachedRun:
    return CachedRun(_folder(name, options) / f"job-{budget:g}s-seed{seed}")


def default_model(name: str, options: argparse.Namespace) -> Path:
    """The file of the set's model with seed 0, which is trained if it is not cached."""
    job, run = JOBS[name], _run(name, options.time_budget, 0, options)
    train, test = job.read(options.data)
    run.read_or_compute(partial(train_textblend, train, test, job, options.time_budget, 0))
    return run.folder / MODEL_FILE


def _train(name: str, options: argparse.Namespace) -> tuple[list[str], list[str]]:
    """The set's row of each table."""
    job = JOBS[name]
    train, test = job.read(options.data)
    notice(f"{name}: training")

    def ours(budget: float, seed: int) -> Result:
        compute = partial(train_textblend, train, test, job, budget, seed)
        return _run(name, budget, seed, options).read_or_compute(compute)

    n_seeds = SEEDS_OF_SMALL if len(train) <= SMALL_ROWS else 1
    runs, quick = [ours(options.time_budget, s) for s in range(n_seeds)], ours(QUICK_SECONDS, 0)
    peers = [
        CachedRun(_folder(name, options) / f"job-{peer}").read_or_compute(
            partial(train_peer, train, test, job)
        )
        for peer, train_peer in PEERS.items()
    ]
    scores = [percents([run["score"] for run in runs])]
    scores += [percent(run["score"]) for run in (quick, *peers)]
    costs = f"{mean(run['seconds'] for run in runs):.0f} s", show_size(runs[0]["bytes"])
    return [name, f"{len(train):,}", *scores], [name, runs[0]["use"], *costs]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("jobs", __doc__)
    parser.add_argument("--sets", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--time-budget", type=parse_duration, default="10m", help="default: 10m")
    options = parser.parse_args(arguments)
    require_data(options.data / JOBS[name].folder / TRAIN_FILE for name in options.sets)
    scores, costs = zip(*(_train(name, options) for name in options.sets), strict=True)
    machines = {training_hardware()}
    accuracy_caption = (
        "Test accuracy in %; for fineweb_edu Spearman × 100, and for cooking precision at 1. "
        f"textblend has a budget of {minutes(options.time_budget)}, and {SEEDS_OF_SMALL} seeds on "
        f"sets of up to {SMALL_ROWS:,} rows."
    )
    publish(
        options,
        make_table(HEADER, scores, accuracy_caption, machines),
        make_table(COSTS, costs, "Training is the whole command.", machines),
    )


if __name__ == "__main__":
    main()
