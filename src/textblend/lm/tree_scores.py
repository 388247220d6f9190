"""Binary trees from syntactic distances, and their unlabelled scores against gold trees."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from textblend.lm.treebank import GoldTree

Span = tuple[int, int]  # the first word, and one past the last
Tree = frozenset[Span]  # its branches: every span of two or more words, the whole included

SHORT_WORDS = 10  # at most, in a sentence of WSJ10


def published_tree(distances: ArrayLike) -> Tree:
    """Shen et al. (2019): (left, (word, right)) at the greatest distance. It favours the right."""
    heights = np.asarray(distances)
    spans, pending = set(), [(0, len(heights))]
    while pending:
        start, end = pending.pop()
        if end - start > 1:
            peak = start + int(heights[start:end].argmax())
            spans |= {(start, end), (peak, end)} - {(end - 1, end)}
            pending += (start, peak), (peak + 1, end)
    return frozenset(spans)


def neutral_tree(distances: ArrayLike) -> Tree:
    """Each span is cut before the word of greatest distance, its first word aside."""
    heights = np.asarray(distances)
    spans, pending = set(), [(0, len(heights))]
    while pending:
        start, end = pending.pop()
        if end - start > 1:
            cut = start + 1 + int(heights[start + 1 : end].argmax())
            spans.add((start, end))
            pending += (start, cut), (cut, end)
    return frozenset(spans)


BUILDERS: dict[str, Callable[[ArrayLike], Tree]] = {
    "published": published_tree,
    "neutral": neutral_tree,
}


def baselines(lengths: Sequence[int], seed: int = 0) -> dict[str, list[Tree]]:
    """Trees that ignore the words. A random one cuts each span anywhere with equal chance."""
    generator = np.random.default_rng(seed)
    return {
        "right-branching": [frozenset((start, n) for start in range(n - 1)) for n in lengths],
        "left-branching": [frozenset((0, end) for end in range(2, n + 1)) for n in lengths],
        "random": [neutral_tree(generator.random(n)) for n in lengths],
    }


@dataclass(frozen=True)
class TreeScores:
    f1: float  # the mean over sentences
    short_f1: float | None  # over those of at most SHORT_WORDS words, if there are any
    recall: dict[str, float]  # of all the phrases with a label, commonest label first


def sentence_f1(tree: Tree, gold: GoldTree) -> float:
    """The whole sentence is left out, as any tree has it. With no other span on either side, 1."""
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
