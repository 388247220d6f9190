"""Repeat the tables of Pahwa (2018), "Model Blending for Text Classification"."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common.cache import MODEL_FILE, Result, peer_run
from benchmarks.common.datasets import SETS, TEST_FILE, TRAIN_FILE, read_examples
from benchmarks.common.language_models import (
    add_pretraining_option,
    describe,
    wikitext_model,
    wikitext_run,
)
from benchmarks.common.long_runs import TIME_CAP, add_budget_option
from benchmarks.common.measuring import hardware, training_hardware
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import (
    MISSING,
    Table,
    make_table,
    minutes,
    notice,
    percent,
    percents,
    publish,
)
from textblend.architectures import PRESETS
from textblend.cli.shared.output import stage_bars
from textblend.compare.cache import ModelFolder, read_json, write_json
from textblend.compare.lineup import PAPER_MODELS, PAPER_TEACHERS, ULMFIT, Lineup, line_up
from textblend.data.options import ReadOptions
from textblend.data.reader import corpus_texts
from textblend.settings import Settings

VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
SETTINGS = {"recipe": "paper", "vectors": VECTORS}
MODELS = (*PAPER_MODELS, "deep-cnn", ULMFIT)
TIMED_SET = "imdb"
_LM_ARCHITECTURE = "awd-lstm"
_METADATA = "benchmark.json"  # in a run's folder: the machine that trained it, and its timing


LETTERS = {"kim-cnn": "a-CNN", "vdcnn": "b-CNN", "char-cnn": "c-CNN"}

_COLUMNS = ("imdb", "trec6", "ag_news", "dbpedia14", "time")
_PUBLISHED = {  # by our names; the paper's AWD-LSTM row has the results of ULMFiT
    "fasttext": (85.22, 88.2, 92.6, 98.5, 1.1),
    "lstm": (82.77, 90.2, 82.77, None, 5.55),
    "bilstm": (84.11, 93.0, 93.0, 99.12, 5.64),
    "ulmfit": (95.4, 96.4, 95.0, 99.2, 15.5),
    "kim-cnn": (88.22, 92.0, 91.6, 98.6, 1.0),
    "vdcnn": (None, 93.0, 91.3, 98.4, 4.3),
    "char-cnn": (None, 93.2, 87.2, 98.3, None),
    "ensemble-lstm": (88.63, 93.15, 92.0, 99.0, 6.2),
    "ensemble-ulmfit": (95.4, 96.7, 95.0, 99.23, 16.7),
    "blended-lstm": (87.23, 91.08, 92.3, 99.14, 1.0),
    "blended-ulmfit": (93.2, 92.34, 92.5, 99.1, 1.0),
}


def published(name: str, column: str) -> float | None:
    """The paper's accuracy in % on a dataset, or for "time", its time on IMDB relative to a-CNN."""
    return _PUBLISHED[name][_COLUMNS.index(column)] if name in _PUBLISHED else None


def run_folder(work: Path, set_name: str, budget_seconds: float, seed: int) -> Path:
    return work / set_name / f"paper-{budget_seconds:g}s-seed{seed}"


def budgets(work: Path, set_name: str) -> list[float]:
    """The time budgets with which any model has been trained on this dataset, shortest first."""
    results = (work / set_name).glob("paper-*s-seed*/*/result.json")
    return sorted({float(path.parts[-3].removeprefix("paper-").split("s-")[0]) for path in results})


def finished_model(work: Path, set_name: str, seed: int, name: str) -> tuple[Path, float] | None:
    """The file and test accuracy of a row, such as `lstm` or `blended-lstm`, if it is finished.

    If it was trained with several time budgets, this is the one with the largest.
    """
    for budget in reversed(budgets(work, set_name)):
        saved = ModelFolder(run_folder(work, set_name, budget, seed) / name)
        if result := saved.read():
            return saved.model, result["test"]
    return None


