"""The options that the commands share."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.sets import SETS

CHECKOUT = Path(__file__).resolve().parents[1]


def _absolute(path: str) -> Path:
    return Path(path).resolve()


def make_parser(
    name: str, description: str | None, sets: Sequence[str] = ()
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
    parser.add_argument(
        "--data",
        type=_absolute,
        default=CHECKOUT.parent / "shared" / "data",
        help="folder with one subfolder per set (default: ../shared/data beside the checkout)",
    )
    parser.add_argument(
        "--work",
        type=_absolute,
        default=CHECKOUT / "benchmarks" / "work",
        help="folder for finished cells and trained models (default: benchmarks/work)",
    )
    if sets:
        known = sorted({*SETS, *sets})
        parser.add_argument(
            "--sets", nargs="+", choices=known, default=sets, help=f"default: {' '.join(sets)}"
        )
    return parser


def require_data(paths: Iterable[Path]) -> None:
    """Stop before any long work if a data file is absent."""
    for path in paths:
        if not path.is_file():
            raise SystemExit(
                f"{path} does not exist. The benchmark data is not part of this repository: "
                "pass --data a folder laid out as docs/benchmarks.md describes."
            )
