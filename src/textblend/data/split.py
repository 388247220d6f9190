"""Hold out validation rows that are a fair test of the rest."""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from textblend.data.examples import Examples, Target, held_labels, shares
from textblend.errors import DataError

VALID_PERCENT = 10
MAX_VALID_ROWS = 2000
_SCORE_STRATA = 10


def duplicate_key(text: str) -> str:
    """A key shared by texts that differ only in case, spacing or Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
    return "".join(folded.split())


def strata(examples: Examples) -> list[Hashable]:
    """A group for each row: its likeliest label, its rarest one, or its score's decile."""
    if examples.task == "score":
        scores = np.array(examples.targets)
        n_strata = min(_SCORE_STRATA, len(scores) // 10 + 1)
        edges = np.quantile(scores, np.arange(1, n_strata) / n_strata)
        return list(np.searchsorted(edges, scores).tolist())

    def likeliest(target: Target) -> Hashable:
        if isinstance(target, str | int):
            return target
        found = shares(target)
        return max(found, key=found.__getitem__)

    if examples.task == "single":
        return list(map(likeliest, examples.targets))
    held = list(map(held_labels, examples.targets))
    counts = Counter(label for labels in held for label in labels)
    return [min(labels, key=lambda x: (counts[x], str(x)), default=None) for labels in held]


def split_examples(examples: Examples, *, seed: int) -> tuple[Examples, Examples]:
    """The training and the validation rows."""
    train, valid = split_validation(examples.texts, strata(examples), seed=seed)
    return examples.take(train), examples.take(valid)


def split_validation(
    texts: Sequence[str], labels: Sequence[Hashable], *, seed: int
) -> tuple[list[int], list[int]]:
    """Return the sorted row indices for training and for validation.

    Validation gets a tenth of the rows, 2,000 at most, in the labels' proportions. Copies of a
    text stay on one side and every label keeps a training row, which can bend those figures.
    """
    if len(texts) != len(labels):
        raise DataError(f"There are {len(texts):,} texts but {len(labels):,} labels.")
    counts = Counter(labels)
    if not counts:
        raise DataError("There are no labelled rows to train on.")

    target = min(MAX_VALID_ROWS, max(1, len(texts) * VALID_PERCENT // 100))
    quotas = _quotas(counts, target)
    groups = _shuffled_groups(texts, seed)
    held: Counter[Hashable] = Counter()
    valid: set[int] = set()

    def can_spare(rows: list[int], limits: dict[Hashable, int]) -> bool:
        needed = Counter(labels[row] for row in rows)
        return all(held[label] + n <= limits[label] for label, n in needed.items())

    # Groups of copies may not fit the quotas exactly, so a second pass makes up the shortfall.
    all_but_one = {label: count - 1 for label, count in counts.items()}
    for limits in (quotas, all_but_one):
        for rows in groups:
            fits = len(valid) + len(rows) <= target and rows[0] not in valid
            if fits and can_spare(rows, limits):
                valid.update(rows)
                held.update(labels[row] for row in rows)
    if not valid:
        spare = (g for g in groups if len(g) <= MAX_VALID_ROWS and can_spare(g, all_but_one))
        valid = set(min(spare, key=len, default=None) or ())
    if not valid:
        raise DataError(
            f"Too few rows to hold any out for validation: {len(texts):,} rows with "
            f"{len(groups):,} different texts, and every label must keep one to train on. "
            "Add more examples, or give a validation file with --valid."
        )
    return [row for row in range(len(texts)) if row not in valid], sorted(valid)


def _quotas(counts: Counter[Hashable], target: int) -> dict[Hashable, int]:
    """Share `target` rows among the labels by largest remainder, never a label's last row."""
    total = counts.total()
    quotas = {label: count * target // total for label, count in counts.items()}
    can_give = [label for label in counts if quotas[label] + 1 < counts[label]]
    can_give.sort(key=lambda label: (-(counts[label] * target % total), str(label)))
    for label in can_give[: target - sum(quotas.values())]:
        quotas[label] += 1
    return quotas


def _shuffled_groups(texts: Sequence[str], seed: int) -> list[list[int]]:
    """Rows grouped by text. A seeded hash orders them, so the file's own order has no effect."""
    groups: defaultdict[bytes, list[int]] = defaultdict(list)
    for row, text in enumerate(texts):
        key = f"{seed} {duplicate_key(text)}".encode(errors="surrogatepass")
        groups[hashlib.blake2b(key, digest_size=16).digest()].append(row)
    return [groups[digest] for digest in sorted(groups)]
