"""Non-Latin text with models to match, made from English by swapping letters.

Each of a to z changes places with a Cyrillic letter, in the texts and in the vocabularies. That is
no language: it keeps English words and their frequencies, and changes only the bytes.
"""

import json
import string
from dataclasses import replace
from pathlib import Path

import numpy as np

import textblend
from benchmarks.sets import Rows, Splits
from textblend.runtime.building import build_model, dequantise
from textblend.text.tokeniser import CONTINUATION, UNK_ID

_LATIN, _CYRILLIC = string.ascii_lowercase, "абцдефгхижклмнопщрстувшчыз"
_SMALL = str.maketrans(_LATIN + _CYRILLIC, _CYRILLIC + _LATIN)
_CAPITAL = str.maketrans((_LATIN + _CYRILLIC).upper(), (_CYRILLIC + _LATIN).upper())


def swap_texts(texts: list[str]) -> list[str]:
    letters = _SMALL | _CAPITAL
    return [text.translate(letters) for text in texts]


def swap_splits(splits: Splits) -> Splits:
    parts = splits.train, splits.valid, splits.test
    return Splits(*(Rows(swap_texts(rows.texts), rows.labels) for rows in parts))


def swap_tokenizer(spec: str) -> str:
    """An uncased tokenizer.json. Its special tokens are in capitals, and stay."""
    tokenizer = json.loads(spec)
    pieces = tokenizer["model"]["vocab"]
    tokenizer["model"]["vocab"] = {piece.translate(_SMALL): n for piece, n in pieces.items()}
    return json.dumps(tokenizer)


def swap_student(path: Path, target: Path) -> None:
    """Latin letters are added back, as every student's vocabulary has them."""
    model = textblend.load(path)
    weights, pieces = dequantise(model)
    letters = [prefix + letter for letter in _LATIN for prefix in ("", CONTINUATION)]
    vocabulary = list(dict.fromkeys([*(piece.translate(_SMALL) for piece in pieces), *letters]))
    added = weights.embeddings[[UNK_ID] * (len(vocabulary) - len(pieces))]
    weights = replace(weights, embeddings=np.vstack([weights.embeddings, added]))
    build_model(weights, vocabulary=vocabulary, labels=model.labels, training={}).save(target)
