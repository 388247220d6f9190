"""Timing every model from raw text to outputs, in one pass and under the same settings."""

import random
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import median
from typing import TypeVar

from textblend.progress import Reporter
from textblend.training.device import one_thread

Route = Callable[[list[str]], object]
Name = TypeVar("Name", bound=Hashable)

_MAX_TEXTS = 1024
_N_ROUNDS = 7
_LEAST_SECONDS, _MOST_SECONDS = 0.02, 0.6  # of one route's turn in a round


def time_routes(
    routes: Mapping[Name, Route], texts: Sequence[str], *, seed: int, reporter: Reporter
) -> tuple[dict[Name, float], int]:
    """Each route's median µs per text on one thread, and the size of the sample that all read."""
    rng = random.Random(seed)
    rounds: dict[Name, list[float]] = {name: [] for name in routes}
    with one_thread():
        reporter.progress("Timing", 0, 1)
        sample = _affordable(routes, rng.sample(texts, min(len(texts), _MAX_TEXTS)))
        for done in range(_N_ROUNDS):
            reporter.progress("Timing", done + 1, _N_ROUNDS + 1)
            for name in rng.sample(list(routes), len(routes)):
                rounds[name].append(_seconds(routes[name], sample, _LEAST_SECONDS))
        reporter.progress("Timing", 1, 1)
    return {name: 1e6 * median(rounds[name]) / len(sample) for name in routes}, len(sample)


def _affordable(routes: Mapping[Name, Route], texts: list[str]) -> list[str]:
    """As many of the texts as the slowest route gets through in a turn. Warms every route up."""
    for route in routes.values():
        route(texts[:1])
    size = 1
    while size < len(texts):
        if max(_seconds(route, texts[:size], 0) for route in routes.values()) > _MOST_SECONDS / 2:
            break
        size *= 2
    return texts[:size]


def _seconds(route: Route, texts: list[str], at_least: float) -> float:
    start, n_calls = time.perf_counter(), 0
    while True:
        route(texts)
        n_calls += 1
        if (elapsed := time.perf_counter() - start) >= at_least:
            return elapsed / n_calls
