"""The tokeniser of language models from fastai: the rules of its version 1, quirks included."""

import html
import re

from textblend.text.fastai_english import split_english
from textblend.text.words import Words

BOUNDARY, UNKNOWN = "xxbos", "xxunk"
CAPITALISED, ALL_CAPITALS = "xxmaj", "xxup"
REPEATED_CHARACTER, REPEATED_WORD = "xxrep", "xxwrep"
NEWLINE = "\u2028"  # stands for "\n" in a token, as a model file has one entry a line

_REPAIRS = {  # in this order
    "#39;": "'",
    "amp;": "&",
    "#146;": "'",
    "nbsp;": " ",
    "#36;": "$",
    "\\n": "\n",
    "quot;": "'",
    "<br />": "\n",
    '\\"': '"',
    "<unk>": UNKNOWN,
    " @.@ ": ".",
    " @-@ ": "-",
    " @,@ ": ",",
    "\\": " \\ ",
}
_ENDLESS_ENTITY = re.compile("&#[0-9]{100,};?")  # html.unescape raises on thousands of digits
_SPACES = re.compile("  +")
_CHARACTER_RUN = re.compile(r"(\S)\1{3,}+")
_WORD_RUN = re.compile(r"\b(\w++\W++)(\1{3,}+)")
_SET_APART = str.maketrans({"/": " / ", "#": " # ", "\n": f" {NEWLINE} ", NEWLINE: f" {NEWLINE} "})


class FastaiWords(Words):
    """Lower-cased words and marks, with tokens that record capitals and repetition."""

    def split(self, text: str) -> list[str]:
        tokens = []
        for token in split_english(_prepare(text)):
            # A model from fastai 0.7 has no mark for a capitalised word.
            if (mark := _case_mark(token)) and mark in self._ids:
                tokens.append(mark)
            tokens.append(token.lower())
        return tokens


def _prepare(text: str) -> str:
    text = " " + text  # in fastai it follows "xxbos "
    for damaged, repaired in _REPAIRS.items():
        text = text.replace(damaged, repaired)
    text = _SPACES.sub(" ", html.unescape(_ENDLESS_ENTITY.sub("\ufffd", text)))
    text = _CHARACTER_RUN.sub(lambda run: f" {REPEATED_CHARACTER} {len(run[0])} {run[1]} ", text)
    text = _WORD_RUN.sub(lambda run: f" {REPEATED_WORD} {len(run[2].split()) + 1} {run[1]} ", text)
    return _SPACES.sub(" ", text.translate(_SET_APART))


def _case_mark(token: str) -> str | None:
    if len(token) > 1 and token.isupper():
        return ALL_CAPITALS
    return CAPITALISED if token[0].isupper() and token[1:].islower() else None
