"""What the page is drawn from, gathered in one pass and bounded memory."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from textblend.data.reader import Record
from textblend.data.reading import Place
from textblend.evaluation.report.sampling import Sample, Top
from textblend.evaluation.report.verdicts import Answer, Verdicts, judge
from textblend.runtime.container import Float32
from textblend.runtime.model import Label, Model, batch_rows

SAMPLE_ROWS = 200_000
SAMPLE_OUTPUTS = 3_000_000  # rows times labels
KEPT_CHARACTERS = 100_000  # of a text that may be shown
_N_MISTAKES = 20
_N_DISPUTES = 10
_UNNAMED = "(not shown)"  # for a label that only the data has, on a page with no texts


class Case(NamedTuple):
    """A row that the page shows."""

    text: str  # its first KEPT_CHARACTERS
    length: int
    place: Place | None
    truth: Answer
    answer: Answer
    label: Label | None  # that the mistake is about
    probability: float
    rival: Answer | None = None


class Evidence:
    """`rows` samples what is known of a row, and `cells` its output for every label too.

    Without `keeps_texts`, the page can get no words from the data. That goes for the labels that
    neither model has too, since a cell in the wrong column can be any text.
    """

    def __init__(
        self, model: Model, rival: Model | None = None, *, keeps_texts: bool = True
    ) -> None:
        self.model, self.rival, self.keeps_texts = model, rival, keeps_texts
        self._known = {str(label) for one in (model, rival) if one for label in one.labels}
        self.n_mistakes = self.n_disputes = 0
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
            rows |= {
                "given": np.array(self._shown(ours.given), object),
                "answer": ours.answers,
                "confidence": ours.confidence,
                "is_likeliest": outputs.argmax(axis=1) == ours.truths,
            }
        case = partial(self._case, records, ours)
        self.n_mistakes += int(np.count_nonzero(ours.loss))
        self.mistakes.add(ours.severity, ours.loss > 0, case)
        if self.rival:
            theirs = judge(self.rival, self.rival.outputs(texts), targets)
            # Both can be right with different answers, if one abstains on a label that it lacks.
            differ = (ours.answers != theirs.answers) & (ours.loss + theirs.loss > 0)
            self.n_disputes += int(differ.sum())
            rows |= {"rival_loss": theirs.loss, "differ": differ}
            if self.model.task == "single":
                rows["rival_answer"] = theirs.answers
                ranks = np.minimum(ours.confidence, theirs.confidence)
            else:
                ranks = np.abs(ours.confidence - theirs.confidence)
            self.disputes.add(ranks, differ, lambda at: case(at)._replace(rival=theirs.answer(at)))
        self.rows.add(rows)
        kept = np.fromiter(targets, object, len(targets))
        self.cells.add({"outputs": outputs, "truths": ours.truths, "targets": kept})

    def _shown(self, labels: Iterable[str]) -> list[str]:
        return [name if self.keeps_texts or name in self._known else _UNNAMED for name in labels]

    def _case(self, records: Sequence[Record], verdicts: Verdicts, row: int) -> Case:
        text, place, truth = records[row].example[0], records[row].place, verdicts.truth(row)
        is_numbered = isinstance(place.position, int)  # in a folder, a row is a file with a name
        return Case(
            text[:KEPT_CHARACTERS] if self.keeps_texts else "",
            len(text),
            place if self.keeps_texts or is_numbered else None,
            truth._replace(labels=tuple(self._shown(truth.labels))),
            verdicts.answer(row),
            *verdicts.focus(row),
        )
