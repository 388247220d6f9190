"""Showing a binary tree over words, in brackets or as SVG."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from textblend.lm.tree_scores import Tree
from textblend.text.escaping import printable

_BRACKETS = str.maketrans({"(": "-LRB-", ")": "-RRB-"})  # the Penn Treebank's spellings
_NOT_XML = re.compile("[\ufffe\uffff]")  # all that XML forbids and `printable` leaves
_FONT_SIZE, _CELL, _GAP, _LEVEL, _MARGIN = 15, 10, 14, 18, 16  # pixels


def bracketed(words: Sequence[str], tree: Tree) -> str:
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
    """Returns its right and bottom edges."""
    labels = [_NOT_XML.sub("\ufffd", printable(word)) for word in words]
    centres, right = [], _MARGIN
    for label in labels:
        width = _CELL * _columns(label) + _GAP
        centres.append(right + width // 2)
        right += width

    # By its first word, the largest subtree so far: its root's x and level, and its end.
    roots = {i: (x, 0, i + 1) for i, x in enumerate(centres)}
    branches = []
    for start, end in sorted(tree, key=lambda span: (span[1] - span[0], span)):
        left_x, left_level, middle = roots[start]
        right_x, right_level, _ = roots[middle]
        level = max(left_level, right_level) + 1
        roots[start] = (left_x + right_x) // 2, level, end
        branches.append((left_x, left_level, level, right_x, right_level))

    floor = top + _LEVEL * roots[0][1]
    for left_x, left_level, level, right_x, right_level in branches:
        left_y, y, right_y = (floor - _LEVEL * n for n in (left_level, level, right_level))
        outline = f"M{left_x} {left_y}V{y}H{right_x}V{right_y}"
        SubElement(group, "path", d=outline, fill="none", stroke="#555")
    for x, label in zip(centres, labels, strict=True):
        SubElement(group, "text", x=str(x), y=str(floor + _FONT_SIZE + 2)).text = label
    return right, floor + _FONT_SIZE + _GAP


def _columns(text: str) -> int:
    spaced = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spaced)