def _lineup(options: argparse.Namespace, budget: float = TIME_CAP, seed: int = 0) -> Lineup:
    settings = {**SETTINGS, "preset": options.preset, "time_budget": budget, "seed": seed}
    config, models = Settings.of(**settings), options.models
    teachers = [name for name in PAPER_TEACHERS if name in models]
    language_model = wikitext_run(options.work, _LM_ARCHITECTURE).folder / MODEL_FILE
    if ULMFIT in models and language_model.exists():
        teachers.append(str(language_model))
    return line_up(config, [name for name in models if name != ULMFIT], teachers)


def _save_metadata(folder: Path, **facts: object) -> None:
    write_json(folder / _METADATA, read_json(folder / _METADATA) | facts)


def train(options: argparse.Namespace) -> None:
    from textblend.compare.comparison import Comparison
    from textblend.distil.word_vectors import open_vectors
    from textblend.progress import Reporter

    budget = options.time_budget or TIME_CAP
    if ULMFIT in options.models:
        wikitext_model(options, _LM_ARCHITECTURE)
    vectors = open_vectors(SETTINGS["vectors"], Reporter())
    for name in options.sets:
        examples, test = (read_examples(options.data / name / f) for f in (TRAIN_FILE, TEST_FILE))
        lm_texts = []
        if ULMFIT in options.models and (file := SETS[name].unlabelled):  # as in its paper
            require_data([path := options.data / name / file])
            lm_texts = corpus_texts([str(path)], ReadOptions(text_columns=("text",)), Reporter())
        for seed in options.seeds or SETS[name].seeds:
            lineup = _lineup(options, budget, seed)
            folder = run_folder(options.work, name, budget, seed)
            comparison = Comparison(
                lineup, examples, test, folder, vectors=vectors, lm_texts=lm_texts
            )
            for entry in lineup.entries:
                before = ModelFolder(folder / entry.name).read()
                with stage_bars() as reporter:
                    result = comparison.run(entry, reporter)
                if result != before:
                    _save_metadata(folder, hardware=training_hardware())
                notice(
                    f"{name}, seed {seed}, {entry.name}: "
                    f"validation {percent(result['validation'])}, test {percent(result['test'])}, "
                    f"{result['seconds']:.0f} s{' (cached)' * (result == before)}"
                )


def _timed_budget(options: argparse.Namespace) -> float:
    """The budget whose models are timed: `--time-budget`, or the one with the most models."""

    def n_finished(budget: float) -> tuple[int, float]:
        folder = run_folder(options.work, TIMED_SET, budget, 0)
        return len(list(folder.glob("*/result.json"))), budget

    found = budgets(options.work, TIMED_SET)
    return options.time_budget or max(found, key=n_finished, default=TIME_CAP)


def time_models(options: argparse.Namespace) -> None:
    from textblend.compare.results import write_results
    from textblend.progress import Reporter

    lineup = _lineup(options)
    folder = run_folder(options.work, TIMED_SET, _timed_budget(options), 0)
    if not ModelFolder(folder / lineup.reference).read():
        notice(f"Nothing to time yet: first run with --sets {TIMED_SET} --seeds 0")
        return
    notice(f"{TIMED_SET}: timing the models in {folder}")
    test = read_examples(options.data / TIMED_SET / TEST_FILE)
    report = write_results(lineup, test, folder, Reporter())
    _save_metadata(folder, timing={**report, "hardware": hardware()})


def _title(name: str, title: str) -> str:
    return f"{title} ({LETTERS[name]})" if title in LETTERS else title


def _figure(value: float | None) -> str:
    return MISSING if value is None else str(value)


def _accuracy(folders: Sequence[Path], name: str) -> str:
    return percents(
        [found["test"] for folder in folders if (found := ModelFolder(folder / name).read())]
    )


