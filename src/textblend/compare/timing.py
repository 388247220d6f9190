"""Time each model from raw text to outputs, on one CPU thread and the same sample of texts."""

import dataclasses
import random
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from textblend.architectures import ARCHITECTURES
from textblend.compare.cache import ModelFolder
from textblend.compare.lineup import ULMFIT, Entry
from textblend.inference.loading import load
from textblend.networks.batches import run_in_batches
from textblend.networks.cnn import Cnn, KimCnn
from textblend.networks.inputs import Inputs
from textblend.progress import Reporter
from textblend.runtime.building import dequantise
from textblend.runtime.model import Model
from textblend.tasks import TASKS
from textblend.text.tokeniser import Tokeniser
from textblend.training.device import one_thread

PYTORCH, TABLES = "torch", "tables"  # the runtimes, as results.json names them

Predict = Callable[[list[str]], object]
Name = TypeVar("Name", bound=Hashable)

_MAX_TEXTS = 1024
_N_ROUNDS = 7
_MIN_SECONDS, _MAX_SECONDS = 0.02, 0.6  # for one function's turn in a round


def prediction_functions(entries: Sequence[Entry], folder: Path) -> dict[tuple[str, str], Predict]:
    """The functions to time, by model name and runtime.

    Every model runs under PyTorch, so that architectures are compared on equal terms. Those that
    have lookup tables run on the table runtime too. An ensemble runs both of its members.
    """
    pytorch: dict[tuple[str, str], Predict] = {}
    tables: dict[tuple[str, str], Predict] = {}
    for entry in entries:
        if entry.kind == "ensemble":
            members = [pytorch[name, PYTORCH] for name in entry.sources]
            pytorch[entry.name, PYTORCH] = partial(_run_each, members)
            continue
        model = load(ModelFolder(folder / entry.name).model)
        if entry.model != ULMFIT and ARCHITECTURES[entry.model].has_tables:
            pytorch[entry.name, PYTORCH] = as_network(model, entry.model)
            tables[entry.name, TABLES] = model.outputs
        else:
            pytorch[entry.name, PYTORCH] = model.outputs
    return pytorch | tables


def as_network(model: Model, name: str) -> Predict:
    """Rebuild a table student as a float32 PyTorch network, leaving out any n-gram term."""
    weights, vocabulary = dequantise(model)
    n_pooled = 2 * sum(map(len, weights.filters))
    weights = dataclasses.replace(weights, head=weights.head[:, :n_pooled])
    network = (Cnn if name == "cnn" else KimCnn).from_weights(weights).eval()
    architecture, task = ARCHITECTURES[name], TASKS[model.task]
    inputs = Inputs(architecture, architecture.sizes(), Tokeniser(vocabulary))

    def run(texts: list[str]) -> object:
        sequences = inputs.sequences(inputs.encode(texts))
        return task.activate(run_in_batches(network, sequences, torch.device("cpu"))).numpy()

    return run


def _run_each(functions: Sequence[Predict], texts: list[str]) -> object:
    return [predict(texts) for predict in functions]


def time_functions(
    functions: Mapping[Name, Predict], texts: Sequence[str], *, seed: int, reporter: Reporter
) -> tuple[dict[Name, list[float]], int]:
    """Each function's µs per text in every round, and the number of texts that were timed.

    The functions take turns in a random order, so that a busy moment favours none of them.
    """
    rng = random.Random(seed)
    rounds: dict[Name, list[float]] = {name: [] for name in functions}
    with one_thread():
        reporter.progress("Timing", 0, 1)
        sample = _sample_that_fits(functions, rng.sample(texts, min(len(texts), _MAX_TEXTS)))
        for done in range(_N_ROUNDS):
            reporter.progress("Timing", done + 1, _N_ROUNDS + 1)
            for name in rng.sample(list(functions), len(functions)):
                seconds = _seconds(functions[name], sample, _MIN_SECONDS)
                rounds[name].append(1e6 * seconds / len(sample))
        reporter.progress("Timing", 1, 1)
    return rounds, len(sample)


def _sample_that_fits(functions: Mapping[Name, Predict], texts: list[str]) -> list[str]:
    """Warm up every function, and return as many texts as the slowest can predict in a turn."""
    for predict in functions.values():
        predict(texts[:1])
    size = 1
    while size < len(texts):
        slowest = max(_seconds(predict, texts[:size], 0) for predict in functions.values())
        if slowest > _MAX_SECONDS / 2:
            break
        size *= 2
    return texts[:size]


def _seconds(predict: Predict, texts: list[str], at_least: float) -> float:
    """The mean time of a call, repeating it until `at_least` seconds have passed."""
    start, n_calls = time.perf_counter(), 0
    while True:
        predict(texts)
        n_calls += 1
        if (elapsed := time.perf_counter() - start) >= at_least:
            return elapsed / n_calls
