"""Write folding.json, the frozen tables behind `fold`: python scripts/freeze_folding.py

The tables are read off the `tokenizers` library, so that a model and its tokenizer.json agree on
every code point. They belong to model format 1: other versions of Python (3.11) or `tokenizers`
(0.22) may give other tables, and those would need a new format version.
"""

import json
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models

Step = dict[str, Any]

# Soft hyphen, word joiner, byte-order mark, direction marks and variation selectors.
DROPPED = (
    "[\u00ad\u2060\ufeff\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
    "\u180b-\u180d\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
# Controls, and the spaces and separators that NFKD leaves.
SPACES = "[\\x00-\\x1f\\x7f-\u009f\u1680\u200b\u2028\u2029]"
IOTA_SUBSCRIPT = "\u0345"


def replace(kind: str, pattern: str, content: str) -> Step:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def normaliser(steps: list[Step]) -> Callable[[str], str]:
    spec = json.loads(Tokenizer(models.WordPiece()).to_str())
    spec["normalizer"] = {"type": "Sequence", "normalizers": steps}
    normalise: Callable[[str], str] = Tokenizer.from_str(json.dumps(spec)).normalizer.normalize_str
    return normalise


def freeze() -> dict[str, Any]:
    characters = [chr(c) for c in range(0x110000) if not 0xD800 <= c <= 0xDFFF]
    decompose = normaliser([{"type": "NFKD"}])
    steps = [replace("Regex", DROPPED, "")]
    steps += [  # accents that are newer than the library's tables
        replace("String", c, unicodedata.normalize("NFD", c))
        for c in characters
        if not unicodedata.is_normalized("NFD", c) and decompose(c) == c
    ]
    steps += [{"type": "NFKD"}, {"type": "Lowercase"}, replace("Regex", SPACES, " ")]
    lower = normaliser(steps)
    steps += [  # small letters that share their capital with another: final sigma, sharp s
        replace("String", c, lower(c.upper()))
        for c in characters
        if c.upper() != c and c != IOTA_SUBSCRIPT and lower(c) == c != lower(c.upper())
    ]
    one_by_one = normaliser(steps)
    mapping = {
        c: folded
        for c in characters
        if not "\uac00" <= c <= "\ud7a3" and (folded := one_by_one(c)) != c  # Hangul has a formula
    }

    def reorders(mark: str) -> bool:
        pairs = (IOTA_SUBSCRIPT + mark, mark + "\u0334")  # the highest class and the lowest
        return any(decompose(pair) != pair for pair in pairs)

    classes: dict[int, str] = {}
    for c in characters:
        if (rank := unicodedata.combining(c)) and c not in mapping and reorders(c):
            classes[rank] = classes.get(rank, "") + c
    # These two follow the ordering of marks, so `fold` and the C core spell them out.
    steps += [replace("String", IOTA_SUBSCRIPT, "\u03b9"), replace("Regex", "i\u0307+", "i")]
    return {"normalisers": steps, "classes": classes, "mapping": mapping}


if __name__ == "__main__":
    tables = json.dumps(freeze(), ensure_ascii=False, separators=(",", ":"))
    (Path(__file__).parents[1] / "src/textblend/text/folding.json").write_bytes(
        f"{tables}\n".encode()
    )
