"""Repeat the toxic-comment table of Aggarwal et al. (2019), and plot recall by text length."""

import argparse
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator, PercentFormatter
from numpy.typing import NDArray
from sklearn import metrics

from benchmarks.common.cache import MODEL_FILE, Result
from benchmarks.common.datasets import TEST_FILE, TRAIN_FILE, read_examples
from benchmarks.common.language_models import (
    WIKITEXT_SIZES,
    add_pretraining_option,
    describe,
    wikitext_model,
)
from benchmarks.common.long_runs import CHECKPOINTS, TIME_CAP, resumed
from benchmarks.common.measuring import training_hardware
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, make_table, notice, percent, publish, results_file
from benchmarks.papers.blending import VECTORS
from textblend.cli.shared.output import stage_bars
from textblend.data.examples import Examples
from textblend.distil.recipe import train
from textblend.distil.word_vectors import WordVectors, open_vectors
from textblend.progress import Reporter
from textblend.settings import Settings

SET, TOXIC = "wiki_toxic", "toxic"
MAX_TOKENS, BATCH_SIZE = 128, 32
LENGTHS = (1, 6, 11, 21, 41, 81, 161)  # in words: where each bin starts
TITLES = {
    "lstm": "LSTM",
    "bilstm": "BiLSTM",
    "awd-lstm": "AWD-LSTM",
    "on-lstm": "ON-LSTM",
    "ulmfit-awd-lstm": "ULMFiT, AWD-LSTM",
    "ulmfit-on-lstm": "ULMFiT, ON-LSTM",
    "student": "Blended student",
}
_PUBLISHED = {
    "LSTM": ("88.0", "86.9", "89.3", "88.1", MISSING),
    "BiLSTM": ("87.2", "85.0", "90.2", "87.5", MISSING),
    "AWD-LSTM": ("89.1", "88.5", "89.7", "89.1", MISSING),
    "ON-LSTM": ("89.3", "88.3", "90.5", "89.4", "0.909"),
    "ULMFiT": ("85.2", MISSING, MISSING, MISSING, "0.916"),
}
_HEADER = ["Model", "Accuracy", "Precision", "Recall", "F1", "AUC"]
Flags = NDArray[np.bool_]


def balanced(is_toxic: Flags) -> NDArray[np.int64]:
    """The indices of every toxic row and of as many random others, in their original order."""
    others = np.random.default_rng(0).permutation(np.flatnonzero(~is_toxic))[: is_toxic.sum()]
    return np.sort(np.concatenate([np.flatnonzero(is_toxic), others]))


def scores(is_toxic: Flags, probabilities: NDArray[Any]) -> list[str]:
    kinds = metrics.accuracy_score, metrics.precision_score, metrics.recall_score, metrics.f1_score
    area = metrics.roc_auc_score(is_toxic, probabilities)
    return [*(percent(score(is_toxic, probabilities >= 0.5)) for score in kinds), f"{area:.3f}"]


def recall_by_length(texts: Sequence[str], is_toxic: Flags, is_flagged: Flags) -> NDArray[Any]:
    bins = np.digitize([len(text.split()) for text in texts], LENGTHS[1:])[is_toxic]
    with np.errstate(invalid="ignore"):
        found = np.bincount(bins, is_flagged[is_toxic], len(LENGTHS))
        return found / np.bincount(bins, minlength=len(LENGTHS))


def save_plot(curves: Mapping[str, NDArray[Any]], path: Path) -> None:
    figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
    axes = figure.add_subplot()
    ends = [f"–{start - 1}" for start in LENGTHS[1:]]
    names = [f"{start}{end}" for start, end in zip(LENGTHS, [*ends, "+"], strict=True)]
    for (title, curve), marker in zip(curves.items(), "os^vDPX", strict=False):
        axes.plot(names, curve, marker=marker, label=title)
    axes.set(xlabel="Words in the comment", ylabel="True-positive rate")
    axes.yaxis.set_major_locator(MultipleLocator(0.05))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e2e8f0")
    figure.legend(frameon=False, loc="outside upper center", ncols=4)
    figure.savefig(path)


def _is_toxic(examples: Examples) -> Flags:
    return np.array(examples.targets) == TOXIC


@cache
def _training_rows(data: Path) -> Examples:
    examples = read_examples(data / SET / TRAIN_FILE)
    return examples.take(balanced(_is_toxic(examples)).tolist())


