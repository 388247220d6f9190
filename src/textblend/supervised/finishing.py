"""Turn a trained network into a calibrated model, and measure its score, size and speed."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from textblend.evaluation.intervals import bootstrap, percentiles, proportion
from textblend.inference.network import network_model
from textblend.networks import Network
from textblend.networks.batches import Rows
from textblend.networks.cnn import Cnn
from textblend.networks.inputs import Inputs
from textblend.runtime.building import build_model
from textblend.runtime.model import Model
from textblend.runtime.model_file import ModelFile
from textblend.runtime.table_model import TableModel
from textblend.supervised.calibration import record_calibration
from textblend.supervised.dataset import Dataset
from textblend.supervised.fitting import network_logits
from textblend.supervised.linear.mix import Mix, fit_mix
from textblend.supervised.linear.model import NgramModel
from textblend.tasks import Floats
from textblend.training.device import one_thread

BASELINE = "linear baseline"

_N_RESAMPLES, _MIN_RESAMPLED_ROWS, _MAX_RESAMPLED_LABELS = 100, 20, 100
_TIMING_SECONDS = 0.05
_PROBE_TEXTS, _PROBE_SECONDS = 16, 0.2


@dataclass(frozen=True)
class Candidate:
    """A finished model that the run may keep. It is scored in the form that users will run."""

    model: Model
    result: dict[str, Any]  # its row of the closing table
    score: float  # the task's metric, on validation
    loss: float
    outputs: Floats  # for the validation rows: probabilities, or standardised scores
    steps: int | None = None
    # Gives the same model with another linear term in place of its own, if it has one.
    with_ngrams: Callable[[NgramModel], Model] | None = None
    logits: Floats | None = None  # for the wider validation rows, from before it learnt any of them


def export_network(
    network: Network, inputs: Inputs, dataset: Dataset, mix: Mix | None = None
) -> Model:
    """A model in the user's own units. A multi-label one has thresholds of 0.5."""
    columns, task, mix = dataset.columns, dataset.task.name, mix or Mix()
    if not isinstance(network, Cnn):
        return network_model(
            network,
            inputs,
            labels=dataset.labels,
            task=task,
            scale=columns.scale * mix.network_weight,
            shift=columns.scale * mix.shift + columns.mean,
        )
    weights = mix.apply_to(network.weights())
    head, bias = columns.export_head(weights.head, weights.head_bias)
    return build_model(
        dataclasses.replace(weights, head=head, head_bias=bias),
        vocabulary=inputs.vocabulary,
        rules=inputs.tokeniser.rules,
        labels=dataset.labels,
        task=task,
        architecture=inputs.architecture.name,
        training={},
    )


def finish_student(
    name: str,
    network: Network,
    inputs: Inputs,
    ngrams: NgramModel | Mix | None,
    dataset: Dataset,
    earlier: Mapping[int, float] | None = None,
    fixed: Mapping[int, float] | None = None,
) -> Candidate:
    """Mix in the n-gram model as far as it helps, then export, calibrate and score.

    If `ngrams` is a `Mix`, it is used as it is. A table student is quick, so it is calibrated on
    the wider validation rows, but scored on the same ones as every other model.
    """
    compared, n_compared = dataset, len(dataset.valid)
    dataset = dataset.with_wider_valid() if inputs.architecture.has_tables else dataset
    valid, task = dataset.valid, dataset.task
    logits = network_logits(network, inputs, dataset.tokens(valid, inputs)).numpy()
    mix = ngrams if isinstance(ngrams, Mix) else fit_mix(logits, ngrams, dataset)
    logits = mix.logits(logits, valid.tokens)
    model, outputs = export_network(network, inputs, dataset, mix), activated(logits, dataset)
    result: dict[str, Any] = {"name": name, "with_ngrams": mix.ngrams is not None}
    if inputs.architecture.has_tables:
        result[f"float_{task.metric}"] = compared.score(logits[:n_compared])
        outputs = dataset.columns.standardise(model.outputs(valid.texts))
        if task.is_exclusive:
            result["int8_agreement"] = float(np.mean(logits.argmax(1) == outputs.argmax(1)))
    given = dataset.columns.export(outputs)
    model = record_calibration(
        model, given, dataset.valid_targets, mix.network_weight, earlier, fixed
    )
    wider_logits, logits, outputs = logits, logits[:n_compared], outputs[:n_compared]
    result[task.metric] = score = compared.score(outputs)
    result |= {"bytes": model.n_bytes, "microseconds": microseconds(model, valid.texts)}

    def with_ngrams(other: NgramModel) -> Model:
        if mix.ngrams and other.damps_repeats != mix.ngrams.damps_repeats:
            return model  # the mix was fitted to logits of another scale
        exported = export_network(network, inputs, dataset, dataclasses.replace(mix, ngrams=other))
        return TableModel(ModelFile(model.file.metadata, exported.file.tensors))

    loss = compared.valid_targets.loss(logits)
    refit = with_ngrams if mix.ngrams else None
    return Candidate(model, result, score, loss, outputs, None, refit, wider_logits)


def reference_result(name: str, logits: Floats, dataset: Dataset) -> dict[str, Any]:
    """A row of the closing table for something that is scored on validation but never saved."""
    score = dataset.score(logits)
    return {"name": name, dataset.task.metric: score, "bytes": None, "microseconds": None}


def score_interval(outputs: Floats, dataset: Dataset) -> list[float] | None:
    """A 95% interval of the validation score, for the chance in which rows were drawn.

    It is Wilson's for accuracy. Other metrics are resampled, which takes enough rows.
    """
    valid, score, n_rows = dataset.valid_targets, dataset.score(outputs), len(outputs)
    if dataset.task.is_exclusive:
        n_effective = max(round(valid.weights.sum() ** 2 / np.square(valid.weights).sum()), 1)
        _, low, high = proportion(round(min(score, 1) * n_effective), n_effective)
        return [low, high]
    if n_rows < _MIN_RESAMPLED_ROWS:
        return None
    rng = np.random.default_rng(0)
    columns = rng.permutation(dataset.n_classes)[:_MAX_RESAMPLED_LABELS]  # fewer only widen it
    found, targets = outputs[:, columns], valid.targets[:, columns]

    def score_of(rows: Rows) -> float:
        return valid.task.score(found[rows], targets[rows], valid.weights[rows])

    median, low, high = percentiles(bootstrap(score_of, n_rows, _N_RESAMPLES, seed=rng))
    ends = np.array([low, high]) - median + score
    return [float(end) for end in ends.clip(*valid.task.metric_range)]


def activated(logits: Floats, dataset: Dataset) -> Floats:
    return dataset.task.activate(torch.from_numpy(logits)).numpy()


def microseconds(model: Model, texts: list[str]) -> float:
    """The time for each text, batched, on one thread. A slow model is timed on fewer texts."""

    def seconds(batch: list[str]) -> float:
        start = time.perf_counter()
        model.outputs(batch)
        return time.perf_counter() - start

    with one_thread():
        n_texts = _PROBE_TEXTS * max(int(_PROBE_SECONDS / seconds(texts[:_PROBE_TEXTS])), 1)
        texts, times = texts[:n_texts], list[float]()
        while sum(times) < _TIMING_SECONDS:
            times.append(seconds(texts))
    return 1e6 * float(np.median(times)) / len(texts)
