"""Collect a comparison's scores and times, and write results.json and its plot."""

from collections.abc import Mapping
from pathlib import Path
from statistics import median

import textblend
from textblend.compare.cache import ModelFolder, Result, write_json
from textblend.compare.lineup import Lineup
from textblend.compare.plot import save_plot
from textblend.compare.timing import PYTORCH, TABLES, prediction_functions, time_functions
from textblend.data.examples import Examples
from textblend.progress import Reporter
from textblend.tasks import TASKS

RESULTS_FILE, PLOT_FILE = "results.json", "plot.png"


def write_results(lineup: Lineup, test: Examples, folder: Path, reporter: Reporter) -> Result:
    """Time the finished models, write the results and the plot, and return the results."""
    found = {entry.name: ModelFolder(folder / entry.name).read() for entry in lineup.entries}
    results = {name: result for name, result in found.items() if result}
    entries = [entry for entry in lineup.entries if {entry.name, *entry.sources} <= results.keys()]
    rounds, n_timed = time_functions(
        prediction_functions(entries, folder),
        test.texts,
        seed=lineup.base.seed,
        reporter=reporter,
    )
    times = {name: median(each) for name, each in rounds.items()}
    summary = {
        "version": textblend.__version__,
        "task": test.task,
        "metric": TASKS[test.task].metric,
        "reference": lineup.reference,
        "n_test": len(test),
        "n_timed": n_timed,
        "models": result_rows(results, times, lineup.reference),
    }
    write_json(folder / RESULTS_FILE, summary)
    save_plot(summary, folder / PLOT_FILE)
    return summary


def result_rows(
    results: Mapping[str, Result], times: Mapping[tuple[str, str], float], reference: str
) -> list[Result]:
    """A row for each model and runtime in `times`, which are in µs per text."""
    rows = [
        {
            **results[name],
            "title": results[name]["title"] + (" (tables)" if runtime == TABLES else ""),
            "runtime": runtime,
            "microseconds": microseconds,
            "relative_time": microseconds / times[reference, PYTORCH],
        }
        for (name, runtime), microseconds in times.items()
    ]
    return [{**row, "pareto": not any(_dominates(other, row) for other in rows)} for row in rows]


def _dominates(one: Result, other: Result) -> bool:
    """Whether `one` is faster or scores higher than `other`, and is no worse in either way."""
    gains = one["test"] - other["test"], other["microseconds"] - one["microseconds"]
    return bool(min(gains) >= 0 and max(gains) > 0)
