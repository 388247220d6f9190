"""Scores and times side by side, and which models no other beats on both."""

from collections.abc import Mapping

from textblend.compare.cells import Result

PYTORCH, TABLES = "torch", "tables"


def standings(
    results: Mapping[str, Result], times: Mapping[tuple[str, str], float], reference: str
) -> list[Result]:
    """A row for each of `times`, which are in µs per text, by model and runtime."""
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
    return [{**row, "pareto": not any(_beats(other, row) for other in rows)} for row in rows]


def _beats(one: Result, other: Result) -> bool:
    gains = one["test"] - other["test"], other["microseconds"] - one["microseconds"]
    return bool(min(gains) >= 0 and max(gains) > 0)
