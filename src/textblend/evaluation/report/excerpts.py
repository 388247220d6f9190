"""Choose the part of a text to quote, and highlight the phrases that mattered most to the model."""

from collections.abc import Sequence
from typing import NamedTuple

from textblend.errors import TextBlendError
from textblend.runtime.explanation import Phrase
from textblend.runtime.model import Label, Model

MAX_EXPLAINED_CHARACTERS = 100_000
_SHOWN_CHARACTERS = 600
_WORD_CHARACTERS = 30  # how far an end of the excerpt may move so as not to split a word
_MAX_PHRASES = 8
_MIN_SHARE = 0.1  # of the strongest phrase's contribution, for another to be highlighted


class Piece(NamedTuple):
    text: str
    contribution: float = 0.0
    strength: int = 0  # 1 to 3 if it is highlighted


def excerpt(text: str, model: Model | None = None, label: Label | None = None) -> list[Piece]:
    """The part of `text` around the phrase that counts most for or against `label`.

    Without a model, or if the model cannot explain the text, it is the start with no highlights.
    """
    phrases = _strongest_first(text, model, label) if model else []
    start = 0
    if phrases and phrases[0].end > _SHOWN_CHARACTERS:
        first = phrases[0].start
        start = max(0, min(first - _SHOWN_CHARACTERS // 2, len(text) - _SHOWN_CHARACTERS))
        start = max(start, text.find(" ", start, min(start + _WORD_CHARACTERS, first)) + 1)
    end = min(start + _SHOWN_CHARACTERS, len(text))
    if end < len(text) and (space := text.rfind(" ", end - _WORD_CHARACTERS, end + 1)) > start:
        end = space if not phrases or space >= phrases[0].end else end
    pieces = _highlighted(text, start, end, phrases)
    return [Piece("… ")] * (start > 0) + pieces + [Piece(" …")] * (end < len(text))


def _strongest_first(text: str, model: Model, label: Label | None) -> list[Phrase]:
    if len(text) > MAX_EXPLAINED_CHARACTERS:
        return []
    try:
        phrases = model.explain(text, label).phrases
    except TextBlendError:
        return []
    return sorted((p for p in phrases if p.contribution), key=lambda p: -abs(p.contribution))


def _highlighted(text: str, start: int, end: int, phrases: Sequence[Phrase]) -> list[Piece]:
    inside = [phrase for phrase in phrases if start <= phrase.start < end][:_MAX_PHRASES]
    pieces = []
    for phrase in sorted(inside, key=lambda phrase: phrase.start):
        share = abs(phrase.contribution / phrases[0].contribution)
        if share >= _MIN_SHARE:
            words, strength = text[phrase.start : min(phrase.end, end)], min(int(share * 3) + 1, 3)
            pieces.append(Piece(text[start : phrase.start]))
            pieces.append(Piece(words, phrase.contribution, strength))
            start = phrase.end
    return [piece for piece in (*pieces, Piece(text[start:end])) if piece.text]
