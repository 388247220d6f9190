"""Turning a trained network into a model, and measuring what the closing table shows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textblend.blending.corpus import Corpus
from textblend.blending.ngrams import NgramModel, fit_mix
from textblend.blending.scratch import network_logits
from textblend.blending.student import MAX_TOKENS
from textblend.blending.teacher import Teacher
from textblend.models.cnn import Cnn
from textblend.runtime.model import Model
from textblend.runtime.quantise import build_model

_TIMING_SECONDS = 0.05


@dataclass(frozen=True)
class Candidate:
    """A finished student, scored as users will run it."""

    model: Model
    result: dict[str, Any]
    loss: float

    def beats(self, other: "Candidate") -> bool:
        return (self.result["accuracy"], -self.loss) > (other.result["accuracy"], -other.loss)


def finish_student(name: str, network: Cnn, ngrams: NgramModel | None, corpus: Corpus) -> Candidate:
    valid = corpus.valid
    logits = network_logits(network, valid.tokens, MAX_TOKENS).numpy()
    mix = fit_mix(logits, ngrams, valid)
    model = build_model(
        mix.apply_to(network.weights()),
        vocabulary=corpus.tokeniser.vocabulary,
        labels=corpus.labels,
        training={},
    )
    logits, probabilities = mix.logits(logits, valid.tokens), model.predict_proba(valid.texts)
    result = {
        "name": name,
        "accuracy": valid.accuracy(probabilities),
        "bytes": model.n_bytes,
        "microseconds": _microseconds(model.predict_proba, valid.texts),
        "with_ngrams": mix.ngrams is not None,
        "float_accuracy": valid.accuracy(logits),
        "int8_agreement": float(np.mean(logits.argmax(axis=1) == probabilities.argmax(axis=1))),
    }
    of_true_label = probabilities[np.arange(len(valid)), valid.classes]
    return Candidate(model, result, float(-np.log(of_true_label + 1e-12).mean()))


def teacher_result(teacher: Teacher, ngrams: NgramModel | None, corpus: Corpus) -> dict[str, Any]:
    valid = corpus.valid
    start = time.perf_counter()
    logits = teacher.logits(valid.texts).numpy()
    seconds = time.perf_counter() - start
    mix = fit_mix(logits, ngrams, valid)
    return {
        "name": "teacher",
        "accuracy": valid.accuracy(mix.logits(logits, valid.tokens)),
        "bytes": teacher.n_bytes() + (mix.ngrams.table.nbytes if mix.ngrams else 0),
        "microseconds": 1e6 * seconds / len(valid),
        "with_ngrams": mix.ngrams is not None,
        "network_accuracy": valid.accuracy(logits),
    }


def _microseconds(predict: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    times: list[float] = []
    while sum(times) < _TIMING_SECONDS:
        start = time.perf_counter()
        predict(texts)
        times.append(time.perf_counter() - start)
    return 1e6 * float(np.median(times)) / len(texts)
