"""Hold out validation rows, stratified by label and with no near copies in the training rows."""

import dataclasses
import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from textblend.data.examples import Examples, Target, held_labels, shares
from textblend.errors import DataError
from textblend.tasks import TASKS
from textblend.text.near_copies import duplicate_key, group_exact_copies, group_near_copies

VALID_PERCENT = 10
MAX_VALID_ROWS = 2000
_SCORE_STRATA = 10
_NOTABLE_COPIES = 0.2  # tell the user if this fraction of the validation rows are copies


def strata(examples: Examples) -> list[Hashable]:
    """Each row's stratum: its likeliest label, the rarest of its labels, or its score's decile."""
    if not TASKS[examples.task].has_labels:
        scores = np.array(examples.targets)
        n_strata = min(_SCORE_STRATA, len(scores) // 10 + 1)
        edges = np.quantile(scores, np.arange(1, n_strata) / n_strata)
        return list(np.searchsorted(edges, scores).tolist())

    def likeliest(target: Target) -> Hashable:
        if isinstance(target, str | int):
            return target
        found = shares(target)
        return max(found, key=found.__getitem__)

    if TASKS[examples.task].is_exclusive:
        return list(map(likeliest, examples.targets))
    held = list(map(held_labels, examples.targets))
    counts = Counter(label for labels in held for label in labels)
    return [min(labels, key=lambda x: (counts[x], str(x)), default=None) for labels in held]


def split_examples(examples: Examples, *, seed: int) -> tuple[Examples, Examples]:
    """The training rows and the validation rows. Both record their groups of near copies."""
    labels = strata(examples)
    groups = examples.groups or group_near_copies(examples.texts, labels).tolist()
    train, valid = split_validation(examples.texts, labels, seed=seed, groups=groups)
    examples = dataclasses.replace(examples, groups=groups)
    return examples.take(train), examples.take(valid)


def without_repeats(valid: Examples, notice: Callable[[str], object]) -> Examples:
    """Keep one validation row for each group of near copies and label.

    Otherwise one message that was sent many times would count as many independent tests.
    """
    labels = strata(valid)
    groups = valid.groups or group_near_copies(valid.texts, labels).tolist()
    keys = list(zip(groups, labels, strict=True))
    chosen = {keys[row]: row for row in sorted(range(len(valid)), key=valid.texts.__getitem__)}
    if len(chosen) <= (1 - _NOTABLE_COPIES) * len(valid):
        notice(
            f"Near copies count once, so the {len(valid):,} validation rows count as "
            f"{len(chosen):,}."
        )
    return valid.take(sorted(chosen.values()))


def split_validation(
    texts: Sequence[str],
    labels: Sequence[Hashable],
    *,
    seed: int,
    groups: Sequence[int] | None = None,
) -> tuple[list[int], list[int]]:
    """Return the sorted row indices for training and for validation.

    Validation gets a tenth of the rows, in the labels' proportions, up to about 2,000 different
    texts. Near copies stay on one side and every label keeps a training row, so those figures are
    approximate. If no group of near copies can be spared, only exact copies are kept together.
    """
    if len(texts) != len(labels):
        raise DataError(f"There are {len(texts):,} texts but {len(labels):,} labels.")
    if not texts:
        raise DataError("There are no labelled rows to train on.")
    groups = groups or group_near_copies(texts, labels).tolist()
    valid = _held_out(_shuffled(texts, groups, seed), labels)
    if not valid:
        copies = _shuffled(texts, group_exact_copies(texts).tolist(), seed)
        if not (valid := _held_out(copies, labels)):
            raise DataError(
                f"Too few rows to hold any out for validation: {len(texts):,} rows with "
                f"{len(copies):,} different texts, and every label must keep one to train on. "
                "Add more examples, or give a validation file with --valid."
            )
    return [row for row in range(len(texts)) if row not in valid], sorted(valid)


def _held_out(groups: list[list[int]], labels: Sequence[Hashable]) -> set[int]:
    """Take whole groups, in the order given, until each label's quota of rows is filled."""
    counts = Counter(labels)
    max_rows = MAX_VALID_ROWS * len(labels) // len(groups)
    n_wanted = min(max_rows, max(1, len(labels) * VALID_PERCENT // 100))
    n_held: Counter[Hashable] = Counter()
    valid: set[int] = set()

    def can_spare(rows: list[int], limits: dict[Hashable, int]) -> bool:
        needed = Counter(labels[row] for row in rows)
        return all(n_held[label] + n <= limits[label] for label, n in needed.items())

    # Groups of copies may not fit the quotas exactly, so a second pass makes up the shortfall.
    all_but_one = {label: count - 1 for label, count in counts.items()}
    for limits in (_quotas(counts, n_wanted), all_but_one):
        for rows in groups:
            fits = len(valid) + len(rows) <= n_wanted and rows[0] not in valid
            if fits and can_spare(rows, limits):
                valid.update(rows)
                n_held.update(labels[row] for row in rows)
    if valid:
        return valid
    # Every group is larger than the quota, so take the smallest that can be spared.
    spare = (rows for rows in groups if len(rows) <= max_rows and can_spare(rows, all_but_one))
    return set(min(spare, key=len, default=None) or ())


def _quotas(counts: Counter[Hashable], n_wanted: int) -> dict[Hashable, int]:
    """Share `n_wanted` rows among the labels by largest remainder, never a label's last row."""
    total = counts.total()
    quotas = {label: count * n_wanted // total for label, count in counts.items()}
    can_give = [label for label in counts if quotas[label] + 1 < counts[label]]
    can_give.sort(key=lambda label: (-(counts[label] * n_wanted % total), str(label)))
    for label in can_give[: n_wanted - sum(quotas.values())]:
        quotas[label] += 1
    return quotas


def _shuffled(texts: Sequence[str], groups: Sequence[int], seed: int) -> list[list[int]]:
    """The rows of each group. A seeded hash orders the groups, so the data's order is ignored."""
    members: defaultdict[int, list[int]] = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)

    def digest(rows: list[int]) -> bytes:
        key = f"{seed} {min(duplicate_key(texts[row]) for row in rows)}"
        return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).digest()

    return sorted(members.values(), key=digest)
