"""The tokenizer.json of an export, which gives the same ids under any later version of Unicode.

A model's folding is frozen, but JavaScript folds text by the browser's own tables. So each
character that newer tables might change is swapped for a private-use one while the text is folded.
"""

import json
import unicodedata
from functools import cache

from textblend.text.folding import character_class, folding_tables
from textblend.text.tokeniser import Alphabet, Tokeniser, alphabet_json

_SCRIPTS_AND_SYMBOLS = range(0x20000)  # later planes get only ideographs, which are never folded
_PRIVATE_USE = range(0xF0000, 0x110000)


def tokeniser_json(tokeniser: Tokeniser | Alphabet) -> str:
    pieces = tokeniser.vocabulary
    text = alphabet_json(pieces) if isinstance(tokeniser, Alphabet) else tokeniser.to_json()
    spec = json.loads(text)
    known = set("".join(pieces))
    spare = (chr(code) for code in _PRIVATE_USE if chr(code) not in known)
    unknown = next(spare)
    stand_ins = dict(zip(sorted(_unstable() & known), spare, strict=False))
    others = character_class((_unstable() - known).union(stand_ins.values()))
    spec["normalizer"]["normalizers"] = [
        _replace("Regex", others, unknown),
        *(_replace("String", real, stand_in) for real, stand_in in stand_ins.items()),
        *spec["normalizer"]["normalizers"],
        *(_replace("String", stand_in, real) for real, stand_in in stand_ins.items()),
    ]
    return json.dumps(spec, ensure_ascii=False)


def _replace(kind: str, pattern: str, content: str) -> dict[str, object]:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


@cache
def _unstable() -> frozenset[str]:
    """The characters that our folding leaves alone, and Python's changes or does not know yet."""
    tables = folding_tables()
    unmapped = (chr(code) for code in _SCRIPTS_AND_SYMBOLS if code not in tables.mapping)
    return frozenset(
        c
        for c in unmapped
        if c not in tables.classes
        and (
            unicodedata.category(c) == "Cn"
            or unicodedata.combining(c)
            or unicodedata.normalize("NFKD", c).lower() != c
        )
    )
