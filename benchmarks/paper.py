"""Print the tables of Pahwa (2018), ours beside the published ones. Finished cells are kept."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cells import MODEL_FILE, Result, peer_cell
from benchmarks.language_models import add_option, describe, wikitext_cell, wikitext_model
from benchmarks.options import make_parser, require_data
from benchmarks.published import LETTERS, published
from benchmarks.report import (
    MISSING,
    hardware,
    minutes,
    notice,
    percent,
    percents,
    print_table,
    training_hardware,
)
from benchmarks.sets import SETS, TEST_FILE, TRAIN_FILE, read_examples
from textblend.architectures import PRESETS
from textblend.compare.cache import ModelFolder, read_json, write_json
from textblend.compare.lineup import PAPER_MODELS, PAPER_TEACHERS, ULMFIT, Lineup, line_up
from textblend.settings import TrainConfig
from textblend.units import parse_duration

VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
SETTINGS = {"recipe": "paper", "vectors": VECTORS}
MODELS = (*PAPER_MODELS, "deep-cnn", ULMFIT)
BUDGET_SECONDS = 300.0
TIMED_SET = "imdb"
_LM_CELL = "awd-lstm"
_NOTES = "benchmark.json"  # in a run's folder: the machine that trained it, and its timing


def run_folder(work: Path, set_name: str, budget_seconds: float, seed: int) -> Path:
    return work / set_name / f"paper-{budget_seconds:g}s-seed{seed}"


def budgets(work: Path, set_name: str) -> list[float]:
    """Those with which any of the set's cells is finished, shortest first."""
    results = (work / set_name).glob("paper-*s-seed*/*/result.json")
    return sorted({float(path.parts[-3].removeprefix("paper-").split("s-")[0]) for path in results})


def finished_model(work: Path, set_name: str, seed: int, name: str) -> tuple[Path, float] | None:
    """The file and test accuracy of a row, such as `lstm` or `blended-lstm`, if it is finished.

    Of several, it is the one that had the most time to train.
    """
    for budget in reversed(budgets(work, set_name)):
        cell = ModelFolder(run_folder(work, set_name, budget, seed) / name)
        if result := cell.read():
            return cell.model, result["test"]
    return None


def _lineup(options: argparse.Namespace, budget: float = BUDGET_SECONDS, seed: int = 0) -> Lineup:
    settings = {**SETTINGS, "preset": options.preset, "time_budget": budget, "seed": seed}
    config, models = TrainConfig.from_dict(settings), options.models
    teachers = [name for name in PAPER_TEACHERS if name in models]
    language_model = wikitext_cell(options.work, _LM_CELL).folder / MODEL_FILE
    if ULMFIT in models and language_model.exists():
        teachers.append(str(language_model))
    return line_up(config, [name for name in models if name != ULMFIT], teachers)


def _note(folder: Path, **facts: object) -> None:
    write_json(folder / _NOTES, read_json(folder / _NOTES) | facts)


def train(options: argparse.Namespace) -> None:
    from textblend.compare.contest import Contest
    from textblend.distil.word_vectors import open_vectors
    from textblend.progress import Reporter

    budget = options.time_budget or BUDGET_SECONDS
    if ULMFIT in options.models:
        wikitext_model(options, _LM_CELL)
    vectors = open_vectors(SETTINGS["vectors"], Reporter())
    for name in options.sets:
        examples, test = (read_examples(options.data / name / f) for f in (TRAIN_FILE, TEST_FILE))
        for seed in options.seeds or SETS[name].seeds:
            lineup = _lineup(options, budget, seed)
            folder = run_folder(options.work, name, budget, seed)
            contest = Contest(lineup, examples, test, folder, vectors=vectors)
            for entry in lineup.entries:
                before = ModelFolder(folder / entry.name).read()
                result = contest.fill(entry, Reporter())
                if result != before:
                    _note(folder, hardware=training_hardware())
                notice(
                    f"{name}, seed {seed}, {entry.name}: "
                    f"validation {percent(result['validation'])}, test {percent(result['test'])}, "
                    f"{result['seconds']:.0f} s{' (kept)' * (result == before)}"
                )


def _timed_budget(options: argparse.Namespace) -> float:
    """The one asked for, or else the one with the most finished cells."""

    def progress(budget: float) -> tuple[int, float]:
        folder = run_folder(options.work, TIMED_SET, budget, 0)
        return len(list(folder.glob("*/result.json"))), budget

    found = budgets(options.work, TIMED_SET)
    return options.time_budget or max(found, key=progress, default=BUDGET_SECONDS)


