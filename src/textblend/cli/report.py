"""What `evaluate --report` does before and after the rows are read."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import textblend
from textblend.cli.output import counted, notice
from textblend.data.outputs import check_output
from textblend.data.reader import Reading, expand
from textblend.data.sources import inputs
from textblend.errors import ConfigError
from textblend.evaluation.report.evidence import Evidence
from textblend.extras import require_extra
from textblend.runtime.model import Model

ModelPaths = Sequence[Path | None]  # of the model, and of any to compare it with


def start_evidence(
    report: Path | None, model: Model, paths: ModelPaths, data: Sequence[str], no_texts: bool
) -> Evidence | None:
    """Refuse whatever would keep the report from being written. None if none is wanted."""
    model_path, against = paths
    if report is None:
        if against:
            raise ConfigError("--against adds to the report. Pass --report FILE too.")
        if no_texts:
            raise ConfigError("--no-texts is for the report. Pass --report FILE too.")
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
    return Evidence(model, rival, keeps_texts=not no_texts)


def write_report(
    report: Path,
    evidence: Evidence,
    figures: Mapping[str, Any],
    paths: ModelPaths,
    data: Sequence[str],
    reading: Reading,
    *,
    caveats: Sequence[str],
    warnings: Sequence[str],
) -> None:
    from textblend.evaluation.report.page import write_page

    notes = [*_reading_notes(reading, evidence.keeps_texts), *caveats]
    model, rival = evidence.model, evidence.rival
    if rival and model.task != "score" and _labels(model) != _labels(rival):
        notes.append("The two models' labels are not all the same.")
    names = [path.name for path in paths if path]
    if len(set(names)) < len(names):
        names[1] += " (--against)"
    without_folders = _folder_remover(inputs(data))
    write_page(
        report,
        evidence,
        figures,
        names=names,
        source=without_folders(reading.source),
        notes=notes,
        warnings=warnings,
        without_folders=without_folders,
    )
    if evidence.keeps_texts and (evidence.n_mistakes or evidence.n_disputes):
        notice(f"Wrote {report}. It quotes rows of the data. To leave them out, pass --no-texts.")
    else:
        notice(f"Wrote {report}. It quotes no row of the data.")


def _labels(model: Model) -> set[str]:
    return set(map(str, model.labels))


def _reading_notes(reading: Reading, may_quote: bool) -> Iterator[str]:
    if may_quote:
        yield from reading.notes
        yield from (f"Skipped {phrase}." for phrase in reading.describe_skipped())
        return
    if reading.notes:
        yield "The command's notices on reading the data are left out, since they can quote it."
    if reading.n_skipped:
        yield f"Skipped {counted(reading.n_skipped, 'row')} as incomplete or unreadable."


def _folder_remover(files: Sequence[str]) -> Callable[[str], str]:
    """A function that cuts these paths in a sentence down to their files' names.

    Files that share a name are numbered, in the order in which they are read.
    """
    names = {file: Path(file).name or file for file in files}
    n_namesakes = Counter(names.values())
    for number, (file, name) in enumerate(names.items(), 1):
        if n_namesakes[name] > 1:
            names[file] = f"{name} (file {number})"
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return partial(pattern.sub, lambda match: names[match[0]])
