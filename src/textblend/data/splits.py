"""Telling from their names that files or folders are a training split and a held-out one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from textblend.data.formats.folders import entries, holds_only_texts
from textblend.data.formats.source import STANDARD_INPUT, extension

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]")
_SPLIT = re.compile(
    r"((?P<train>train|training)|test|testing|dev|val|valid|validation|eval|heldout|holdout)"
    r"(set|data)?"
)


def mixed_splits(inputs: Sequence[str]) -> tuple[Path, Path] | None:
    """A training split and a held-out one that lie side by side among the inputs, if any do.

    Apart from the split, one's name must hold the other's words. So `train.csv` goes with
    `test_in_scope.csv`, but `train_delay.txt` does not go with `blood_test.txt`.
    """
    training: defaultdict[Path, dict[frozenset[str], Path]] = defaultdict(dict)
    held_out: defaultdict[Path, dict[frozenset[str], Path]] = defaultdict(dict)
    for path in dict.fromkeys(_with_relatives(inputs)):
        if found := _split_words(path.name):  # the last one counts, as in ab_test_train.csv
            splits = training if found[-1]["train"] else held_out
            splits[path.parent].setdefault(_other_words(path.name), path)
    for folder, named in training.items():
        for one, other in product(named, held_out[folder]):
            pair = named[one], held_out[folder][other]
            if (one <= other or other <= one) and not _are_labels(pair):
                return pair
    return None


def _are_labels(pair: tuple[Path, Path]) -> bool:
    """Whether two folders of texts stand among other labels: training, testing and payroll."""
    if not all(path.is_dir() and holds_only_texts(path) for path in pair):
        return False
    return any(path.is_dir() and not _split_words(path.name) for path in entries(pair[0].parent))


def _split_words(name: str) -> list[re.Match[str]]:
    return [match for word in _WORD.findall(name) if (match := _SPLIT.fullmatch(word.lower()))]


def _with_relatives(inputs: Iterable[str]) -> Iterator[Path]:
    """Each input, the folders that it lies in and, for a folder, what lies directly in it."""
    for path in (Path(name) for name in inputs if name != STANDARD_INPUT):
        yield from (path, *path.parents)
        yield from entries(path) if path.is_dir() else ()


def _other_words(name: str) -> frozenset[str]:
    """Without the extension, and without the numbers and hashes that tell shards apart."""
    stem = name.lower().rpartition(extension(name))[0] if extension(name) else name
    parts = [part for part in re.split(r"[\W_]+", name[: len(stem)]) if part.isalpha()]
    words = (word.lower() for part in parts for word in _WORD.findall(part))
    return frozenset(word for word in words if not _SPLIT.fullmatch(word))
