"""Train textblend and a linear peer for several labels and for a score. Finished cells are kept."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import textblend
from benchmarks.cells import MODEL_FILE, Result, finished_runs, peer_cell, textblend_cell
from benchmarks.commands import measure
from benchmarks.options import make_parser, require_data
from benchmarks.peers.linear_tasks import train_logistic, train_ridge
from benchmarks.report import MISSING, hardware, minutes, notice, print_table
from benchmarks.sets import TEST_FILE, TRAIN_FILE
from benchmarks.task_metrics import score_labels, score_numbers, truths
from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled
from textblend.data.split import split_examples
from textblend.units import parse_duration

BUDGET_SECONDS = 10 * 60
PEER_CELL = "tfidf"
METRICS = {
    "multi": {"roc_auc": "Mean ROC-AUC", "macro_f1": "Macro F1"},
    "score": {"spearman": "Spearman", "top_overlap": "Top-10% overlap"},
}


@dataclass(frozen=True, kw_only=True)
class TaskSet:
    name: str
    task: str
    label_columns: tuple[str, ...]
    file_prefix: str = ""
    peer_title: str
    train_peer: Callable[[Examples, Examples, Examples], Result]

    @property
    def cells(self) -> str:
        """The folder of its cells, apart from those of the same set in the accuracy table."""
        return f"{self.name}-{self.task}"

    def path(self, data: Path, file: str) -> Path:
        return data / self.name / f"{self.file_prefix}{file}"

    def read(self, data: Path, file: str) -> Examples:
        options = ReadOptions(label_columns=self.label_columns, task=self.task)
        return read_labelled([self.path(data, file)], options)[1]


SETS = {
    entry.name: entry
    for entry in (
        TaskSet(
            name="wiki_toxic",
            task="multi",
            label_columns=("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"),
            file_prefix="multilabel_",
            peer_title="TF-IDF + logistic regression",
            train_peer=train_logistic,
        ),
        TaskSet(
            name="imdb",
            task="score",
            label_columns=("rating",),
            peer_title="TF-IDF + ridge regression",
            train_peer=train_ridge,
        ),
    )
}


def train_peer(data: Path, entry: TaskSet, folder: Path) -> Result:
    notice(f"{entry.name}: training {entry.peer_title}")
    start = time.perf_counter()
    train, valid = split_examples(entry.read(data, TRAIN_FILE), seed=0)
    result = entry.train_peer(train, valid, entry.read(data, TEST_FILE))
    return {**result, "seconds": time.perf_counter() - start, "hardware": hardware()}


def train_textblend(data: Path, entry: TaskSet, budget_seconds: float, folder: Path) -> Result:
    """Run the real command with default settings, then score the file that it saved."""
    notice(f"{entry.name}: training textblend, {minutes(budget_seconds)}; see {folder}")
    flags = ["--task", entry.task, "--time-budget", f"{budget_seconds:g}s", "--seed", "0"]
    flags += [f"--label-column={name}" for name in entry.label_columns]
    path = folder / MODEL_FILE
    usage = measure("train", entry.path(data, TRAIN_FILE), "-o", path, *flags, folder=folder)
    model, test = textblend.load(path), entry.read(data, TEST_FILE)
    if entry.task == "score":
        scores = score_numbers(truths(test), np.array(model.predict(test.texts)))
    else:
        columns = [model.labels.index(name) for name in test.label_names]
        probabilities = model.predict_proba(test.texts)[:, columns]
        scores = score_labels(truths(test), probabilities, np.array(model.thresholds)[columns])
    training = model.info()["training"]
    return {**scores, **usage, "budget_seconds": budget_seconds, "seed": 0, "training": training}


def fill(options: argparse.Namespace) -> None:
    entries = [SETS[name] for name in options.sets]
    require_data(e.path(options.data, file) for e in entries for file in (TRAIN_FILE, TEST_FILE))
    budget = options.time_budget or BUDGET_SECONDS
    for entry in entries:
        if options.only != "textblend":
            cell = peer_cell(options.work, entry.cells, PEER_CELL)
            cell.fill(partial(train_peer, options.data, entry))
        if options.only != "peers":
            cell = textblend_cell(options.work, entry.cells, budget, 0)
            cell.fill(partial(train_textblend, options.data, entry, budget))


def print_set(work: Path, entry: TaskSet, only_budget: float | None) -> None:
    runs = {run["budget_seconds"]: run for _, run in finished_runs(work, entry.cells)}
    budgets = [only_budget] if only_budget else list(runs) or [BUDGET_SECONDS]
    results = {f"textblend, {minutes(budget)} budget": runs.get(budget) for budget in budgets}
    results[entry.peer_title] = peer_cell(work, entry.cells, PEER_CELL).read()
    metrics = METRICS[entry.task]
    machines = sorted({result["hardware"] for result in results.values() if result})
    print_table(
        [entry.name, *metrics.values()],
        [
            [title, *(f"{result[key]:.3f}" if result else MISSING for key in metrics)]
            for title, result in results.items()
        ],
        f"On the test split, seed 0. Hardware: {'; '.join(machines or [hardware()])}.\n",
    )


def main(arguments: Sequence[str] | None = None) -> None:
    shared = make_parser("tasks", __doc__, [])
    parser = argparse.ArgumentParser(
        shared.prog, description=__doc__, parents=[shared], conflict_handler="resolve"
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    parser.add_argument("--time-budget", type=parse_duration, help="such as 5m; default: 10m")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=["peers", "textblend"], help="train nothing else")
    choice.add_argument("--finished", action="store_true", help="print what is finished, and stop")
    options = parser.parse_args(arguments)
    if not options.finished:
        fill(options)
    for name in options.sets:
        print_set(options.work, SETS[name], options.time_budget)


if __name__ == "__main__":
    main()
