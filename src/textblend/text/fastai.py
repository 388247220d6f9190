"""The tokeniser of language models imported from fastai.

An imported model works only on the tokens that it was trained on. So this follows the rules of
fastai 1, quirks included, and comes close to the English tokeniser of spaCy, which fastai used.
"""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from textblend.text.tokeniser import Words

# The rules of spaCy's tokeniser.

# Stripping punctuation from a run of characters takes quadratic time, so a longer run is cut first.
_RUN = re.compile(r"\s+|\S{1,200}")

_LETTER, _LOWER, _UPPER = r"[^\W\d_]", "a-zß-öø-ÿ", "A-ZÀ-ÖØ-Þ"
_QUOTES = "'\"`´‘’‚“”„«»"
_MARKS = _QUOTES + r",:;!?¡¿()\[\]{}<>_#*&·"
_MONEY = "$£¥₠-₿"
_SYMBOL = r"\.{2,}|[…¦©®°™─-➿\U0001f300-\U0001faff]"
_UNITS = "[kcdmn]?m|[km]?g|[kmgt]b|[KMGT]B?|t|lb|oz|ft|in|yd|ha|mph|kmh"
_PREFIX = re.compile(rf"{_SYMBOL}|[{_MARKS}{_MONEY}§%=–—]|(?:US|[AC])\$|\+(?!\d)")
_SUFFIX = re.compile(
    rf"(?:{_SYMBOL}|[{_MARKS}–—]|['’][sS]|(?<=\d)(?:[{_MONEY}%+]|{_UNITS})"
    rf"|(?<=[\d{_LOWER}{_MARKS}%+|…-])\.|(?<=[{_UPPER}]{{2}})\.)\Z"
)
_MAX_SUFFIX = 8  # characters
_INFIX = re.compile(
    rf"({_SYMBOL}|(?<=\d)[-+*^](?=[\d-])|(?<=[{_LOWER}{_QUOTES},])\.(?=[{_UPPER}{_QUOTES},])"
    rf"|(?:(?<={_LETTER}),|(?<=[^\W_])(?:-{{1,3}}|[–—~:<>=]))(?={_LETTER}))"
)

_ABBREVIATIONS = (
    "Mr Mrs Ms Messrs Dr Prof Jr St Mt Adm Gen Gov Rep Rev Sen Bros Co co Corp Inc Ltd "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec vs e.g E.g i.e I.e a.m p.m "
    "Ala Ariz Ark Calif Colo Conn Del Fla Ga Ill Ind Kan Ky La Mass Md Mich Minn Miss Mo Mont "
    "Neb Nev Okla Ore Pa Tenn Va Wash Wis"
)
_NEVER_SPLIT = re.compile(
    rf"(?:[a-z]|{'|'.join(map(re.escape, _ABBREVIATIONS.split()))})\."
    r"|['’](?:[sSd]|ll|re|em|bout|[cC]ause)|''|[:;]-?[()DPp]|[()]:"
    r"|(?:[dDgG]o|[hH]av|[lL]ov|[nN]oth|[sS]ometh)in['’]|[oO]l['’]"
)

_VERBS = "ai are ca could did do does had has have is might must need sha should was were wo would"
_SUBJECTS = "i you he she it we they who what when where why how that there"
_NOT_CONTRACTIONS = {"its", "ill", "hell", "shell", "well", "were", "shed", "whore", "is", "ire"}

# The special tokens and the rules of fastai.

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


def split_english(text: str) -> Iterator[str]:
    """Split English much as spaCy does. White space is a token too, except for its first space."""
    for match in _RUN.finditer(text):
        run = match[0]
        if not run.isspace():
            yield from _split_run(run)
        elif run != " ":
            yield run.removeprefix(" ")


def _contractions() -> Iterator[tuple[str, str]]:
    """Contractions as the two tokens that each is split into, such as ("do", "n't")."""
    yield from (("can", "not"), ("gon", "na"), ("got", "ta"))
    for mark in "'", "’", "":
        yield "i", f"{mark}m"
        yield from product(_VERBS.split(), [f"n{mark}t"])
        yield from product(("could", "might", "must", "should", "would"), [f"{mark}ve"])
        for subject, ending in product(_SUBJECTS.split(), ("d", "ll", "re", "ve", "s")):
            if subject + mark + ending not in _NOT_CONTRACTIONS | {"here", "yous", "wes"}:
                yield subject, mark + ending


_CONTRACTIONS = {
    spelling + ending: (spelling, ending)
    for stem, ending in _contractions()
    for spelling in (stem, stem.capitalize())
}


@lru_cache(maxsize=50_000)
def _split_run(run: str) -> tuple[str, ...]:
    """Strip punctuation from both ends of a run without spaces, then split what is left."""
    before: list[str] = []
    after: list[str] = []
    while run and not _is_exception(run):
        prefix = _PREFIX.match(run)
        start = prefix.end() if prefix else 0
        suffix = _SUFFIX.search(run, max(start, len(run) - _MAX_SUFFIX))
        if prefix and _is_exception(run[start:]):
            suffix = None
        elif suffix and _is_exception(run[: suffix.start()]):
            prefix, start = None, 0
        if not prefix and not suffix:
            return (*before, *filter(None, _INFIX.split(run)), *reversed(after))
        before += [prefix[0]] if prefix else []
        after += [suffix[0]] if suffix else []
        run = run[start : suffix.start() if suffix else None]
    return (*before, *filter(None, _CONTRACTIONS.get(run, (run,))), *reversed(after))


def _is_exception(run: str) -> bool:
    return run in _CONTRACTIONS or _NEVER_SPLIT.fullmatch(run) is not None
