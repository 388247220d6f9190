"""What the page is drawn from, gathered in one pass and bounded memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textblend.data.reader import Record
from textblend.data.reading import Place
from textblend.report.sampling import Sample, Top
from textblend.report.verdicts import Answer, Verdicts, judge
from textblend.runtime.model import Label, Model, batch_rows
from textblend.runtime.student import Float32

SAMPLE_ROWS = 200_000
SAMPLE_OUTPUTS = 3_000_000  # rows times labels
KEPT_CHARACTERS = 100_000  # of a text that may be shown
_N_MISTAKES = 20
_N_DISPUTES = 10


class Case(NamedTuple):
    """A row that the page shows."""

    text: str  # its first KEPT_CHARACTERS
    length: int
    place: Place
    truth: Answer
    answer: Answer
    label: Label | None  # that the mistake is about
    probability: float
    rival: Answer | None = None


class Evidence:
    """`rows` samples what is known of a row, and `cells` its output for every label too."""

    def __init__(self, model: Model, rival: Model | None = None) -> None:
        self.model, self.rival = model, rival
        self.rows = Sample(SAMPLE_ROWS)
        self.cells = Sample(min(SAMPLE_ROWS, SAMPLE_OUTPUTS // len(model.labels)))
        self.mistakes = Top[Case](_N_MISTAKES)
        self.disputes = Top[Case](_N_DISPUTES)

    def add(self, records: Sequence[Record], outputs: Float32) -> None:
        step = batch_rows(len((self.rival or self.model).labels))
        for start in range(0, len(records), step):
            self._add(records[start : start + step], outputs[start : start + step])

    def _add(self, records: Sequence[Record], outputs: Float32) -> None:
        texts = [record.example[0] for record in records]
        targets = [record.example[1] for record in records]
        ours = judge(self.model, outputs, targets)
        rows = {"length": np.array(list(map(len, texts))), "loss": ours.loss}
        if self.model.task == "single":
            rows |= {"given": ours.given, "answer": ours.answers, "confidence": ours.confidence}
        self.mistakes.add(ours.severity, ours.severity > 0, lambda at: _case(records, ours, at))
        if self.rival:
            theirs = judge(self.rival, self.rival.outputs(texts), targets)
            differ = ours.answers != theirs.answers
            rows |= {"rival_loss": theirs.loss, "differ": differ}
            if self.model.task == "single":
                rows["rival_answer"] = theirs.answers
                ranks = np.minimum(ours.confidence, theirs.confidence)
            else:
                ranks = np.abs(ours.confidence - theirs.confidence)
            self.disputes.add(
                ranks, differ, lambda at: _case(records, ours, at)._replace(rival=theirs.answer(at))
            )
        self.rows.add(rows)
        kept = np.fromiter(targets, object, len(targets))
        self.cells.add({"outputs": outputs, "truths": ours.truths, "targets": kept})


def _case(records: Sequence[Record], verdicts: Verdicts, row: int) -> Case:
    text = records[row].example[0]
    return Case(
        text[:KEPT_CHARACTERS],
        len(text),
        records[row].place,
        verdicts.truth(row),
        verdicts.answer(row),
        *verdicts.focus(row),
    )