@cache
def _vectors(data: Path) -> WordVectors:
    vectors = open_vectors(VECTORS, Reporter())
    vectors.warm_up(_training_rows(data).texts, Settings().vocabulary_size)
    return vectors


def _settings(options: argparse.Namespace, name: str) -> dict[str, Any]:
    """The student's are the defaults. The recurrent networks all take the same number of steps."""
    if name == "student":
        return {}
    shared = {"time_budget": TIME_CAP, "batch_size": BATCH_SIZE}
    if name.startswith("ulmfit-"):
        teacher = wikitext_model(options, name.removeprefix("ulmfit-"))[0]
        steps = {"lm_steps": options.steps // 2, "teacher_steps": options.steps}
        return shared | steps | {"teacher": str(teacher), "teacher_max_tokens": MAX_TOKENS}
    alone = {"model": name, "teacher": "none", "preset": "published", "augment": False}
    sizes = {**WIKITEXT_SIZES, "max_length": MAX_TOKENS}
    return shared | alone | sizes | {"alone_steps": options.steps, "vectors": VECTORS}


def _describe_training(options: argparse.Namespace, runs: Mapping[str, Result]) -> list[str]:
    sentences = []
    if sizes := [run["training"]["n_train"] for name, run in runs.items() if name != "student"]:
        sentences.append(
            f"Each recurrent classifier took {options.steps:,} steps, which is "
            f"{options.steps * BATCH_SIZE / max(sizes):.1f} passes over {max(sizes):,} comments."
        )
    cells = [name.removeprefix("ulmfit-") for name in runs if name.startswith("ulmfit-")]
    return sentences + [f"Pretrained: {describe(wikitext_model(options, c)[1])}." for c in cells]


def _compute(options: argparse.Namespace, name: str, test: Examples, folder: Path) -> Result:
    config = Settings.of(**_settings(options, name))
    with stage_bars() as reporter:
        model = train(
            _training_rows(options.data),
            config,
            vectors=_vectors(options.data) if config.vectors else None,
            teacher_only=name.startswith("ulmfit-"),
            checkpoints=folder / CHECKPOINTS,
            reporter=reporter,
        )
    model.save(folder / MODEL_FILE)
    np.save(folder / "test.npy", model.predict_proba(test.texts)[:, model.labels.index(TOXIC)])
    notice(f"Trained {folder}")
    return {"training": model.info()["training"], "hardware": training_hardware()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("papers.toxic", __doc__)
    parser.add_argument(
        "--steps", type=int, default=2400, help="of each recurrent classifier (default: 2400)"
    )
    parser.add_argument("--models", nargs="+", choices=TITLES, default=list(TITLES))
    add_pretraining_option(parser)
    options = parser.parse_args(arguments)
    require_data(options.data / SET / name for name in (TRAIN_FILE, TEST_FILE))
    test = read_examples(options.data / SET / TEST_FILE)
    folder = options.work / SET / f"balanced-{options.steps}-steps"
    runs = {n: resumed(folder / n, partial(_compute, options, n, test)) for n in options.models}
    found = {TITLES[name]: np.load(folder / name / "test.npy") for name in runs}
    machines = {run["hardware"] for run in runs.values()}

    is_toxic = _is_toxic(test)
    even = balanced(is_toxic)
    rows = [[title, *scores(is_toxic[even], p[even])] for title, p in found.items()]
    rows += [[f"Published {title}", *figures] for title, figures in _PUBLISHED.items()]
    caveat = "The published rows are on Civil Comments, so they cannot be compared with ours."
    caption = f"In %, on {len(even):,} test comments, half of them toxic. {caveat}"
    balanced_table = make_table(_HEADER, rows, caption, machines)
    prevalence = f"On all {len(test):,}, of which {is_toxic.mean():.0%} are toxic."
    full_table = make_table(
        _HEADER,
        ([title, *scores(is_toxic, p)] for title, p in found.items()),
        " ".join([prevalence, *_describe_training(options, runs)]),
        machines,
    )
    publish(options, balanced_table, full_table)
    curves = {t: recall_by_length(test.texts, is_toxic, p >= 0.5) for t, p in found.items()}
    plot = folder / "by-length.png"
    if options.record:
        plot = results_file(options.benchmark).with_suffix(".png")
    save_plot(curves, plot)
    notice(f"Wrote {plot}")


if __name__ == "__main__":
    main()
