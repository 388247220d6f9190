"""Read gold trees in the Penn Treebank's format, and score induced trees against them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, NamedTuple

from textblend.data.formats.files import InputFile
from textblend.errors import DataError
from textblend.lm.trees import Tree, baselines

SHORT_WORDS = 10  # the most words in a short sentence, as in the WSJ10 benchmark

# Null elements, punctuation and currency symbols, which published scores leave out.
UNSCORED_TAGS = frozenset({"-NONE-", ",", ".", ":", "``", "''", "-LRB-", "-RRB-", "$", "#"})

_TOKEN = re.compile(r"[()]|[^\s()]+")
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=|].*")  # as in NP-SBJ-1
_BANNER = "*x*"  # starts each line of the copyright notice in some .mrg files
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
    """A bracket that the reader has opened and not yet closed."""

    start: int  # the index of its first word
    line: int
    label: str = ""
    has_word: bool = False
    has_brackets: bool = False


def read_trees(path: str, encoding: str = "utf-8") -> list[GoldTree]:
    """Read a file of bracketed trees, each on one line or spread over several.

    Words with unscored tags are dropped, and so is a tree that has no other words.
    """
    with InputFile(path, encoding) as source:
        trees = [tree for tree in _parse_trees(source.lines(), source.name) if tree.words]
    if not trees:
        raise DataError(f"{source.name} has no tree with words. {_EXAMPLE}")
    return trees


def _parse_trees(lines: Iterable[str], name: str) -> Iterator[GoldTree]:
    def error_at(line: int, problem: str) -> DataError:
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
                        raise error_at(number, "a bracket holds both a word and other brackets")
                    opened[-1].has_brackets = True
                opened.append(_Bracket(len(words), number))
            elif not opened:
                raise error_at(number, f"{token[:40]!r} is outside any tree")
            elif token == ")":
                bracket = opened.pop()
                if not (bracket.has_word or bracket.has_brackets):
                    raise error_at(number, "a bracket needs a tag and a word, or other brackets")
                if len(words) - bracket.start > 1:
                    label = _FUNCTION_TAGS.sub("", bracket.label)
                    phrases.add(Phrase(label, bracket.start, len(words)))
                if not opened:
                    yield GoldTree(tuple(words), frozenset(phrases))
                    words, phrases = [], set()
            elif (bracket := opened[-1]).has_word or bracket.has_brackets:
                raise error_at(number, f"the word {token[:40]!r} has no tag of its own")
            elif bracket.label:
                bracket.has_word = True
                if bracket.label not in UNSCORED_TAGS:
                    words.append(token)
            else:
                bracket.label = token
    if opened:
        raise error_at(opened[0].line, "the tree that starts here is never closed")


@dataclass(frozen=True)
class TreeScores:
    f1: float  # the mean over sentences
    short_f1: float | None  # over those of at most SHORT_WORDS words, if there are any
    recall: dict[str, float]  # for each phrase label, the most frequent first


def sentence_f1(tree: Tree, gold: GoldTree) -> float:
    """The unlabelled F1 of a tree's spans against the gold tree's.

    The span of the whole sentence is left out, because every tree has it. If neither tree has
    another span, the score is 1.
    """
    whole = {(0, len(gold.words))}
    found, wanted = tree - whole, {(start, end) for _, start, end in gold.phrases} - whole
    return 2 * len(found & wanted) / (len(found) + len(wanted)) if found or wanted else 1.0


def score_trees(trees: Sequence[Tree], golds: Sequence[GoldTree]) -> TreeScores:
    scores, short = [], []
    n_wanted, n_found = Counter[str](), Counter[str]()
    for tree, gold in zip(trees, golds, strict=True):
        scores.append(sentence_f1(tree, gold))
        if len(gold.words) <= SHORT_WORDS:
            short.append(scores[-1])
        for label, start, end in sorted(gold.phrases):
            if label and end - start < len(gold.words):
                n_wanted[label] += 1
                n_found[label] += (start, end) in tree
    recall = {label: n_found[label] / n for label, n in n_wanted.most_common()}
    return TreeScores(fmean(scores), fmean(short) if short else None, recall)


def score_with_baselines(trees: Sequence[Tree], golds: Sequence[GoldTree]) -> dict[str, Any]:
    """The scores of `trees` and of the baseline trees, in the form that `lm parse` reports."""
    lengths = [len(gold.words) for gold in golds]
    return {
        "n": len(golds),
        "n_short": sum(length <= SHORT_WORDS for length in lengths),
        **asdict(score_trees(trees, golds)),
        "baselines": {
            name: asdict(score_trees(others, golds)) for name, others in baselines(lengths).items()
        },
    }
