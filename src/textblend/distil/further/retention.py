"""Make sure that a model which is trained further keeps what it knew.

A network that sees only some labels learns to give them to every fluent text. Rehearsing on random
words does not prevent that, and cannot reveal it. So real texts of the other labels are needed:
labelled ones among the new rows, or unlabelled ones for the old model to label.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textblend.data.examples import Examples, shares
from textblend.errors import DataError
from textblend.runtime.model import Label, Model
from textblend.supervised.dataset import Dataset
from textblend.tasks import TASKS, Floats

MIN_OLDER_TEXTS = 50

_ENOUGH_ROWS, _ENOUGH_SHARE = 50, 0.25  # a label needs this many rows, or this of an even share
_ENOUGH_BESIDE_NEW = 200  # or half as many as an added label has, which competes for its texts
_CHECKED_SHARE, _MAX_CHECKED = 0.2, 1000  # of the older texts, which are kept out of training
_MAX_LOSS = 0.1  # of the old answers. A new label rightly takes some from its neighbours
_MAX_SCORE_DRIFT = 0.6  # in standard deviations of the old scores


@dataclass(frozen=True)
class Coverage:
    """How much of a model's labels, or of its range of scores, the new rows cover."""

    train: float  # from 0 to 1
    is_valid_whole: bool  # the validation rows cover all of it
    unmarked: Sequence[Label]  # labels that have no column in the new rows


def check_coverage(
    start: Model,
    examples: Examples,
    valid: Examples | None,
    unmarked: Sequence[Label],
    n_older: int,
) -> Coverage:
    """Refuses rows that would make the model forget, unless there are older texts to rehearse."""
    lacking, n_wanted = _lacking(start, examples, unmarked)
    if lacking and n_older < MIN_OLDER_TEXTS:
        more = f" or {len(lacking) - 1:,} more" if lacking[1:] else ""
        raise DataError(
            f"Few or none of the new rows have {lacking[0]}{more}, which the model would forget. "
            "Add older labelled rows to the data, or pass older texts as --unlabelled FILE: "
            f"at least {MIN_OLDER_TEXTS}, and better some thousands."
        )
    is_valid_whole = not lacking or bool(valid and not _lacking(start, valid, unmarked)[0])
    return Coverage(1 - len(lacking) / n_wanted, is_valid_whole, unmarked)


def _lacking(start: Model, examples: Examples, unmarked: Sequence[Label]) -> tuple[list[str], int]:
    """Name the labels or score ranges that the new rows lack, and count all the model's."""
    if not TASKS[start.task].has_labels:
        return _lacking_scores(start, np.array(examples.targets)), 2
    counts: defaultdict[str, float] = defaultdict(float)
    for target in examples.targets:
        for label, share in shares(target).items():
            counts[str(label)] += share
    old = {label: counts.pop(str(label), 0.0) for label in start.labels}
    enough = min(_ENOUGH_ROWS, _ENOUGH_SHARE * len(examples) / len(old))
    enough = max(enough, min(_ENOUGH_BESIDE_NEW, max(counts.values(), default=0) / 2))
    n_trained = start.info()["training"].get("n_train")
    if isinstance(n_trained, int) and sum(old.values()) >= n_trained:
        enough = min(enough, 1)  # as many rows as it first had: a label can really be rare
    lacking = [label for label in old if old[label] < enough and label not in unmarked]
    return [f"the label {label!r:.60}" for label in lacking], len(old)


def _lacking_scores(start: Model, scores: Floats) -> list[str]:
    """True scores spread wider than predicted ones, so a fair sample reaches both sides."""
    if not start.info()["calibration"]:
        return []
    low, high, slack = start.cut(0.6), start.cut(0.4), 0.1 * (start.cut(0) - start.cut(1))
    enough = min(_ENOUGH_ROWS, _ENOUGH_SHARE * len(scores) / 2)
    sides = {
        f"a score of about {low:.4g} or less": scores <= low + slack,
        f"a score of about {high:.4g} or more": scores >= high - slack,
    }
    return [name for name, is_there in sides.items() if is_there.sum() < enough]


def checked_texts(dataset: Dataset) -> list[str]:
    """The first of the older texts. They are not rehearsed, so they show what was forgotten."""
    return dataset.unlabelled[: min(int(_CHECKED_SHARE * len(dataset.unlabelled)), _MAX_CHECKED)]


def why_forgetful(
    start: Model, model: Model, dataset: Dataset, *, trusts_valid: bool = True
) -> str | None:
    """None, unless `model` has clearly lost answers that `start` gave."""
    older, remedy = checked_texts(dataset), "Train afresh on the old and the new rows together."
    if not TASKS[start.task].has_labels:
        if len(older) < 2:
            return None
        before, after = start.outputs(older), model.outputs(older)
        drift = float(np.sqrt(np.square(after - before).mean()))
        if drift <= _MAX_SCORE_DRIFT * before.std():
            return None
        return f"Training further moved the older texts' scores by about {drift:.3g}. {remedy}"

    n_old = len(start.labels)
    wanted = dataset.valid.dense_targets[:, :n_old] >= 0.5
    was, now = (given_labels(m, dataset.valid.texts)[:, :n_old] & wanted for m in (start, model))
    losses = {}
    if trusts_valid:
        losses["the validation rows of its old labels"] = was.sum() - now.sum(), wanted.sum()
    if older:
        # Where the old model was unsure, another answer is no great loss.
        confidence = start.outputs(older) * given_labels(start, older)
        lost = confidence * ~given_labels(model, older)[:, :n_old]
        losses["its answers to older texts"] = lost.sum(), confidence.sum()
    for what, (n_lost, n) in losses.items():
        if n and n_lost / n > _MAX_LOSS + 2 * math.sqrt(_MAX_LOSS * (1 - _MAX_LOSS) / n):
            return f"Training further cost the model {n_lost / n:.0%} of {what}. {remedy}"
    return None


def given_labels(model: Model, texts: Sequence[str]) -> np.ndarray:
    """(n_texts, n_labels): true where the model gives the label, were it never to abstain."""
    outputs = model.outputs(texts)
    return np.asarray(outputs >= (model.abstaining().thresholds or outputs.max(1, keepdims=True)))
