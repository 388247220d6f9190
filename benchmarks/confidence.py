"""Check the default student's calibration, abstention and explanations on test data."""

import argparse
import random
from collections.abc import Sequence
from functools import partial

import numpy as np

import textblend
from benchmarks.accuracy import train_textblend
from benchmarks.common import datasets
from benchmarks.common.cache import MODEL_FILE, Result, textblend_run
from benchmarks.common.datasets import TEST_FILE, TRAIN_FILE, BenchmarkSet, Rows, read_rows
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, make_table, minutes, percent, publish
from textblend import Model
from textblend.errors import ConfigError
from textblend.runtime.explanation import Phrase
from textblend.units import parse_duration

SETS = ("ag_news", "dbpedia14", "imdb", "wiki_toxic")
PRECISIONS = (0.95, 0.98, 0.99)
NONSENSE = (
    *("qzx vvkj 88213", "asdfghjkl", "zzzzzzzzzzzz", "?", "... --- ...", "a8f3-bb21-09cd-77e1"),
    *("0 0 0 0", "жщы фывапр", "龘靐 齉", "lorem ipsum dolor sit amet", "xkq wpoeiru zmxncb " * 30),
)
_N_DELETED, _N_EXPLAINED = 3, 1000


def without(text: str, phrases: Sequence[Phrase]) -> str:
    for phrase in sorted(phrases, key=lambda phrase: -phrase.start):
        text = f"{text[: phrase.start]} {text[phrase.end :]}"
    return text


def deletion(model: Model, texts: Sequence[str]) -> list[float]:
    """Test explanations by deleting the phrases that they rank highest.

    Returns the predicted label's mean probability for the whole text, without its top phrases, and
    without as many random ones. Where possible, a random phrase has as many words as a top one.
    """
    rng, found = random.Random(0), []
    for text in texts:
        explanation = model.explain(text)
        top, left, drawn = explanation.supporting(_N_DELETED), list(explanation.phrases), []
        for phrase in top:
            alike = [p for p in left if len(p.text.split()) == len(phrase.text.split())]
            drawn.append(rng.choice(alike or left))
            left.remove(drawn[-1])
        versions = [text, without(text, top), without(text, drawn)]
        found.append(model.predict_proba(versions)[:, model.labels.index(explanation.label)])
    return np.mean(found, axis=0).tolist()


def _metrics(model: Model, test: Rows) -> Result:
    rows = test.texts, test.labels
    return textblend.evaluate(model, rows, keep_label_spellings=True, progress=False).to_dict()


def _abstention(model: Model, test: Rows, precision: float) -> str:
    try:
        figures = _metrics(model.abstaining(min_precision=precision), test)
    except ConfigError:
        return MISSING
    return f"{percent(figures['precision'])} on {percent(figures['coverage'])}"


def read_options(command: str, purpose: str, arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = make_parser(command, purpose, list(SETS))
    parser.add_argument("--time-budget", type=parse_duration, default="5m", help="for each set")
    options = parser.parse_args(arguments)
    require_data(options.data / s / file for s in options.sets for file in (TRAIN_FILE, TEST_FILE))
    return options


def trained_student(options: argparse.Namespace, name: str) -> tuple[Model, Result]:
    """The accuracy benchmark's model at this budget, which is trained first if there is none."""
    budget = options.time_budget
    entry = datasets.SETS.get(name, BenchmarkSet(name=name, budget_seconds=budget))
    cached = textblend_run(options.work, name, budget, 0)
    result = cached.read_or_compute(partial(train_textblend, options.data, entry, budget, 0))
    return textblend.load(cached.folder / MODEL_FILE), result


def main(arguments: Sequence[str] | None = None) -> None:
    options = read_options("confidence", __doc__, arguments)
    calibration, abstention, explanation, machines = [], [], [], set()
    for name in options.sets:
        model, result = trained_student(options, name)
        test = read_rows(options.data / name / TEST_FILE)
        machines.add(result["hardware"])
        figures = _metrics(model, test)
        empty, *others = model.predict_proba(["", *NONSENSE]).max(1)
        shares = [1 / len(model.labels), empty, np.median(others), max(others)]
        row = [name, minutes(result["budget_seconds"]), percent(figures["accuracy"])]
        calibration.append([*row, f"{figures['ece']:.3f}", *map(percent, shares)])
        abstention.append([name, *(_abstention(model, test, wanted) for wanted in PRECISIONS)])
        sample = random.Random(0).sample(test.texts, min(len(test.texts), _N_EXPLAINED))
        explanation.append([name, *map(percent, deletion(model, sample))])
    calibration_table = make_table(
        [
            *("Set", "Budget", "Accuracy", "ECE", "Chance", "Empty text"),
            *("Nonsense, median", "Nonsense, maximum"),
        ],
        calibration,
        "On the test split. The last four columns are confidence in %, the last two over "
        f"{len(NONSENSE)} texts.",
        machines,
    )
    abstention_table = make_table(
        ["Set", *(f"Asked for {percent(wanted)}" for wanted in PRECISIONS)],
        abstention,
        f"Test precision and coverage, in %. "
        f"{MISSING}: no threshold could be shown to reach it on validation.",
        machines,
    )
    explanation_table = make_table(
        [
            "Set",
            "Whole text",
            f"Without the top {_N_DELETED} phrases",
            f"Without {_N_DELETED} at random",
        ],
        explanation,
        f"The predicted label's mean probability in %, over {_N_EXPLAINED:,} test texts.",
        machines,
    )
    publish(options, calibration_table, abstention_table, explanation_table)


if __name__ == "__main__":
    main()
