"""The datasets that are like those that users bring, and how each is scored."""

import csv
import gzip
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.datasets import TEST_FILE, TRAIN_FILE
from textblend.tasks.rank_metrics import spearman

Rows = list[tuple[str, Any]]  # each text with its list of labels, or with its score


@dataclass(frozen=True)
class Job:
    folder: str
    test_file: str = TEST_FILE
    rows_per_label: int | None = None  # the first so many
    task: str = "single"

    @property
    def is_score(self) -> bool:
        return self.task == "score"

    def read(self, data: Path) -> tuple[Rows, Rows]:
        """The training and the test rows."""
        train, seen = [], Counter()
        for text, target in self._read_file(data / self.folder / TRAIN_FILE):
            seen[str(target)] += 1
            if not self.rows_per_label or seen[str(target)] <= self.rows_per_label:
                train.append((text, target))
        return train, self.read_test(data)

    def read_test(self, data: Path) -> Rows:
        return self._read_file(data / self.folder / self.test_file)

    def score(self, answers: Sequence[Any], rows: Rows) -> float:
        """How often a text's one answer is among its labels, or Spearman's correlation."""
        if self.is_score:
            return spearman(np.array([score for _, score in rows]), np.array(answers)) or 0.0
        pairs = zip(answers, rows, strict=True)
        return float(np.mean([answer in labels for answer, (_, labels) in pairs]))

    def _read_file(self, path: Path) -> Rows:
        csv.field_size_limit(2**31 - 1)
        with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        if self.is_score:
            return [(row["text"], float(row["score"])) for row in rows]
        is_multi = self.task == "multi"
        return [(r["text"], r["label"].split("|") if is_multi else [r["label"]]) for r in rows]


JOBS = {
    "hint3_curekart": Job("hint3_curekart", "test_in_scope.csv.gz"),
    "hint3_sofmattress": Job("hint3_sofmattress", "test_in_scope.csv.gz"),
    "clinc150:5": Job("clinc150", rows_per_label=5),
    **{name: Job(name) for name in ("sib200_rus", "sib200_jpn", "ru_intents", "clinc150", "sst2")},
    "nlbse24_issues": Job("nlbse24_issues"),
    "fineweb_edu": Job("fineweb_edu", task="score"),
    **{name: Job(name) for name in ("web_topic", "lid_lingua")},
    "cooking": Job("cooking", task="multi"),
}
