"""Find the words and phrases that count most towards each label of a table model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.runtime.explanation import Explanation
from textblend.runtime.model import Label, batch_rows
from textblend.runtime.table_model import TableModel
from textblend.tasks import TASKS

Ranking = dict[Label, list[tuple[str, float]]]

_SMOOTHING = 3  # added to each phrase's count, so that a phrase seen only once ranks low
_MAX_LABELS = 10  # explained for one text


def strongest_words(model: TableModel, n: int) -> Ranking:
    """Each label's top `n` words, by how far a word alone raises its logit over an empty text."""
    words, labels = model.words, model.labels
    gains, rows = np.zeros((0, len(labels))), np.zeros((0, len(labels)), np.intp)
    empty, step = _logits(model, [""]), batch_rows(len(labels))
    for start in range(0, len(words), step):
        found = _logits(model, words[start : start + step]) - empty
        places = np.broadcast_to(np.arange(start, start + len(found))[:, None], found.shape)
        gains, rows = np.vstack([gains, found]), np.vstack([rows, places])
        best = np.argsort(-gains, axis=0, kind="stable")[:n]
        gains, rows = np.take_along_axis(gains, best, 0), np.take_along_axis(rows, best, 0)
    return {
        label: [(words[row], gain) for row, gain in zip(places, column, strict=True) if gain > 0]
        for label, places, column in zip(labels, rows.T.tolist(), gains.T.tolist(), strict=True)
    }


def strongest_phrases(model: TableModel, texts: Iterable[str], n: int) -> Ranking:
    """Each label's top `n` phrases in the texts that get it, with their mean contributions."""
    totals: defaultdict[Label, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    counts: Counter[tuple[Label, str]] = Counter()
    for explanation in _explanations(model, texts):
        for phrase in explanation.phrases:
            spelling = " ".join(phrase.text.lower().split())
            totals[explanation.label][spelling] += phrase.contribution
            counts[explanation.label, spelling] += 1

    def ranked(label: Label) -> list[tuple[str, float]]:
        found = [(p, total, counts[label, p]) for p, total in totals[label].items() if total > 0]
        found.sort(key=lambda item: -item[1] / (item[2] + _SMOOTHING))
        return [(phrase, total / count) for phrase, total, count in found[:n]]

    return {label: ranked(label) for label in model.labels}


def _explanations(model: TableModel, texts: Iterable[str]) -> Iterator[Explanation]:
    """Explain each text's most probable label, or each label that a multi-label model gives it."""
    for text in texts:
        given = model.predict(text)[:_MAX_LABELS] if TASKS[model.task].is_multi_label else []
        yield from (model.explain(text, label) for label in given or [None])


def _logits(model: TableModel, texts: list[str]) -> NDArray[Any]:
    """(n_texts, n_labels). A softmax ignores a shift of all its logits, so those are centred."""
    task = TASKS[model.task]
    logits = task.logits_of(model.outputs(texts))
    return logits - logits.mean(axis=1, keepdims=True) if task.is_exclusive else logits
