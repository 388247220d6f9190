"""English cut into tokens nearly as spaCy cuts it, which is what fastai's models were taught."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from textblend.text.tokeniser import Words

# Peeling marks off a run costs the square of its length, so a longer run is cut first.
_RUN = re.compile(r"\s+|\S{1,200}")

_LETTER, _SMALL, _CAPITAL = r"[^\W\d_]", "a-zß-öø-ÿ", "A-ZÀ-ÖØ-Þ"
_QUOTES = "'\"`´‘’‚“”„«»"
_MARKS = _QUOTES + r",:;!?¡¿()\[\]{}<>_#*&·"
_MONEY = "$£¥₠-₿"
_ALONE = r"\.{2,}|[…¦©®°™─-➿\U0001f300-\U0001faff]"
_UNITS = "[kcdmn]?m|[km]?g|[kmgt]b|[KMGT]B?|t|lb|oz|ft|in|yd|ha|mph|kmh"
_OPENING = re.compile(rf"{_ALONE}|[{_MARKS}{_MONEY}§%=–—]|(?:US|[AC])\$|\+(?!\d)")
_CLOSING = re.compile(
    rf"(?:{_ALONE}|[{_MARKS}–—]|['’][sS]|(?<=\d)(?:[{_MONEY}%+]|{_UNITS})"
    rf"|(?<=[\d{_SMALL}{_MARKS}%+|…-])\.|(?<=[{_CAPITAL}]{{2}})\.)\Z"
)
_MAX_CLOSING = 8  # characters
_INNER = re.compile(
    rf"({_ALONE}|(?<=\d)[-+*^](?=[\d-])|(?<=[{_SMALL}{_QUOTES},])\.(?=[{_CAPITAL}{_QUOTES},])"
    rf"|(?:(?<={_LETTER}),|(?<=[^\W_])(?:-{{1,3}}|[–—~:<>=]))(?={_LETTER}))"
)

_ABBREVIATIONS = (
    "Mr Mrs Ms Messrs Dr Prof Jr St Mt Adm Gen Gov Rep Rev Sen Bros Co co Corp Inc Ltd "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec vs e.g E.g i.e I.e a.m p.m "
    "Ala Ariz Ark Calif Colo Conn Del Fla Ga Ill Ind Kan Ky La Mass Md Mich Minn Miss Mo Mont "
    "Neb Nev Okla Ore Pa Tenn Va Wash Wis"
)
_WHOLE = re.compile(
    rf"(?:[a-z]|{'|'.join(map(re.escape, _ABBREVIATIONS.split()))})\."
    r"|['’](?:[sSd]|ll|re|em|bout|[cC]ause)|''|[:;]-?[()DPp]|[()]:"
    r"|(?:[dDgG]o|[hH]av|[lL]ov|[nN]oth|[sS]ometh)in['’]|[oO]l['’]"
)

_VERBS = "ai are ca could did do does had has have is might must need sha should was were wo would"
_SUBJECTS = "i you he she it we they who what when where why how that there"
_WORDS_OF_THEIR_OWN = {"its", "ill", "hell", "shell", "well", "were", "shed", "whore", "is", "ire"}


def _contractions() -> Iterator[tuple[str, str]]:
    yield from (("can", "not"), ("gon", "na"), ("got", "ta"))
    for mark in "'", "’", "":
        yield "i", f"{mark}m"
        yield from product(_VERBS.split(), [f"n{mark}t"])
        yield from product(("could", "might", "must", "should", "would"), [f"{mark}ve"])
        for subject, ending in product(_SUBJECTS.split(), ("d", "ll", "re", "ve", "s")):
            if subject + mark + ending not in _WORDS_OF_THEIR_OWN | {"here", "yous", "wes"}:
                yield subject, mark + ending


_CUTS = {
    spelling + ending: (spelling, ending)
    for stem, ending in _contractions()
    for spelling in (stem, stem.capitalize())
}


def split_english(text: str) -> Iterator[str]:
    """White space is a token too, but for one space at the start of it."""
    for match in _RUN.finditer(text):
        run = match[0]
        if not run.isspace():
            yield from _split_run(run)
        elif run != " ":
            yield run.removeprefix(" ")


@lru_cache(maxsize=50_000)
def _split_run(run: str) -> tuple[str, ...]:
    before: list[str] = []
    after: list[str] = []
    while run and not _is_exception(run):
        opening = _OPENING.match(run)
        start = opening.end() if opening else 0
        closing = _CLOSING.search(run, max(start, len(run) - _MAX_CLOSING))
        if opening and _is_exception(run[start:]):
            closing = None
        elif closing and _is_exception(run[: closing.start()]):
            opening, start = None, 0
        if not opening and not closing:
            return (*before, *filter(None, _INNER.split(run)), *reversed(after))
        before += [opening[0]] if opening else []
        after += [closing[0]] if closing else []
        run = run[start : closing.start() if closing else None]
    return (*before, *filter(None, _CUTS.get(run, (run,))), *reversed(after))


def _is_exception(run: str) -> bool:
    return run in _CUTS or _WHOLE.fullmatch(run) is not None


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
