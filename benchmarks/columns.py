"""Time predicting from a column in place, against turning it into a list first."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa

import textblend
from benchmarks.common.measuring import median_seconds
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import make_table, publish
from benchmarks.timing.sets import N_TEXTS, trained_sets
from textblend import Model

SETS = ("trec6", "ag_news", "imdb", "ru_intents")
N_ROUNDS = 15
HEADER = ("Set", "Column", "As a list, µs", "Of which converting", "In place, µs", "Speed-up")

# How to make each kind of column, and its own library's way to a list.
COLUMNS: dict[str, tuple[Callable[[list[str]], Any], Callable[[Any], list[str]]]] = {
    "Arrow": (pa.array, lambda column: column.to_pylist()),
    "Polars": (pl.Series, pl.Series.to_list),
    "pandas": (lambda texts: pd.Series(texts, dtype="string[pyarrow]"), pd.Series.tolist),
}


def column_row(model: Model, kind: str, texts: list[str], n_rounds: int) -> list[str]:
    make, to_list = COLUMNS[kind]
    column = make(texts)
    if model.predict(column) != model.predict(texts):
        raise SystemExit(f"The {kind} column and the list give different answers.")
    functions = [
        lambda: model.predict(to_list(column)),
        lambda: to_list(column),
        lambda: model.predict(column),
    ]
    seconds = median_seconds(functions, n_rounds)
    times = (f"{1e6 * each / len(texts):.2f}" for each in seconds)
    return [kind, *times, f"{seconds[0] / seconds[2]:.2f}×"]


def main(arguments: Sequence[str] | None = None) -> None:
    options, rows = make_parser("columns", __doc__, SETS).parse_args(arguments), []
    sets = trained_sets(options.sets, options.data, options.work)
    require_data(options.data / each.job.folder / each.job.test_file for each in sets)
    for each in sets:
        model = textblend.load(each.student)
        rows += [[each.name, *column_row(model, kind, each.texts, N_ROUNDS)] for kind in COLUMNS]
    caption = (
        f"Time per text for `predict` on one thread: the median of {N_ROUNDS} rounds of "
        f"{N_TEXTS:,} test texts, repeated where a set has fewer."
    )
    publish(options, make_table(HEADER, rows, caption))


if __name__ == "__main__":
    main()
