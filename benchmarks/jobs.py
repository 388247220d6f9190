"""Train on datasets like those that users bring, and compare with TF-IDF and a linear model."""

import argparse
import csv
import gzip
import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

import textblend
from benchmarks.common.cache import MODEL_FILE, CachedRun, Result
from benchmarks.common.datasets import TEST_FILE, TRAIN_FILE
from benchmarks.common.measuring import measure
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import make_table, minutes, notice, percent, percents, publish
from textblend.tasks.rank_metrics import spearman
from textblend.units import parse_duration, show_size

HEADER = ("Set", "Rows", "textblend", "Time", "Size", "TF-IDF + linear", "Its time")
LONG_CHARACTERS = 600  # on average; the peer has character n-grams only for shorter texts

Rows = list[tuple[str, Any]]


@dataclass(frozen=True)
class Job:
    folder: str
    test_file: str = TEST_FILE
    rows_per_label: int | None = None  # the first so many
    is_score: bool = False


JOBS = {
    "hint3_curekart": Job("hint3_curekart", "test_in_scope.csv.gz"),
    "hint3_sofmattress": Job("hint3_sofmattress", "test_in_scope.csv.gz"),
    "clinc150:5": Job("clinc150", rows_per_label=5),
    **{name: Job(name) for name in ("sib200_rus", "sib200_jpn", "ru_intents", "clinc150", "sst2")},
    "nlbse24_issues": Job("nlbse24_issues"),
    "fineweb_edu": Job("fineweb_edu", is_score=True),
    **{name: Job(name) for name in ("web_topic", "lid_lingua")},
}


def read_job(data: Path, job: Job) -> tuple[Rows, Rows]:
    """The training and the test rows."""

    def read(name: str) -> Rows:
        with gzip.open(data / job.folder / name, "rt", encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            return [(r["text"], float(r["score"]) if job.is_score else r["label"]) for r in rows]

    csv.field_size_limit(2**31 - 1)
    train, seen = [], Counter()
    for text, label in read(TRAIN_FILE):
        seen[label] += 1
        if not job.rows_per_label or seen[label] <= job.rows_per_label:
            train.append((text, label))
    return train, read(job.test_file)


def score(predictions: Sequence[Any], rows: Rows, job: Job) -> float:
    """Accuracy or, for a score, Spearman's correlation."""
    wanted, found = np.array([label for _, label in rows]), np.array(predictions)
    return (spearman(wanted, found) or 0.0) if job.is_score else float(np.mean(found == wanted))


def train_textblend(
    train: Rows, test: Rows, job: Job, budget: float, seed: int, folder: Path
) -> Result:
    """Run the real command, with no flag but the task, the budget and the seed."""
    source, path = folder / "train.jsonl", folder / MODEL_FILE
    column = "score" if job.is_score else "label"
    lines = (json.dumps({"text": text, column: label}) + "\n" for text, label in train)
    source.write_text("".join(lines), encoding="utf-8")
    flags = ["--time-budget", f"{budget:g}s", "--seed", str(seed)]
    flags += ["--task", "score" if job.is_score else "single"]
    usage = measure("train", source, "-o", path, *flags, folder=folder)
    model = textblend.load(path)
    return {
        "score": score(model.predict([text for text, _ in test]), test, job),
        "bytes": model.n_bytes,
        **usage,
    }


def train_peer(train: Rows, test: Rows, job: Job, folder: Path) -> Result:
    """Choose the regularisation on a fifth of the rows, then fit to them all."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_union
    from sklearn.svm import LinearSVC

    start, rows = time.perf_counter(), random.Random(0).sample(train, len(train))
    is_long = mean(len(text) for text, _ in rows) > LONG_CHARACTERS
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2 if is_long else 1)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    vectoriser = words if is_long else make_union(words, characters)
    features, labels = vectoriser.fit_transform([t for t, _ in rows]), [y for _, y in rows]

    def fit(cost: float, first: int) -> Any:
        model = Ridge(1 / cost) if job.is_score else LinearSVC(C=cost, tol=0.1, random_state=0)
        return model.fit(features[first:], labels[first:])

    n_valid = len(rows) // 5
    best = max(
        (1.0, 0.3, 3.0),
        key=lambda cost: score(fit(cost, n_valid).predict(features[:n_valid]), rows[:n_valid], job),
    )
    predictions = fit(best, 0).predict(vectoriser.transform([text for text, _ in test]))
    return {"score": score(predictions, test, job), "seconds": time.perf_counter() - start}


def _row(name: str, options: argparse.Namespace) -> list[str]:
    job, folder = JOBS[name], options.work / name.replace(":", "-")
    train, test = read_job(options.data, job)
    notice(f"{name}: training")
    peer = CachedRun(folder / "job-tfidf").read_or_compute(partial(train_peer, train, test, job))
    runs = [
        CachedRun(folder / f"job-{options.time_budget:g}s-seed{seed}").read_or_compute(
            partial(train_textblend, train, test, job, options.time_budget, seed)
        )
        for seed in options.seeds
    ]
    return [
        *(name, f"{len(train):,}", percents([run["score"] for run in runs])),
        *(f"{mean(run['seconds'] for run in runs):.0f} s", show_size(runs[0]["bytes"])),
        *(percent(peer["score"]), f"{peer['seconds']:.0f} s"),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("jobs", __doc__)
    parser.add_argument("--sets", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--time-budget", type=parse_duration, default="10m", help="default: 10m")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args(arguments)
    require_data(options.data / JOBS[name].folder / TRAIN_FILE for name in options.sets)
    caption = (
        "Test accuracy in %, and for fineweb_edu Spearman × 100. textblend has a budget of "
        f"{minutes(options.time_budget)}, and its time is that of the whole command."
    )
    publish(options, make_table(HEADER, [_row(name, options) for name in options.sets], caption))


if __name__ == "__main__":
    main()
