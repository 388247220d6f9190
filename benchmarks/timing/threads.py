"""What a second thread adds to one call of `predict`."""

import os
import sys
from collections.abc import Sequence
from functools import partial

import textblend
from benchmarks.common.tables import Table, make_table, notice
from benchmarks.timing.calls import Call, on_each, seconds_per_text, texts_lasting
from benchmarks.timing.sets import TimedSet

N_ROUNDS, ROUND_SECONDS = 7, 0.15


def table_row(timed: TimedSet) -> list[str]:
    predict = textblend.load(timed.student).predict
    texts = texts_lasting(ROUND_SECONDS, predict, timed.texts)
    calls = [Call(partial(on_each, partial(predict, threads=n)), texts, len(texts)) for n in (1, 2)]
    one, two = seconds_per_text(calls, N_ROUNDS)
    rates = f"{1 / one:,.0f}", f"{1 / two:,.0f}"
    return [timed.name, f"{len(texts):,}", *rates, f"{one / two:.2f}×"]


def threads_table(sets: Sequence[TimedSet]) -> Table | None:
    if (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()) == 1:
        notice("Leaving out the threads: measuring them needs two cores.")
        return None
    notice("Timing two threads")
    return make_table(
        ("Set", "Texts", "One thread", "Two threads", "Speed-up"),
        map(table_row, sets),
        f"Texts a second in one call of `predict`, median of {N_ROUNDS} rounds.",
    )