def accuracy_table(options: argparse.Namespace) -> Table:
    work, entries = options.work, _lineup(options).entries
    columns = [["Model", "fastText (the library)", *(_title(e.name, e.title) for e in entries)]]
    machines = set()
    for name in options.sets:
        peer = peer_run(options.peers, name, "fasttext").read()
        shown = [options.time_budget] if options.time_budget else budgets(work, name)
        for budget in shown or [TIME_CAP]:
            seeds = options.seeds or SETS[name].seeds
            folders = [run_folder(work, name, budget, seed) for seed in seeds]
            machines |= {read_json(folder / _METADATA).get("hardware") for folder in folders}
            heading = f"{name}, {minutes(budget)}, {options.preset}"
            ours = [_accuracy(folders, entry.name) for entry in entries]
            columns.append([heading, percent(peer and peer["accuracy"]), *ours])
        names = ["fasttext", *(entry.name for entry in entries)]
        columns.append(["Paper", *(_figure(published(row, name)) for row in names)])
    pretraining = ULMFIT in options.models and wikitext_run(work, _LM_ARCHITECTURE).read()
    ulmfit = ""
    if pretraining:
        ulmfit = f"ULMFiT starts from an {describe(pretraining)}."
        if extended := [name for name in options.sets if SETS[name].unlabelled]:
            ulmfit += f" It also reads the unlabelled texts of {' and '.join(extended)}."
    header, *rows = zip(*columns, strict=True)
    return make_table(
        header,
        rows,
        "Test accuracy in %; with several seeds, the mean and then each seed. Headings give the "
        "most time for each model, and the preset. The paper's recipe, with word vectors from "
        f"{VECTORS} in place of GloVe. The fastText library is tuned, and has no budget. "
        f"{ulmfit}".strip(),
        filter(None, machines),
    )


def _time_row(row: Result) -> list[str]:
    from textblend.compare.timing import PYTORCH

    return [
        _title(row["name"], row["title"]),
        f"{row['relative_time']:.{2 if row['relative_time'] >= 0.1 else 3}f}",
        _figure(published(row["name"], "time") if row["runtime"] == PYTORCH else None),
        f"{row['microseconds']:,.{0 if row['microseconds'] >= 100 else 1}f}",
        f"{row['bytes'] / 1e6:.1f}",
    ]


def time_table(options: argparse.Namespace) -> Table | None:
    folder = run_folder(options.work, TIMED_SET, _timed_budget(options), 0)
    timing = read_json(folder / _METADATA).get("timing")
    if not timing:
        notice("No times yet: run python -m benchmarks.papers.blending --only timing")
        return None
    return make_table(
        ["Model", "Time ÷ a-CNN", "Paper", "µs per text", "File, MB"],
        map(_time_row, timing["models"]),
        f"{timing['n_timed']:,} {TIMED_SET} test texts, from raw text, {options.preset} "
        "preset. PyTorch in float32 on one thread, except for the rows marked (tables), which use "
        f"the table runtime.",
        [timing["hardware"]],
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("papers.blending", __doc__, list(SETS))
    parser.add_argument(
        "--seeds", type=int, nargs="+", help="default: 0 1 2 for trec6, otherwise 0"
    )
    add_budget_option(parser, default=None)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    parser.add_argument(
        "--models",
        nargs="+",
        choices=MODELS,
        default=MODELS,
        help="kim-cnn is always included; lstm, awd-lstm and ulmfit add ensemble and blended rows",
    )
    add_pretraining_option(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=["training", "timing"], help="run only this part")
    choice.add_argument("--finished", action="store_true", help="only print the cached results")
    options = parser.parse_args(arguments)
    options.peers = options.work
    if options.preset != "small":
        options.work /= options.preset
    has_accuracy = options.only != "timing"
    has_times = options.only == "timing" or (not options.only and TIMED_SET in options.sets)
    if has_accuracy and not options.finished:
        files = (TRAIN_FILE, TEST_FILE)
        require_data(options.data / name / file for name in options.sets for file in files)
        train(options)
    if has_times and not options.finished:
        require_data([options.data / TIMED_SET / TEST_FILE])
        time_models(options)
    tables = [accuracy_table(options)] if has_accuracy else []
    if has_times and (times := time_table(options)):
        tables.append(times)
    publish(options, *tables)


if __name__ == "__main__":
    main()
