"""The benchmark datasets, and the training, validation and test splits that all models share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from textblend.data.examples import Examples
from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled
from textblend.data.split import split_validation


@dataclass(frozen=True, kw_only=True)
class BenchmarkSet:
    name: str
    budget_seconds: float
    seeds: tuple[int, ...] = (0,)
    unlabelled: str | None = None


SETS = {
    dataset.name: dataset
    for dataset in (
        BenchmarkSet(name="trec6", budget_seconds=10 * 60, seeds=(0, 1, 2)),
        BenchmarkSet(name="ag_news", budget_seconds=30 * 60),
        BenchmarkSet(name="dbpedia14", budget_seconds=30 * 60),
        BenchmarkSet(name="imdb", budget_seconds=90 * 60, unlabelled="unsupervised.csv.gz"),
    )
}
TRAIN_FILE = "train.csv.gz"
TEST_FILE = "test.csv.gz"


@dataclass(frozen=True)
class Rows:
    texts: list[str]
    labels: list[str]

    def take(self, indices: list[int]) -> "Rows":
        return Rows([self.texts[i] for i in indices], [self.labels[i] for i in indices])

    def accuracy(self, predicted: Iterable[object]) -> float:
        pairs = zip(predicted, self.labels, strict=True)
        return sum(1 for guess, label in pairs if guess == label) / len(self.labels)


@dataclass(frozen=True)
class Splits:
    train: Rows
    valid: Rows
    test: Rows


def read_examples(path: Path) -> Examples:
    return read_labelled([path], ReadOptions(text_columns=("text",), label_columns=("label",)))[1]


def read_rows(path: Path) -> Rows:
    data = read_examples(path)
    return Rows(data.texts, [str(label) for label in data.targets])


def read_splits(folder: Path) -> Splits:
    """Split the training file as `textblend train --seed 0` does."""
    rows = read_rows(folder / TRAIN_FILE)
    train, valid = split_validation(rows.texts, rows.labels, seed=0)
    return Splits(rows.take(train), rows.take(valid), read_rows(folder / TEST_FILE))
