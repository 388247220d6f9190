"""Result tables: format their figures, print them, and store them under benchmarks/results."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean

import msgspec
import yaml

from benchmarks.common.measuring import hardware
from textblend.files import replacing

RESULTS = Path(__file__).resolve().parents[1] / "results"
MISSING = "–"


class Table(msgspec.Struct, forbid_unknown_fields=True):
    header: list[str]
    rows: list[list[str]]
    caption: str
    hardware: str

    def markdown(self) -> str:
        return f"{markdown(self.header, self.rows)}\n\n{self.caption} Hardware: {self.hardware}."


class Measurement(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The tables that some commands printed, as they are stored in a results file.

    Caveats and findings are Markdown, added to the file by hand. They describe these very figures,
    so they are dropped when the benchmark is recorded again.
    """

    commands: list[str]
    tables: list[Table]
    caveats: str = ""
    findings: str = ""


def make_table(
    header: Iterable[str], rows: Iterable[Iterable[str]], caption: str, machines: Iterable[str] = ()
) -> Table:
    """`machines` are those that the figures were measured on, by default this one."""
    machine = "; ".join(sorted(set(machines))) or hardware()
    return Table(list(header), list(map(list, rows)), caption, machine)


def publish(options: argparse.Namespace, *tables: Table) -> None:
    """Print a benchmark's tables. With `--record`, also store them in its results file."""
    print("\n\n".join(table.markdown() for table in tables))
    if options.record and tables:
        earlier = read_results(options.benchmark) if options.record == "append" else []
        write_results(options.benchmark, [*earlier, Measurement([options.command], list(tables))])
        notice("Recorded. To update the pages, run python -m benchmarks.render")


def results_file(benchmark: str) -> Path:
    return RESULTS / f"{benchmark.replace('.', '/')}.yaml"


def read_results(benchmark: str) -> list[Measurement]:
    path = results_file(benchmark)
    return msgspec.yaml.decode(path.read_bytes(), type=list[Measurement]) if path.exists() else []


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a literal block, which is easy to edit."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def write_results(benchmark: str, measurements: Sequence[Measurement]) -> None:
    text = yaml.dump(
        msgspec.to_builtins(measurements),
        Dumper=_Dumper,
        default_flow_style=None,  # with the width, keeps a table row on one line
        allow_unicode=True,
        sort_keys=False,
        width=10_000,
    )
    path = results_file(benchmark)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.1f}"


def percents(shares: Sequence[float]) -> str:
    """Format the mean. If there are several values, list them after it in brackets."""
    each = f" ({', '.join(map(percent, shares))})" if len(shares) > 1 else ""
    return percent(mean(shares) if shares else None) + each


def minutes(seconds: float) -> str:
    return f"{round(seconds / 60, 1):g}m"


def notice(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
