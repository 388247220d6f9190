"""Folding: normalise text so that case, spacing and the encoding of accents do not matter.

Each character is mapped by itself (NFKD, lower case, any space to U+0020). Runs of combining marks
are then put in canonical order. The tables are frozen in folding.json, so the result does not
depend on Python's version of Unicode.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_DOTTED_I = re.compile("i\u0307+")  # the lower case of the Turkish capital İ


class FoldingTables(NamedTuple):
    mapping: dict[int, str]  # code point -> what it becomes, if not itself
    classes: dict[str, int]  # mark -> canonical combining class
    normalisers: list[dict[str, Any]]  # the same folding, as tokenizer.json spells it


@cache
def folding_tables() -> FoldingTables:
    frozen = json.loads(Path(__file__).with_name("folding.json").read_bytes())
    mapping = {ord(c): folded for c, folded in frozen["mapping"].items()}
    finals = ["", *map(chr, range(0x11A8, 0x11C3))]
    syllables = (
        chr(initial) + chr(vowel) + final
        for initial in range(0x1100, 0x1113)
        for vowel in range(0x1161, 0x1176)
        for final in finals
    )
    mapping.update(enumerate(syllables, start=0xAC00))  # Hangul
    classes = {mark: int(rank) for rank, marks in frozen["classes"].items() for mark in marks}
    return FoldingTables(mapping, classes, frozen["normalisers"])


def character_class(characters: Iterable[str]) -> str:
    """A regular expression for any one of `characters`, in a syntax that all engines share."""
    runs: list[list[int]] = []
    for code in sorted(map(ord, characters)):
        if runs and runs[-1][1] == code - 1:
            runs[-1][1] = code
        else:
            runs.append([code, code])

    def spell(code: int) -> str:
        return f"\\x{code:02x}" if code < 128 and not chr(code).isalnum() else chr(code)

    ranges = (spell(a) if a == b else f"{spell(a)}-{spell(b)}" for a, b in runs)
    return f"[{''.join(ranges)}]"


@cache
def _mark_runs() -> re.Pattern[str]:
    return re.compile(character_class(folding_tables().classes) + "{2,}")


def fold(text: str) -> str:
    """The normalised form of `text`, which is what gets tokenised. Its only space is U+0020."""
    text = text.translate(folding_tables().mapping)
    return text if text.isascii() else _DOTTED_I.sub("i", _order_marks(text))


def origins(text: str) -> list[int]:
    """For each character of `fold(text)`, the index in `text` that it came from."""
    mapping = folding_tables().mapping
    places = [place for place, c in enumerate(text) for _ in mapping.get(ord(c), c)]
    dots = _DOTTED_I.finditer(_order_marks(text.translate(mapping)))
    dropped = {index for run in dots for index in range(run.start() + 1, run.end())}
    return [place for index, place in enumerate(places) if index not in dropped]


def _order_marks(text: str) -> str:
    classes = folding_tables().classes
    text = _mark_runs().sub(lambda run: "".join(sorted(run[0], key=classes.__getitem__)), text)
    return text.replace("\u0345", "\u03b9")  # iota subscript -> iota
