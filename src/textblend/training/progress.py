"""Everything that changes while the loop runs, so that it can be saved and taken up again."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from textblend.training.checkpoints import State
from textblend.training.schedule import Schedule


class Progress:
    def __init__(
        self, network: nn.Module, optimisers: Sequence[Optimizer], schedule: Schedule
    ) -> None:
        self.step = 0
        self._network, self._optimisers, self._schedule = network, optimisers, schedule
        self._on_gpu = next(network.parameters()).is_cuda
        self._best_score = float("-inf")
        self._best_weights: dict[str, Tensor] = {}

    def keep_if_best(self, score: float) -> None:
        if score >= self._best_score:
            self._best_score = score
            self._best_weights = {name: w.clone() for name, w in self._weights().items()}

    def finish(self) -> None:
        """Go back to the best weights, and drop what only further steps would need."""
        self._network.load_state_dict(self._best_weights, strict=False)
        self._best_weights, self._optimisers = {}, ()

    def state(self) -> State:
        schedule = self._schedule
        return {
            "step": self.step,
            "schedule": [schedule.n_steps, schedule.is_open, schedule.half_time],
            "weights": self._weights(),
            "best": [self._best_score, self._best_weights],
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "generator": torch.cuda.get_rng_state() if self._on_gpu else torch.get_rng_state(),
        }

    def load(self, state: State) -> None:
        self.step, schedule = state["step"], self._schedule
        schedule.n_steps, schedule.is_open, schedule.half_time = state["schedule"]
        self._network.load_state_dict(state["weights"], strict=False)
        self._best_score, self._best_weights = state["best"]
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=False):
            optimiser.load_state_dict(saved)
        (torch.cuda.set_rng_state if self._on_gpu else torch.set_rng_state)(state["generator"])

    def _weights(self) -> dict[str, Tensor]:
        """Frozen weights are left out: they can be most of a multilingual encoder."""
        parameters = self._network.named_parameters(remove_duplicate=False)
        frozen = {name for name, parameter in parameters if not parameter.requires_grad}
        return {name: w for name, w in self._network.state_dict().items() if name not in frozen}
