"""Labelled lines, taken as fastText takes them: every `__label__` word is a label, as spelt."""

import os
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace

from textblend.data.examples import Examples, Target, shares
from textblend.data.options import ReadOptions
from textblend.data.reader import stream_texts
from textblend.data.reading import Reading
from textblend.errors import DataError
from textblend.runtime.model import Label
from textblend.tasks import TASKS

PREFIX = "__label__"

Line = tuple[str, list[str]]  # a text, and its labels without their prefix


def without_labels(text: str) -> str:
    if PREFIX not in text:
        return text
    return " ".join(word for word in text.split() if not word.startswith(PREFIX))


def read_lines(path: str | os.PathLike[str]) -> tuple[Reading, Iterator[Line]]:
    reading, rows = stream_texts([path], ReadOptions(format="fasttext"), keep_columns=True)
    return reading, ((text or "", cells["label"].split()) for text, cells in rows if cells)


def read_examples(
    path: str | os.PathLike[str],
    task: str,
    tell: Callable[[str], object],
    *,
    min_count: int = 0,
    known: Container[Label] | None = None,
) -> Examples:
    """The lines that have a text and a label, with the commonest label first in `label_names`.

    A label counts if it has `min_count` lines, and is among any that are `known`.
    """
    reading, stream = read_lines(path)
    lines = list(stream)
    counts = Counter(label for _, labels in lines for label in labels)
    kept = {x for x, n in counts.items() if n >= min_count and (known is None or x in known)}
    usable = [(text, found) for text, labels in lines if text and (found := _among(labels, kept))]
    if not usable:
        raise DataError(f"{reading.source} has no line with both a text and a {PREFIX} to learn.")
    if n_left := len(lines) - len(usable):
        tell(f"{reading.source}: left out {n_left:,} of its lines, for want of a text or a label.")
    examples = Examples(
        texts=[text for text, _ in usable],
        targets=[_target(labels, task) for _, labels in usable],
        task=task,
    )
    if known is not None:
        return examples
    held = Counter(label for target in examples.targets for label in shares(target))
    return replace(examples, label_names=tuple(label for label, _ in held.most_common()))


def _among(labels: Sequence[str], kept: Container[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if label in kept)


def _target(labels: tuple[str, ...], task: str) -> Target:
    """Under a softmax, fastText draws one of a line's labels at random: each has an equal share."""
    if TASKS[task].is_multi_label:
        return labels
    return labels[0] if len(labels) == 1 else dict.fromkeys(labels, 1 / len(labels))
