"""Timing contenders in turns, so that a drift in the machine's speed affects them alike."""

import gc
import random
import time
from collections.abc import Callable, Sequence
from statistics import median


def median_seconds(
    runs: Sequence[Callable[[], object]],
    n_rounds: int,
    prepare: Callable[[int], object] = lambda index: None,
) -> list[float]:
    """Of each run, after one call to warm it up. `prepare` comes before each turn, untimed."""
    seconds: list[list[float]] = [[] for _ in runs]
    order = random.Random(0)
    gc.collect()
    gc.freeze()  # or a collection would charge one contender for scanning the others' objects
    for run in runs:
        run()
    for _ in range(n_rounds):
        for index in order.sample(range(len(runs)), len(runs)):
            prepare(index)
            start = time.perf_counter()
            runs[index]()
            seconds[index].append(time.perf_counter() - start)
    gc.unfreeze()
    return list(map(median, seconds))
