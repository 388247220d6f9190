"""Everything that changes while the loop runs, so that it can be saved and taken up again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from textblend.training import distributed
from textblend.training.checkpoints import State
from textblend.training.objective import Objective
from textblend.training.schedule import Schedule


class Progress:
    def __init__(
        self, objective: Objective[Any], optimisers: Sequence[Optimizer], schedule: Schedule
    ) -> None:
        self.step, self._objective, network = 0, objective, objective.network
        self._network, self._optimisers, self._schedule = network, optimisers, schedule
        kind = next(network.parameters()).device.type
        self._random = torch.random if kind == "cpu" else torch.get_device_module(kind)
        parameters = network.named_parameters(remove_duplicate=False)
        self._frozen = {name for name, parameter in parameters if not parameter.requires_grad}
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
            "objective": self._objective.state(),
            "generator": distributed.gathered(self._random.get_rng_state()),
        }

    def load(self, state: State) -> None:
        self.step, schedule = state["step"], self._schedule
        schedule.n_steps, schedule.is_open, schedule.half_time = state["schedule"]
        self._network.load_state_dict(state["weights"], strict=False)
        self._best_score, self._best_weights = state["best"]
        self._objective.load(state["objective"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=False):
            optimiser.load_state_dict(saved)
        self._random.set_rng_state(distributed.own(state["generator"]))

    def _weights(self) -> dict[str, Tensor]:
        """Those frozen from the start are left out: they can be most of a multilingual encoder."""
        return {n: w for n, w in self._network.state_dict().items() if n not in self._frozen}
