"""Puts the sections together as one file, which needs no script and no network."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import textblend
from textblend.evaluation.report import curves, labels, lengths
from textblend.evaluation.report.evidence import Evidence
from textblend.evaluation.report.excerpts import excerpt
from textblend.evaluation.report.figures import (
    BIAS_FIGURES,
    IDENTITY_FIGURES,
    LABEL_FIGURES,
    MEANINGS,
    headlines,
    number,
)
from textblend.evaluation.report.intervals import headline_intervals
from textblend.evaluation.report.rivals import contest
from textblend.evaluation.report.scores import score_plots
from textblend.files import replacing
from textblend.text.escaping import printable

_MAX_NAME = 80
_WORD_END = re.compile(r"(?<=[_/:])(?=\w)|(?<=[a-z])(?=[A-Z])")  # where a label may wrap
_LINE_BREAK = re.compile(r"\r\n|[\r\v\f\x85\u2028\u2029]")


def write_page(
    path: Path,
    evidence: Evidence,
    figures: Mapping[str, Any],
    *,
    names: Sequence[str],
    source: str,
    notes: Sequence[str],
    warnings: Sequence[str],
    without_folders: Callable[[str], str],
) -> None:
    """`figures` are those of `evaluate --json`, and `names` the model's and any rival's.

    `warnings` go above the figures and `notes` below. `without_folders` is applied to whatever
    may name an input file.
    """
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "short": _short, "words": _WORD_END.split}
    environment.filters["without_folders"] = without_folders
    page = environment.get_template("page.html").render(
        _sections(evidence, figures, names),
        names=names,
        source=source,
        notes=notes,
        warnings=warnings,
        meanings=MEANINGS,
        figures=figures,
        version=textblend.__version__,
        bias_figures=BIAS_FIGURES,
        identity_figures=IDENTITY_FIGURES,
        label_figures=LABEL_FIGURES,
    )
    with replacing(path) as draft:
        draft.write_bytes(printable(_LINE_BREAK.sub("\n", page).replace("\t", " ")).encode())


def _sections(
    evidence: Evidence, figures: Mapping[str, Any], names: Sequence[str]
) -> dict[str, Any]:
    model, bands = evidence.model, lengths.length_bands(evidence)
    quoted = excerpt if evidence.keeps_texts else lambda *_: []
    sections: dict[str, Any] = {
        "model": model,
        "n_rows": len(evidence.rows.columns()["loss"]),
        "n_cells": len(evidence.cells.columns()["outputs"]),
        "headlines": headlines(figures),
        "intervals": headline_intervals(evidence, figures),
        "merit": lengths.MERITS[model.task],
        "bands": bands,
        "length_plot": lengths.length_plot(model.task, bands, names),
        "has_texts": evidence.keeps_texts,
        "mistakes": [(case, quoted(case, model)) for case in evidence.mistakes.items()],
        "n_mistakes": evidence.n_mistakes,
        "contest": contest(evidence) if evidence.rival else None,
        "disputes": [(case, quoted(case, None)) for case in evidence.disputes.items()],
        "n_disputes": evidence.n_disputes,
    }
    if model.task == "score":
        return sections | {"ranking_plots": [], "trust_plots": score_plots(evidence)}
    is_answering = figures.get("precision") is not None
    chosen = (figures["coverage"], figures["precision"]) if is_answering else None
    sections["table"], sections["n_labels"] = labels.label_table(evidence, figures)
    sections["confusions"], sections["matrix"] = labels.confusions(evidence)
    return sections | {
        "ranking_plots": curves.ranking_plots(evidence),
        "trust_plots": [curves.calibration_plot(evidence), curves.coverage_plot(evidence, chosen)],
    }


def _short(name: str, limit: int = _MAX_NAME) -> str:
    """Both ends are kept, since long labels often differ only at one."""
    half = limit // 2
    return name if len(name) <= limit else f"{name[:half]}…{name[1 - half :]}"
