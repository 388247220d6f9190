"""Make millions of distinct rows, for timing only, by joining the halves of real ones."""

from collections import defaultdict
from pathlib import Path
from statistics import median_low

import numpy as np

from benchmarks.common.datasets import Rows
from textblend.data.split import duplicate_key

_CHUNK_ROWS = 100_000


def _halves(rows: Rows) -> dict[str, tuple[list[str], list[str]]]:
    """Each label's different openings and endings, with their quotes doubled for CSV.

    All openings have the same number of words, so two different pairs never spell one text.
    """
    texts = [text.replace('"', '""').split() for text in rows.texts]
    cut = max(1, median_low(map(len, texts)) // 2)
    halves: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    seen = set()
    for words, label in zip(texts, rows.labels, strict=True):
        opening, ending = " ".join(words[:cut]), " ".join(words[cut:])
        keys = {("opening", duplicate_key(opening)), ("ending", duplicate_key(ending))}
        if ending and seen.isdisjoint(keys):
            seen |= keys
            halves[label][0].append(opening)
            halves[label][1].append(ending)
    return halves


def write_spliced(rows: Rows, n_rows: int, path: Path, seed: int = 0) -> None:
    """Write a CSV file in which each text joins the halves of two rows with the same label."""
    groups = [(*pair, label.replace('"', '""')) for label, pair in _halves(rows).items()]
    sizes = np.array([len(openings) for openings, _, _ in groups])
    starts = np.concatenate([[0], np.cumsum(sizes**2)])  # every possible pair has a number
    if n_rows > starts[-1]:
        raise SystemExit(f"These rows can be spliced into only {starts[-1]:,} different ones.")
    pairs = np.random.default_rng(seed).choice(starts[-1], n_rows, replace=False)
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write("text,label\n")
        for chunk in np.split(pairs, range(_CHUNK_ROWS, n_rows, _CHUNK_ROWS)):
            which = np.searchsorted(starts, chunk, side="right") - 1
            firsts, seconds = np.divmod(chunk - starts[which], sizes[which])
            picks = zip(which.tolist(), firsts.tolist(), seconds.tolist(), strict=True)
            for group, first, second in picks:
                openings, endings, label = groups[group]
                stream.write(f'"{openings[first]} {endings[second]}","{label}"\n')
