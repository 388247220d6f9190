"""Reading gold trees in the Penn Treebank's brackets."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from textblend.data.formats.source import Source
from textblend.errors import DataError

# Null elements, punctuation and currency symbols, which published scores leave out.
UNSCORED_TAGS = frozenset({"-NONE-", ",", ".", ":", "``", "''", "-LRB-", "-RRB-", "$", "#"})

_TOKEN = re.compile(r"[()]|[^\s()]+")
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=|].*")  # as in NP-SBJ-1
_BANNER = "*x*"  # starts each line of the notice atop some .mrg files
_EXAMPLE = "A tree looks like (S (NP (DT the) (NN cat)) (VP (VBD sat)))."


class Phrase(NamedTuple):
    label: str  # empty if its bracket has none
    start: int
    end: int  # one past its last word


@dataclass(frozen=True)
class GoldTree:
    words: tuple[str, ...]
    phrases: frozenset[Phrase]  # of two or more words


@dataclass
class _Bracket:
    start: int
    line: int
    label: str = ""
    has_word: bool = False
    has_brackets: bool = False


def read_trees(path: str, encoding: str = "utf-8") -> list[GoldTree]:
    """Line ends may fall anywhere. A tree with nothing but unscored words is left out."""
    with Source(path, encoding) as source:
        trees = [tree for tree in _trees(source.lines(), source.name) if tree.words]
    if not trees:
        raise DataError(f"{source.name} has no tree with words. {_EXAMPLE}")
    return trees


def _trees(lines: Iterable[str], name: str) -> Iterator[GoldTree]:
    def fault(line: int, problem: str) -> DataError:
        return DataError(f"{name}, line {line:,}: {problem}. {_EXAMPLE}")

    opened: list[_Bracket] = []
    words: list[str] = []
    phrases: set[Phrase] = set()
    for number, line in enumerate(lines, 1):
        if not opened and line.startswith(_BANNER):
            continue
        for token in (match[0] for match in _TOKEN.finditer(line)):
            if token == "(":
                if opened:
                    if opened[-1].has_word:
                        raise fault(number, "a bracket holds both a word and other brackets")
                    opened[-1].has_brackets = True
                opened.append(_Bracket(len(words), number))
            elif not opened:
                raise fault(number, f"{token[:40]!r} is outside any tree")
            elif token == ")":
                bracket = opened.pop()
                if not (bracket.has_word or bracket.has_brackets):
                    raise fault(number, "a bracket needs a tag and a word, or other brackets")
                if len(words) - bracket.start > 1:
                    label = _FUNCTION_TAGS.sub("", bracket.label)
                    phrases.add(Phrase(label, bracket.start, len(words)))
                if not opened:
                    yield GoldTree(tuple(words), frozenset(phrases))
                    words, phrases = [], set()
            elif (bracket := opened[-1]).has_word or bracket.has_brackets:
                raise fault(number, f"the word {token[:40]!r} has no tag of its own")
            elif bracket.label:
                bracket.has_word = True
                if bracket.label not in UNSCORED_TAGS:
                    words.append(token)
            else:
                bracket.label = token
    if opened:
        raise fault(opened[0].line, "the tree that starts here is never closed")
