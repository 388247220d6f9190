"""Running a torch network on texts."""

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

from textblend.inference.predictor import BatchPredictor
from textblend.networks.batches import TokenIds, autocast, run_in_batches
from textblend.runtime.model import Model

CPU = torch.device("cpu")

_MAX_OUTPUT = 1e30
_FIRST_PROCESS = os.getpid()
_Result = TypeVar("_Result")


@dataclass(frozen=True, kw_only=True)
class Runner(BatchPredictor):
    network: nn.Module  # in evaluation mode, on `device`
    encode: Callable[[Sequence[str]], Sequence[TokenIds]]
    task: str
    scale: float
    shift: float
    min_length: int = 0  # the network pads every text to this
    device: torch.device = CPU
    precision: str = "float32"

    def logits(self, texts: Sequence[str]) -> Tensor:
        """(n_texts, n_labels), float64, finite, on the CPU. A score is in the user's units."""
        with autocast(self.device, self.precision):
            found = run_in_batches(
                self.network, self.encode(texts), self.device, min_length=self.min_length
            )
        return (
            (self.scale * found.double() + self.shift).nan_to_num().clamp(-_MAX_OUTPUT, _MAX_OUTPUT)
        )

    def outputs(self, texts: list[str]) -> NDArray[Any]:
        def run() -> NDArray[Any]:
            found = self.logits(texts)
            if self.task != "score":
                found = found.softmax(dim=1) if self.task == "single" else found.sigmoid()
            return found.float().numpy()

        return run_fork_safe(run)

    def on(self, device: torch.device) -> "Runner":
        """A runner on `device`. This one, which a model may be using, stays as it is."""
        if device == self.device:
            return self
        network = copy.deepcopy(self.network).to(device)
        return dataclasses.replace(self, network=network, device=device)


class TorchModel(Model):
    """A model that runs on torch. `_section` is the key of its metadata that has its units."""

    _kernel = "torch"
    _section: str
    runner: Runner

    def on(self, device: torch.device) -> Self:
        runner = self.runner.on(device)
        return self._changed(runner=runner, _predictor=runner)

    def rescaled(self, scale: float, shift: float) -> Self:
        scale, shift = scale * self.runner.scale, scale * self.runner.shift + shift
        runner = dataclasses.replace(self.runner, scale=scale, shift=shift)
        settings = self._metadata[self._section] | {"scale": scale, "shift": shift}
        model = self._changed(runner=runner, _predictor=runner)
        return model._with_metadata(**{self._section: settings})


def run_fork_safe(work: Callable[[], _Result]) -> _Result:
    """After a fork, OpenMP waits for ever on the parent's workers. A new thread gets its own."""
    if os.getpid() == _FIRST_PROCESS:
        return work()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
