"""Where two models disagree, and whether one is better by more than chance."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import stats

from textblend.evaluation.report.evidence import Evidence
from textblend.evaluation.report.intervals import Estimate, mean
from textblend.evaluation.report.lengths import merit

_MAX_SPLITS = 10


class Split(NamedTuple):
    """Two answers to the same rows, and how often each is right."""

    ours: str
    theirs: str
    n: int
    n_ours: int
    n_theirs: int


class Contest(NamedTuple):
    merits: tuple[Estimate, Estimate]
    difference: Estimate  # the model's merit less its rival's, row by row
    n: int
    n_differing: int
    n_wins: int  # rows where only the model is right, or where it is closer
    n_losses: int
    p_value: float  # of the sign test, which for right and wrong is McNemar's exact test
    splits: list[Split]


def contest(evidence: Evidence) -> Contest:
    rows, task = evidence.rows.columns(), evidence.model.task
    ours, theirs, differ = rows["loss"], rows["rival_loss"], rows["differ"]
    n_wins, n_losses = int((ours < theirs).sum()), int((ours > theirs).sum())
    splits = []
    if task == "single":
        answers = np.stack([rows["answer"], rows["rival_answer"]], axis=1)
        every, won, lost = (
            Counter(map(tuple, answers[mask])) for mask in (differ, ours < theirs, ours > theirs)
        )
        splits = [
            Split(a, b, n, won[a, b], lost[a, b]) for (a, b), n in every.most_common(_MAX_SPLITS)
        ]
    return Contest(
        (merit(task, ours), merit(task, theirs)),
        mean(ours - theirs if task == "score" else theirs - ours),
        len(ours),
        int(differ.sum()),
        n_wins,
        n_losses,
        float(stats.binomtest(n_wins, n_wins + n_losses).pvalue) if n_wins + n_losses else 1.0,
        splits,
    )
