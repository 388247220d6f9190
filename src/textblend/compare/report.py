"""Timing a folder's finished models, and writing the results and their plot beside them."""

from pathlib import Path

import textblend
from textblend.compare.cells import Cell, Result, write_json
from textblend.compare.lineup import Lineup
from textblend.compare.plot import save_plot
from textblend.compare.routes import routes_of
from textblend.compare.standings import standings
from textblend.compare.timing import time_routes
from textblend.data.examples import Examples
from textblend.progress import Reporter
from textblend.tasks import TASKS

RESULTS_FILE, PLOT_FILE = "results.json", "plot.png"


def write_report(lineup: Lineup, test: Examples, folder: Path, reporter: Reporter) -> Result:
    """What docs/compare.md describes, for those of the lineup's models that are finished."""
    found = {entry.name: Cell(folder / entry.name).read() for entry in lineup.entries}
    results = {name: result for name, result in found.items() if result}
    entries = [entry for entry in lineup.entries if {entry.name, *entry.sources} <= results.keys()]
    times, n_timed = time_routes(
        routes_of(entries, folder), test.texts, seed=lineup.config.seed, reporter=reporter
    )
    report = {
        "version": textblend.__version__,
        "task": test.task,
        "metric": TASKS[test.task].metric,
        "reference": lineup.reference,
        "n_test": len(test),
        "n_timed": n_timed,
        "models": standings(results, times, lineup.reference),
    }
    write_json(folder / RESULTS_FILE, report)
    save_plot(report, folder / PLOT_FILE)
    return report
