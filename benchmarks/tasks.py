"""Compare textblend with a linear model on multi-label classification and on predicting a score."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import textblend
from benchmarks.common.cache import MODEL_FILE, Result, finished_runs, peer_run, textblend_run
from benchmarks.common.datasets import TEST_FILE, TRAIN_FILE
from benchmarks.common.measuring import hardware, measure
from benchmarks.common.metrics import score_labels, score_numbers, targets
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, Table, make_table, minutes, notice, publish
from benchmarks.peers.linear import train_logistic, train_ridge
from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled
from textblend.data.split import split_examples
from textblend.units import parse_duration

BUDGET_SECONDS = 10 * 60
PEER_NAME = "tfidf"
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
    def folder_name(self) -> str:
        """Where its runs are cached, apart from the accuracy benchmark's runs on this set."""
        return f"{self.name}-{self.task}"

    def path(self, data: Path, file: str) -> Path:
        return data / self.name / f"{self.file_prefix}{file}"

    def read(self, data: Path, file: str) -> Examples:
        options = ReadOptions(label_columns=self.label_columns, task=self.task)
        return read_labelled([self.path(data, file)], options)[1]


SETS = {
    dataset.name: dataset
    for dataset in (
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


def train_peer(data: Path, dataset: TaskSet, folder: Path) -> Result:
    notice(f"{dataset.name}: training {dataset.peer_title}")
    start = time.perf_counter()
    train, valid = split_examples(dataset.read(data, TRAIN_FILE), seed=0)
    result = dataset.train_peer(train, valid, dataset.read(data, TEST_FILE))
    return {**result, "seconds": time.perf_counter() - start, "hardware": hardware()}


def train_textblend(data: Path, dataset: TaskSet, budget_seconds: float, folder: Path) -> Result:
    """Run the real command with default settings, then score the file that it saved."""
    notice(f"{dataset.name}: training textblend, {minutes(budget_seconds)}; see {folder}")
    flags = ["--task", dataset.task, "--time-budget", f"{budget_seconds:g}s", "--seed", "0"]
    flags += [f"--label-column={name}" for name in dataset.label_columns]
    path = folder / MODEL_FILE
    usage = measure("train", dataset.path(data, TRAIN_FILE), "-o", path, *flags, folder=folder)
    model, test = textblend.load(path), dataset.read(data, TEST_FILE)
    if dataset.task == "score":
        scores = score_numbers(targets(test), np.array(model.predict(test.texts)))
    else:
        columns = [model.labels.index(name) for name in test.label_names]
        probabilities = model.predict_proba(test.texts)[:, columns]
        scores = score_labels(targets(test), probabilities, np.array(model.thresholds)[columns])
    training = model.info()["training"]
    return {**scores, **usage, "budget_seconds": budget_seconds, "seed": 0, "training": training}


def run_missing(options: argparse.Namespace) -> None:
    datasets = [SETS[name] for name in options.sets]
    require_data(e.path(options.data, file) for e in datasets for file in (TRAIN_FILE, TEST_FILE))
    budget = options.time_budget or BUDGET_SECONDS
    for dataset in datasets:
        if options.only != "textblend":
            cached = peer_run(options.work, dataset.folder_name, PEER_NAME)
            cached.read_or_compute(partial(train_peer, options.data, dataset))
        if options.only != "peers":
            cached = textblend_run(options.work, dataset.folder_name, budget, 0)
            cached.read_or_compute(partial(train_textblend, options.data, dataset, budget))


def _table(work: Path, dataset: TaskSet, only_budget: float | None) -> Table:
    runs = {run["budget_seconds"]: run for _, run in finished_runs(work, dataset.folder_name)}
    budgets = [only_budget] if only_budget else list(runs) or [BUDGET_SECONDS]
    results = {f"textblend, {minutes(budget)} budget": runs.get(budget) for budget in budgets}
    results[dataset.peer_title] = peer_run(work, dataset.folder_name, PEER_NAME).read()
    metrics = METRICS[dataset.task]
    machines = sorted({result["hardware"] for result in results.values() if result})
    return make_table(
        [dataset.name, *metrics.values()],
        [
            [title, *(f"{result[key]:.3f}" if result else MISSING for key in metrics)]
            for title, result in results.items()
        ],
        "On the test split, seed 0.",
        machines,
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("tasks", __doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    parser.add_argument("--time-budget", type=parse_duration, help="such as 5m; default: 10m")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=["peers", "textblend"], help="train only these")
    choice.add_argument("--finished", action="store_true", help="only print the cached results")
    options = parser.parse_args(arguments)
    if not options.finished:
        run_missing(options)
    tables = [_table(options.work, SETS[name], options.time_budget) for name in options.sets]
    publish(options, *tables)


if __name__ == "__main__":
    main()
