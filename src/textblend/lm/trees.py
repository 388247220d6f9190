"""Binary parse trees: building one from syntactic distances, and showing it in brackets or SVG.

A word's syntactic distance says how large a phrase starts at it. `parsing` gets the distances from
an ON-LSTM, and `treebank` scores the trees.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from numpy.typing import ArrayLike

from textblend.text.escaping import printable

Span = tuple[int, int]  # the index of its first word, and one past its last
Tree = frozenset[Span]  # every span of two or more words, the whole sentence included

_BRACKETS = str.maketrans({"(": "-LRB-", ")": "-RRB-"})  # the Penn Treebank's spellings
_NOT_XML = re.compile("[\ufffe\uffff]")  # XML forbids these, and `printable` leaves them
# In pixels:
_FONT_SIZE, _COLUMN_WIDTH = 15, 10
_WORD_GAP, _LEVEL_HEIGHT, _MARGIN = 14, 18, 16


def published_tree(distances: ArrayLike) -> Tree:
    """Split each span into (left, (word, right)) at the word with the greatest distance.

    This is the rule of Shen et al. (2019). It favours right-branching trees.
    """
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
    """Split each span before the word with the greatest distance, its first word excepted."""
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
    """Trees that ignore the words, for sentences of these lengths.

    A random tree splits each span at any point with equal probability.
    """
    generator = np.random.default_rng(seed)
    return {
        "right-branching": [frozenset((start, n) for start in range(n - 1)) for n in lengths],
        "left-branching": [frozenset((0, end) for end in range(2, n + 1)) for n in lengths],
        "random": [neutral_tree(generator.random(n)) for n in lengths],
    }


def bracketed(words: Sequence[str], tree: Tree) -> str:
    """The tree on one line, such as `((the cat) sat)`."""
    spans = tree or {(0, len(words))}
    opens, closes = Counter(start for start, _ in spans), Counter(end for _, end in spans)
    return " ".join(
        "(" * opens[i] + printable(word).translate(_BRACKETS) + ")" * closes[i + 1]
        for i, word in enumerate(words)
    )


def draw(sentences: Sequence[Sequence[str]], trees: Sequence[Tree]) -> str:
    """An SVG document with the trees one below another."""
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg")
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    width, height = 0, _MARGIN
    for words, tree in zip(sentences, trees, strict=True):
        right, bottom = _draw_tree(SubElement(svg, "g"), words, tree, top=height)
        width, height = max(width, right + _MARGIN), bottom + _MARGIN
    svg.attrib |= {
        "width": str(width),
        "height": str(height),
        "viewBox": f"0 0 {width} {height}",
        "font-family": "monospace",
        "font-size": str(_FONT_SIZE),
        "text-anchor": "middle",
    }
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"


def _draw_tree(group: Element, words: Sequence[str], tree: Tree, top: int) -> tuple[int, int]:
    """Draw one tree into `group`, and return its right and bottom edges."""
    labels = [_NOT_XML.sub("\ufffd", printable(word)) for word in words]
    centres, right = [], _MARGIN
    for label in labels:
        width = _COLUMN_WIDTH * _display_width(label) + _WORD_GAP
        centres.append(right + width // 2)
        right += width

    # For each first word, the largest subtree so far: its root's x, its root's level and its end.
    roots = {i: (x, 0, i + 1) for i, x in enumerate(centres)}
    branches = []
    for start, end in sorted(tree, key=lambda span: (span[1] - span[0], span)):
        left_x, left_level, middle = roots[start]
        right_x, right_level, _ = roots[middle]
        level = max(left_level, right_level) + 1
        roots[start] = (left_x + right_x) // 2, level, end
        branches.append((left_x, left_level, level, right_x, right_level))

    floor = top + _LEVEL_HEIGHT * roots[0][1]
    for left_x, left_level, level, right_x, right_level in branches:
        left_y, y, right_y = (floor - _LEVEL_HEIGHT * n for n in (left_level, level, right_level))
        outline = f"M{left_x} {left_y}V{y}H{right_x}V{right_y}"
        SubElement(group, "path", d=outline, fill="none", stroke="#555")
    for x, label in zip(centres, labels, strict=True):
        SubElement(group, "text", x=str(x), y=str(floor + _FONT_SIZE + 2)).text = label
    return right, floor + _FONT_SIZE + _WORD_GAP


def _display_width(text: str) -> int:
    """Columns in a monospace font: two for a wide character, and none for a combining one."""
    spaced = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spaced)
