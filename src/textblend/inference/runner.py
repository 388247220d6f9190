"""What the models that run on torch share: going from texts to outputs with a network."""

import copy
import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from textblend.networks.batches import TokenIds, autocast, run_in_batches
from textblend.runtime.batching import BatchPredictor
from textblend.runtime.model import Model
from textblend.runtime.model_file import ModelFile
from textblend.tasks import Task

CPU = torch.device("cpu")

_MAX_OUTPUT = 1e30  # well within float32
_FIRST_PROCESS = os.getpid()
_Result = TypeVar("_Result")


@dataclass(frozen=True, kw_only=True)
class Runner(BatchPredictor):
    """Encodes texts, runs a network on them in batches, and scales its outputs."""

    network: nn.Module  # in evaluation mode, on `device`
    encode: Callable[[Sequence[str]], Sequence[TokenIds]]
    task: Task
    scale: float
    shift: float
    min_length: int = 0  # the network pads every text to this length
    device: torch.device = CPU
    precision: str = "float32"

    def logits(self, texts: Sequence[str]) -> Tensor:
        """(n_texts, n_labels), float64, finite, on the CPU. A score is in the user's units."""
        sequences = self.encode(texts)
        with autocast(self.device, self.precision):
            raw = run_in_batches(self.network, sequences, self.device, min_length=self.min_length)
        scaled = self.scale * raw.double() + self.shift
        return scaled.nan_to_num().clamp(-_MAX_OUTPUT, _MAX_OUTPUT)

    def outputs(self, texts: list[str]) -> NDArray[Any]:
        return run_fork_safe(lambda: self.task.activate(self.logits(texts)).float().numpy())

    def on(self, device: torch.device) -> "Runner":
        """A runner on `device`. The network is copied, since a model may still be using it."""
        if device == self.device:
            return self
        network = copy.deepcopy(self.network).to(device)
        return dataclasses.replace(self, network=network, device=device)


class TorchModel(Model):
    """A model that runs on torch: one of our own networks, or a transformer."""

    _kernel = "torch"
    runner: Runner

    def on(self, device: torch.device) -> Self:
        """The same model, predicting on `device`."""
        model = self._copy()
        model._predictor = model.runner = self.runner.on(device)
        return model

    def with_file(self, file: ModelFile) -> Self:
        model, (scale, shift) = super().with_file(file), file.scaling
        model._predictor = model.runner = dataclasses.replace(self.runner, scale=scale, shift=shift)
        return model


def run_fork_safe(work: Callable[[], _Result]) -> _Result:
    """Call `work`, which uses torch, in a way that also works in a forked process.

    After a fork, OpenMP waits for ever on the parent's worker threads. A new thread gets workers
    of its own.
    """
    if os.getpid() == _FIRST_PROCESS:
        return work()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