def time_models(options: argparse.Namespace) -> None:
    from textblend.compare.results import write_results
    from textblend.progress import Reporter

    lineup = _lineup(options)
    folder = run_folder(options.work, TIMED_SET, _timed_budget(options), 0)
    if not ModelFolder(folder / lineup.reference).read():
        notice(f"Nothing to time: run python -m benchmarks.paper --sets {TIMED_SET} --seeds 0")
        return
    notice(f"{TIMED_SET}: timing the models in {folder}")
    test = read_examples(options.data / TIMED_SET / TEST_FILE)
    report = write_results(lineup, test, folder, Reporter())
    _note(folder, timing={**report, "hardware": hardware()})


def _title(name: str, title: str) -> str:
    return f"{title} ({LETTERS[name]})" if title in LETTERS else title


def _figure(value: float | None) -> str:
    return MISSING if value is None else str(value)


def _accuracy(folders: Sequence[Path], name: str) -> str:
    return percents(
        [found["test"] for folder in folders if (found := ModelFolder(folder / name).read())]
    )


def print_accuracy(options: argparse.Namespace) -> None:
    work, entries = options.work, _lineup(options).entries
    columns = [["Model", "fastText (the library)", *(_title(e.name, e.title) for e in entries)]]
    machines = set()
    for name in options.sets:
        peer = peer_cell(options.peers, name, "fasttext").read()
        shown = [options.time_budget] if options.time_budget else budgets(work, name)
        for budget in shown or [BUDGET_SECONDS]:
            seeds = options.seeds or SETS[name].seeds
            folders = [run_folder(work, name, budget, seed) for seed in seeds]
            machines |= {read_json(folder / _NOTES).get("hardware") for folder in folders}
            heading = f"{name}, {minutes(budget)}, {options.preset}"
            ours = [_accuracy(folders, entry.name) for entry in entries]
            columns.append([heading, percent(peer and peer["accuracy"]), *ours])
        names = ["fasttext", *(entry.name for entry in entries)]
        columns.append(["Paper", *(_figure(published(row, name)) for row in names)])
    pretraining = ULMFIT in options.models and wikitext_cell(work, _LM_CELL).read()
    ulmfit = f"ULMFiT starts from an {describe(pretraining)}. " if pretraining else ""
    header, *rows = zip(*columns, strict=True)
    print_table(
        header,
        rows,
        "Test accuracy in %; with several seeds, the mean and then each seed. Headings give the "
        "budget of each model and the preset. The paper's recipe, with word vectors derived from "
        f"{VECTORS} in place of GloVe. The fastText library is tuned, and has no budget. "
        f"{ulmfit}Hardware: {'; '.join(sorted(filter(None, machines)) or [hardware()])}.\n",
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


def print_times(options: argparse.Namespace) -> None:
    folder = run_folder(options.work, TIMED_SET, _timed_budget(options), 0)
    timing = read_json(folder / _NOTES).get("timing")
    if not timing:
        notice("No times yet: run python -m benchmarks.paper --only timing")
        return
    print_table(
        ["Model", "Time ÷ a-CNN", "Paper", "µs per text", "File, MB"],
        map(_time_row, timing["models"]),
        f"{timing['n_timed']:,} {TIMED_SET} test texts, from raw text, {options.preset} "
        "preset. PyTorch in float32 on one thread, but for the rows marked (tables), which use "
        f"the table runtime. Hardware: {timing['hardware']}.",
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("paper", __doc__, list(SETS))
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of each set's own")
    parser.add_argument("--time-budget", type=parse_duration, help="for each model (default: 5m)")
    parser.add_argument("--preset", choices=PRESETS, default="small")
    parser.add_argument(
        "--models",
        nargs="+",
        choices=MODELS,
        default=MODELS,
        help="kim-cnn is always added; lstm, awd-lstm and ulmfit bring ensemble and blended rows",
    )
    add_option(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=["training", "timing"], help="just this, and its table")
    choice.add_argument("--finished", action="store_true", help="print what is finished, and stop")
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
    if has_accuracy:
        print_accuracy(options)
    if has_times:
        print_times(options)


if __name__ == "__main__":
    main()
