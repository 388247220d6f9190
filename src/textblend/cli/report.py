"""What `evaluate --report` does before and after the rows are read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import textblend
from textblend.cli.output import notice
from textblend.cli.paths import check_output
from textblend.data.reader import Reading, expand
from textblend.errors import ConfigError
from textblend.extras import require_extra
from textblend.report.evidence import Evidence
from textblend.runtime.model import Model

ModelPaths = Sequence[Path | None]  # of the model, and of any to compare it with


def start_evidence(
    report: Path | None, model: Model, paths: ModelPaths, data: Sequence[str]
) -> Evidence | None:
    """Refuse whatever would keep the report from being written. None if none is wanted."""
    model_path, against = paths
    if report is None:
        if against:
            raise ConfigError("--against adds to the report. Pass --report FILE too.")
        return None
    check_output(report, {"model": model_path, "other model": against, "input": expand(data)})
    if report.suffix.lower() not in ("", ".html", ".htm"):
        raise ConfigError(f"A report is a web page, not {report.suffix}. End its name in .html.")
    require_extra("train", "A report", "jinja2", "matplotlib", "scipy", "sklearn")
    rival = textblend.load(against) if against else None
    if rival and rival.task != model.task:
        raise ConfigError(
            f"The task of {against} is {rival.task}, and that of {model_path} is {model.task}. "
            "Compare models of the same task."
        )
    if rival and model.task != "score" and not _labels(model) & _labels(rival):
        raise ConfigError(f"{against} and {model_path} have no label in common to compare on.")
    return Evidence(model, rival)


def write_report(
    report: Path,
    evidence: Evidence,
    figures: Mapping[str, Any],
    paths: ModelPaths,
    reading: Reading,
    caveats: Sequence[str],
) -> None:
    from textblend.report.page import write_page

    notes = [*reading.notes, *(f"Skipped {phrase}." for phrase in reading.describe_skipped())]
    notes += caveats
    model, rival = evidence.model, evidence.rival
    if rival and model.task != "score" and _labels(model) != _labels(rival):
        notes.append("The two models' labels are not all the same.")
    names = _names([path for path in paths if path])
    source = Path(reading.source).name or reading.source
    write_page(report, evidence, figures, names=names, source=source, notes=notes)
    notice(f"Wrote {report}.")


def _labels(model: Model) -> set[str]:
    return set(map(str, model.labels))


def _names(paths: Sequence[Path]) -> list[str]:
    """The files' names, with as many folders as it takes to tell them apart."""
    parts = [path.absolute().parts for path in paths]
    depths = range(1, max(map(len, parts)) + 1)
    depth = next((d for d in depths if len({one[-d:] for one in parts}) == len(parts)), 1)
    return [Path(*one[-depth:]).as_posix() for one in parts]
