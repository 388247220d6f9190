"""The command-line options that the benchmarks share."""

import argparse
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.common.datasets import SETS

CHECKOUT = Path(__file__).resolve().parents[2]


def _absolute(path: str) -> Path:
    return Path(path).resolve()


def _storage_options() -> argparse.ArgumentParser:
    """Options that say where things are stored, and have no effect on what is measured."""
    parser = argparse.ArgumentParser(add_help=False)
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
        help="folder for cached runs and their models (default: benchmarks/work)",
    )
    parser.add_argument(
        "--record",
        choices=["replace", "append"],
        help="store the tables under benchmarks/results, in place of those there or after them",
    )
    return parser


class _Parser(argparse.ArgumentParser):
    """Also sets `command`: the command line as it is published, without local folders."""

    def parse_args(self, args=None, namespace=None):
        arguments = sys.argv[1:] if args is None else list(args)
        options = super().parse_args(arguments, namespace)
        _, published = _storage_options().parse_known_args(arguments)
        options.command = f"{self.prog} {shlex.join(published)}".strip()
        return options


def make_parser(
    name: str, description: str | None, sets: Sequence[str] = ()
) -> argparse.ArgumentParser:
    """`name` is the module's, under `benchmarks`. `sets` is the default of a `--sets` option."""
    parser = _Parser(
        f"python -m benchmarks.{name}", description=description, parents=[_storage_options()]
    )
    parser.set_defaults(benchmark=name)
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
                "pass --data a folder laid out as benchmarks/README.md describes."
            )
