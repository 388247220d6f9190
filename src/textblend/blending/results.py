"""Turning a trained network into a model, and measuring what the closing table shows."""

import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from textblend.blending.corpus import Corpus
from textblend.blending.mix import Mix, fit_mix, validation_loss
from textblend.blending.ngrams import NgramModel
from textblend.blending.scratch import network_logits
from textblend.blending.student import MAX_TOKENS
from textblend.blending.tasks import Floats
from textblend.blending.teacher import Teacher
from textblend.blending.thresholds import choose_thresholds
from textblend.models.cnn import Cnn
from textblend.runtime.model import Model
from textblend.runtime.quantise import build_model

_TIMING_SECONDS = 0.05


@dataclass(frozen=True)
class Candidate:
    """A finished student, scored as users will run it."""

    model: Model
    result: dict[str, Any]
    merit: tuple[float, float]  # the metric, then the loss negated


def finish_student(
    name: str,
    network: Cnn,
    ngrams: NgramModel | Mix | None,
    corpus: Corpus,
    earlier: Mapping[int, float] | None = None,
    fixed: Mapping[int, float] | None = None,
) -> Candidate:
    """`ngrams` is mixed in as far as it helps, unless it is a mix already.

    Thresholds by column: `earlier` ones stand in where validation is too small; `fixed` ones stay.
    """
    valid, task = corpus.valid, corpus.task
    logits = network_logits(network, valid.tokens, MAX_TOKENS).numpy()
    mix = ngrams if isinstance(ngrams, Mix) else fit_mix(logits, ngrams, corpus)
    logits, weights = mix.logits(logits, valid.tokens), mix.apply_to(network.weights())
    head, bias = corpus.outputs.export_head(weights.head, weights.head_bias)
    build = partial(
        build_model,
        dataclasses.replace(weights, head=head, head_bias=bias),
        vocabulary=corpus.tokeniser.vocabulary,
        labels=corpus.labels,
        task=task.name,
        training={},
    )
    if task.name == "multi":
        probabilities = task.activate(torch.from_numpy(logits)).numpy()
        chosen = choose_thresholds(probabilities, valid.dense_targets, valid.weights, earlier)
        model = build(thresholds=[(fixed or {}).get(i, value) for i, value in enumerate(chosen)])
    else:
        model = build()
    outputs = _outputs(model, valid.texts)
    result: dict[str, Any] = {
        "name": name,
        task.metric: corpus.score(outputs),
        "bytes": model.n_bytes,
        "microseconds": microseconds(model, valid.texts),
        "with_ngrams": mix.ngrams is not None,
        f"float_{task.metric}": corpus.score(logits),
    }
    if task.name == "single":
        result["int8_agreement"] = float(np.mean(logits.argmax(axis=1) == outputs.argmax(axis=1)))
    return Candidate(model, result, (result[task.metric], -validation_loss(logits, corpus)))


def teacher_result(teacher: Teacher, ngrams: NgramModel | None, corpus: Corpus) -> dict[str, Any]:
    valid, metric = corpus.valid, corpus.task.metric
    start = time.perf_counter()
    logits = teacher.logits(valid.texts).numpy()
    seconds = time.perf_counter() - start
    mix = fit_mix(logits, ngrams, corpus)
    return {
        "name": "teacher",
        metric: corpus.score(mix.logits(logits, valid.tokens)),
        "bytes": teacher.n_bytes() + (mix.ngrams.table.nbytes if mix.ngrams else 0),
        "microseconds": 1e6 * seconds / len(valid),
        "with_ngrams": mix.ngrams is not None,
        f"network_{metric}": corpus.score(logits),
    }


def microseconds(model: Model, texts: list[str]) -> float:
    times: list[float] = []
    while sum(times) < _TIMING_SECONDS:
        start = time.perf_counter()
        _outputs(model, texts)
        times.append(time.perf_counter() - start)
    return 1e6 * float(np.median(times)) / len(texts)


def _outputs(model: Model, texts: list[str]) -> Floats:
    if model.task == "score":
        return np.array(model.predict(texts), np.float32)[:, None]
    return model.predict_proba(texts)
