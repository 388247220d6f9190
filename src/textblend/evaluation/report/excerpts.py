"""The part of a text that is worth showing, cut where its strongest phrases start and end."""

from collections.abc import Sequence
from typing import NamedTuple

from textblend.errors import TextBlendError
from textblend.evaluation.report.evidence import Case
from textblend.runtime.model import Model

_SHOWN_CHARACTERS = 600
_N_PHRASES = 8
_FAINTEST = 0.1  # of the strongest phrase's contribution

Span = tuple[int, int, float]  # start, end, contribution


class Piece(NamedTuple):
    text: str
    contribution: float = 0.0
    strength: int = 0  # 1 to 3 if it is highlighted


def excerpt(case: Case, model: Model | None = None) -> list[Piece]:
    """Plain text without a model, or if the model cannot explain it."""
    spans = _spans(case, model) if model else []
    spans = sorted(spans, key=lambda span: -abs(span[2]))
    start = 0
    if spans and spans[0][1] > _SHOWN_CHARACTERS:
        start = max(0, min(spans[0][0] - _SHOWN_CHARACTERS // 2, case.length - _SHOWN_CHARACTERS))
        start = max(start, case.text.find(" ", start, min(start + 30, spans[0][0])) + 1)
    end = min(start + _SHOWN_CHARACTERS, len(case.text))
    if end < case.length and (space := case.text.rfind(" ", end - 30, end + 1)) > start:
        end = space if not spans or space >= spans[0][1] else end
    pieces = _cut(case.text, start, end, spans)
    return [Piece("… ")] * (start > 0) + pieces + [Piece(" …")] * (end < case.length)


def _spans(case: Case, model: Model) -> list[Span]:
    if case.length > len(case.text):
        return []
    try:
        phrases = model.explain(case.text, case.label).phrases
    except TextBlendError:
        return []
    return [(p.start, p.end, p.contribution) for p in phrases if p.contribution]


def _cut(text: str, start: int, end: int, ranked: Sequence[Span]) -> list[Piece]:
    inside = [span for span in ranked if start <= span[0] < end][:_N_PHRASES]
    pieces = []
    for first, last, contribution in sorted(inside):
        share = abs(contribution / ranked[0][2])
        if share >= _FAINTEST:
            marked = Piece(text[first : min(last, end)], contribution, min(int(share * 3) + 1, 3))
            pieces += [Piece(text[start:first]), marked]
            start = last
    return [piece for piece in (*pieces, Piece(text[start:end])) if piece.text]
