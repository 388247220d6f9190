"""Telling from their names that files or folders are a training split and a held-out one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from textblend.data.folders import entries
from textblend.data.source import STANDARD_INPUT, extension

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
        words = [word.lower() for word in _WORD.findall(path.name)]
        # The last one counts, as in ab_test_train.csv.
        if found := [match for word in words if (match := _SPLIT.fullmatch(word))]:
            splits = training if found[-1]["train"] else held_out
            splits[path.parent].setdefault(_other_words(path.name), path)
    for folder, named in training.items():
        for one, other in product(named, held_out[folder]):
            if one <= other or other <= one:
                return named[one], held_out[folder][other]
    return None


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
