"""Finding repeated texts among millions, from 16 bytes of digests a row."""

import hashlib
from array import array
from dataclasses import dataclass

import numpy as np

from textblend.text.near_copies import duplicate_key


@dataclass(frozen=True, kw_only=True)
class Repeats:
    n_duplicates: int  # rows that repeat an earlier row's text
    n_conflicting_texts: int  # texts that occur with more than one target
    n_conflicting_rows: int
    examples: list[list[int]]  # for the first such texts, the first row with each target


class Digests:
    """Two of ten million different texts share a digest about once in 370,000 files."""

    def __init__(self) -> None:
        self._texts, self._targets = array("q"), array("q")

    def add(self, text: str, target: str) -> None:
        self._texts.append(_digest(duplicate_key(text)))
        self._targets.append(_digest(target))

    def repeats(self, n_examples: int) -> Repeats:
        texts, targets = np.asarray(self._texts), np.asarray(self._targets)
        order = np.lexsort((targets, texts))  # stable, so each run starts with its earliest row
        new_text = _differs_from_previous(texts[order])
        new_target = new_text | _differs_from_previous(targets[order])
        starts = np.flatnonzero(new_text)
        ends = np.append(starts[1:], len(order))
        conflicting = np.flatnonzero(np.add.reduceat(new_target, starts) > 1)
        first_rows = np.minimum.reduceat(order, starts)[conflicting]
        shown = [slice(starts[i], ends[i]) for i in conflicting[first_rows.argsort()[:n_examples]]]
        return Repeats(
            n_duplicates=len(order) - len(starts),
            n_conflicting_texts=len(conflicting),
            n_conflicting_rows=int((ends[conflicting] - starts[conflicting]).sum()),
            examples=[np.sort(order[s][new_target[s]])[:n_examples].tolist() for s in shown],
        )


def _digest(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _differs_from_previous(values: np.ndarray) -> np.ndarray:
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs
