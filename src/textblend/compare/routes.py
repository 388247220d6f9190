"""The ways of running a comparison's models: all under PyTorch, and some on the table runtime."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from textblend.architectures import ARCHITECTURES
from textblend.compare.cells import Cell
from textblend.compare.lineup import ULMFIT, Entry
from textblend.compare.standings import PYTORCH, TABLES
from textblend.compare.timing import Route
from textblend.inference.loading import load
from textblend.networks.cnn import Cnn
from textblend.networks.kim_cnn import KimCnn
from textblend.runtime.model import Model
from textblend.runtime.quantise import dequantise
from textblend.tasks import TASKS
from textblend.text.tokeniser import Tokeniser
from textblend.training.inputs import Inputs
from textblend.training.loop import apply


def routes_of(entries: Sequence[Entry], folder: Path) -> dict[tuple[str, str], Route]:
    """By model and runtime. An ensemble runs both of its members under PyTorch."""
    pytorch: dict[tuple[str, str], Route] = {}
    tables: dict[tuple[str, str], Route] = {}
    for entry in entries:
        if entry.kind == "ensemble":
            members = [pytorch[name, PYTORCH] for name in entry.sources]
            pytorch[entry.name, PYTORCH] = partial(_run_each, members)
            continue
        model = load(Cell(folder / entry.name).model)
        if entry.model != ULMFIT and ARCHITECTURES[entry.model].has_tables:
            pytorch[entry.name, PYTORCH] = as_network(model, entry.model)
            tables[entry.name, TABLES] = model.outputs
        else:
            pytorch[entry.name, PYTORCH] = model.outputs
    return pytorch | tables


def as_network(model: Model, name: str) -> Route:
    """A table student's convolutions in float32, without its n-gram term if it has one."""
    weights, vocabulary = dequantise(model)
    n_pooled = 2 * sum(map(len, weights.filters))
    weights = dataclasses.replace(weights, head=weights.head[:, :n_pooled])
    network = (Cnn if name == "cnn" else KimCnn).from_weights(weights).eval()
    architecture, task = ARCHITECTURES[name], TASKS[model.task]
    inputs = Inputs(architecture, architecture.sizes(), Tokeniser(vocabulary))

    def run(texts: list[str]) -> object:
        sequences = inputs.sequences(inputs.encode(texts))
        return task.activate(apply(network, sequences, torch.device("cpu"))).numpy()

    return run


def _run_each(routes: Sequence[Route], texts: list[str]) -> object:
    return [route(texts) for route in routes]
