"""Clutter: the HTML mark-up, links and e-mail signatures that a tokeniser can be told to skip.

The patterns apply to the text as it was given, before folding. They are part of the model format,
and native/src/text/clutter.c repeats them. They use only syntax that Python, the `tokenizers`
library and JavaScript share, and take time in proportion to the length of any text.
"""

import re
from functools import cache
from typing import Literal

Kind = Literal["markup", "links", "signature"]
KINDS: tuple[Kind, ...] = ("markup", "links", "signature")


def _any_case(*phrases: str) -> str:
    """A pattern for any of them. The engines' own flags differ on letters beyond ASCII."""
    spelt = (re.sub("[a-z]", lambda c: f"[{c[0].upper()}{c[0]}]", phrase) for phrase in phrases)
    return f"(?:{'|'.join(spelt)})"


_SPACE = r"[ \t\r\n]"
_NAME = r"[A-Za-z][A-Za-z0-9:\-]*"
_HIDDEN = "<" + _any_case("style", "script", "title")
_MARKUP = (
    r"<!(?=--)[\s\S]*?(?:-->|(?=<!--))",  # a comment
    rf"{_HIDDEN}(?:{_SPACE}[^<>]*)?>[\s\S]*?(?=</|{_HIDDEN})",  # an element that is not displayed
    r"<(?:[!?][A-Za-z]|!\[[a-z])[^<>]*>",  # <!DOCTYPE html>, <?xml ...?> and <![endif]>
    # A tag. Three words in angle brackets are text, unless there is an attribute's "=".
    rf"</?{_NAME}(?:{_SPACE}[^<>=]*=[^<>]*|(?:{_SPACE}{_NAME})?{_SPACE}*/?)>",
)
_ENTITY = "&#?[A-Za-z0-9]{2,8};"
# Escaping plain text as HTML gives these entities. They are read, and all others are skipped.
_ESCAPES = {
    "'": ("apos", "lsquo", "rsquo", "#39", "#039", "#x27", "#8217"),
    '"': ("quot", "ldquo", "rdquo", "#34"),
    "<": ("lt",),
    ">": ("gt",),
    "&": ("amp",),
}
_CHARACTERS = {f"&{name};": c for c, names in _ESCAPES.items() for name in names}

_ADDRESS = r"[A-Za-z0-9._+\-]"
_LINK_STARTS = (
    "(?<![A-Za-z])[A-Za-z]+://",
    rf"(?<!{_ADDRESS})(?:[Ww]{{3}}\.[A-Za-z]"
    rf"|(?:mailto:)?{_ADDRESS}+@[A-Za-z0-9\-]+\.[A-Za-z]"
    rf"|{_ADDRESS}+\.(?:[a-z]{{2,}}/|(?:com|org|net|edu|gov|io|co)(?![A-Za-z0-9])))",
)
_LINK = f"[<(]?(?:{'|'.join(_LINK_STARTS)})[!#-;=?-~]*>?"  # up to a space, a quote or a tag

_SIGN = re.compile(r"[<&]|\.[A-Za-z]|:/")  # mark-up and links have one, and it is quick to look for

CLOSINGS = (
    *("thanks", "thank you", "many thanks", "thanks again", "thanks in advance", "cheers"),
    *("regards", "best regards", "kind regards", "warm regards", "thanks and regards"),
    *("best", "best wishes", "all the best", "warmly", "sincerely"),
    *("yours", "yours sincerely", "yours faithfully", "yours truly"),
)
_MAX_SIGNATURE = 500  # characters
_END, _BLANKS, _WORD = r"(?![\s\S])", r"[ \t\r]*", r"[^ \t\r\n]+"


def _short_line(n_words: int) -> str:
    """A pattern for the rest of a line that has a few words, and neither asks nor introduces."""
    return rf"{_WORD}(?: {_WORD}){{0,{n_words - 1}}}(?<![?:]){_BLANKS}(?:\n|{_END})"


_SIGNATURE_STARTS = (
    rf"--{_BLANKS}\n",  # the separator of RFC 3676
    # A device's name is short, unlike the rest of "Sent from my bank on Monday, but not here".
    rf"(?:Sent from my|Get Outlook for) {_short_line(5)}",
    # A closing on a line of its own. The next line, if any, must be like a name.
    rf"{_any_case(*CLOSINGS)}[,.!]?{_BLANKS}"
    rf"(?:{_END}|\n{_SPACE}*(?:{_short_line(3)}|{_END}))",
)
_SIGNATURE = (
    rf"(?<=[\s\S])\n(?=[ \t]*(?:{'|'.join(_SIGNATURE_STARTS)}))[\s\S]{{0,{_MAX_SIGNATURE}}}{_END}"
)


def find(text: str, kind: Kind) -> list[str]:
    """Each piece of clutter of this kind."""
    if kind == "signature":
        return [signature] if (signature := text[len(_unsigned(text)) :]) else []
    return _pattern((kind,)).findall(text) if _SIGN.search(text) else []


def blank(text: str, kinds: tuple[Kind, ...]) -> str:
    """The text with its clutter overwritten by spaces, so that all else keeps its place.

    An escaped character is restored as a word by itself, just after the place of its `&`.
    """
    if "signature" in kinds:
        text = _unsigned(text).ljust(len(text))
    if not (("markup" in kinds or "links" in kinds) and _SIGN.search(text)):
        return text
    return _pattern(kinds).sub(lambda m: f" {_CHARACTERS.get(m[0], '')}".ljust(len(m[0])), text)


def replacements(kinds: tuple[Kind, ...]) -> list[tuple[str, str]]:
    """Patterns and what to put for each. Applied in turn, they leave the same words as `blank`."""
    steps = [(_SIGNATURE, " ")] if "signature" in kinds else []
    if spans := _spans(kinds):
        steps.append(("|".join(spans), " "))
    if "markup" in kinds:
        steps += [(f"&(?:{'|'.join(names)});", f" {c} ") for c, names in _ESCAPES.items()]
        steps.append((_ENTITY, " "))
    return steps


def _unsigned(text: str) -> str:
    match = re.compile(_SIGNATURE).search(text, max(len(text) - _MAX_SIGNATURE - 1, 0))
    return text[: match.start()] if match else text


def _spans(kinds: tuple[Kind, ...]) -> list[str]:
    return [*(_MARKUP if "markup" in kinds else ()), *([_LINK] if "links" in kinds else ())]


@cache
def _pattern(kinds: tuple[Kind, ...]) -> re.Pattern[str]:
    return re.compile("|".join([*_spans(kinds), *([_ENTITY] if "markup" in kinds else ())]))
