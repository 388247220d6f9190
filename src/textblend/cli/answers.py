"""The options that say when a model gives a label, or which scores are kept."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import textblend
from textblend.cli.options import option
from textblend.cli.output import counted, notice
from textblend.data.formats.table import Run
from textblend.data.reader import TextRow, singly
from textblend.data.writers.answers import Answers
from textblend.errors import ConfigError
from textblend.runtime.model import Model
from textblend.runtime.student import Float32
from textblend.units import parse_share


def _number(given: str) -> float:
    try:
        return parse_share(given) if given.endswith("%") else float(given)
    except (ConfigError, ValueError):
        raise typer.BadParameter(f"Write it like 0.8 or 80%, not {given!r}.") from None


def _threshold(help: str) -> Any:
    return typer.Option("--threshold", metavar="NUMBER", parser=_number, help=help)


MinPrecision = Annotated[
    str | None,
    option("--min-precision", "SHARE", "Such as 0.98: give no label where the model is less sure."),
]
Threshold = Annotated[float | None, _threshold("Give no label below this probability.")]
LabelOrScoreThreshold = Annotated[
    float | None, _threshold("The least probability of a label, or score to keep.")
]
TopK = Annotated[
    int | None, typer.Option("--top-k", metavar="K", min=1, help="List the K most probable labels.")
]
KeepTop = Annotated[
    str | None, option("--keep-top", "SHARE", "Such as 10%: mark the best scores to keep.")
]


def load_answers(
    path: Path,
    min_precision: str | None,
    threshold: float | None,
    top_k: int | None,
    keep_top: str | None,
) -> tuple[Answers, float | None]:
    """What the flags ask of the model, and the share of --keep-top, which still needs its cut."""
    model = textblend.load(path)
    if model.task != "score":
        if keep_top is not None:
            raise ConfigError(f"--keep-top is for scores, and {path} gives labels.")
        return Answers(with_answers(model, min_precision, threshold), top_k), None
    if top_k or min_precision is not None:
        raise ConfigError(f"{path} gives a score. Cut it with --keep-top or --threshold.")
    if keep_top is not None and threshold is not None:
        raise ConfigError("Give either --keep-top or --threshold, not both.")
    if threshold is not None and math.isnan(threshold):
        raise ConfigError("--threshold must be a number, not nan.")
    return Answers(model, cut=threshold), None if keep_top is None else parse_share(keep_top)


def with_answers(model: Model, min_precision: str | None, threshold: float | None) -> Model:
    """The model as the flags would have it, which replace what it was saved with."""
    if min_precision is not None and threshold is not None:
        raise ConfigError("Give either --min-precision or --threshold, not both.")
    if min_precision is not None:
        model = model.abstaining(min_precision=parse_share(min_precision))
    elif threshold is not None:
        model = model.abstaining(threshold=threshold)
    if about := describe_abstention(model):
        notice(about)
    return model


def top_cut(model: Model, share: float, rows: Iterable[TextRow | Run]) -> float:
    """The least score among the best `share` of the rows that have a text."""
    texts = (text for text, _ in singly(rows) if text is not None)
    return cut_among(model.outputs(texts)[:, 0], share)


def cut_among(scores: Float32, share: float) -> float:
    """The least of the best `share` of the scores, which are left in another order."""
    n_kept = math.ceil(round(share * len(scores), 6))
    if not n_kept:
        return math.inf
    scores.partition(-n_kept)
    notice(f"The cut is at a score of {scores[-n_kept]:.7g}.")
    return float(scores[-n_kept])


def report_passed(answers: Answers, n_passed: int, n_rows: int) -> None:
    if (answers.cut is not None or answers.model.abstention) and n_rows:
        notice(
            f"{'Labelled' if answers.cut is None else 'Marked to keep'} {n_passed:,} of "
            f"{counted(n_rows, 'row')} ({n_passed / n_rows:.1%})."
        )


def describe_abstention(model: Model) -> str | None:
    rule = model.abstention
    if rule is None or rule.min_precision is None:
        return None
    if not rule.coverage:
        return (
            f"This model gives no label at all, as it cannot show a precision of "
            f"{rule.min_precision:g}. Pass a lower --min-precision, or --threshold."
        )
    whole = "its labels on validation" if model.task == "multi" else "the validation rows"
    return (
        f"For a precision of {rule.min_precision:g}, labels need a probability of "
        f"{rule.threshold:.6g}. That covers {rule.coverage:.0%} of {whole}."
    )
