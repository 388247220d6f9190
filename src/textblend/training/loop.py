"""The one training loop, and running a network over many texts."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer, SparseAdam

from textblend.errors import TextBlendError
from textblend.networks import Network
from textblend.networks.batches import Batch, Rows, autocast
from textblend.progress import Reporter
from textblend.training import distributed
from textblend.training.checkpoints import State
from textblend.training.clock import Clock, Stage
from textblend.training.replicas import Replicas
from textblend.training.schedule import Schedule

_Batch = TypeVar("_Batch")

_MAX_TIMED_STEPS = 30


class Objective(ABC, Generic[_Batch]):
    max_gradient_norm = 1.0
    remedy = "Try another --seed or another --teacher."  # for a loss that is not finite

    def __init__(self, network: nn.Module) -> None:
        self.network, self.device = network, next(network.parameters()).device

    def before_step(self, step: int, batch: _Batch) -> float:
        """Returns what to multiply this step's rates by."""
        return 1.0

    @abstractmethod
    def loss(self, batch: _Batch) -> Tensor:
        """A single number."""

    def after_backward(self) -> None:
        return

    def after_step(self) -> None:
        return

    def finished_weights(self) -> AbstractContextManager[object]:
        """Within this, the network has the weights that it would keep if training ended now."""
        return nullcontext()

    def has_converged(self, score: float) -> bool:
        """Is told of every validation score, higher being better."""
        return False

    def state(self) -> State:
        """Whatever it carries from one step to the next."""
        return {}

    def load(self, state: State) -> None:
        return


class Classifying(Objective[Batch]):
    def __init__(
        self, network: nn.Module, loss: Callable[[Tensor, Rows], Tensor], precision: str = "float32"
    ) -> None:
        super().__init__(network)
        self._loss, self._precision = loss, precision

    def loss(self, batch: Batch) -> Tensor:
        batch = batch.to(self.device)
        with autocast(self.device, self._precision):
            logits = self.network(batch.token_ids, batch.mask)
        return self._loss(logits.float(), batch.rows)

    def after_step(self) -> None:
        if isinstance(self.network, Network):
            self.network.constrain()


class TrainingState:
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
            "generator": distributed.all_gather(self._random.get_rng_state()),
        }

    def load(self, state: State) -> None:
        self.step, schedule = state["step"], self._schedule
        schedule.n_steps, schedule.is_open, schedule.half_time = state["schedule"]
        self._network.load_state_dict(state["weights"], strict=False)
        self._best_score, self._best_weights = state["best"]
        self._objective.load(state["objective"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=False):
            optimiser.load_state_dict(saved)
        self._random.set_rng_state(distributed.for_this_rank(state["generator"]))

    def _weights(self) -> dict[str, Tensor]:
        """Those frozen from the start are left out: they can be most of a multilingual encoder."""
        return {n: w for n, w in self._network.state_dict().items() if n not in self._frozen}


def minimise(
    objective: Objective[_Batch],
    batches: Iterator[_Batch],
    optimisers: Sequence[Optimizer],
    schedule: Schedule,
    *,
    validate: Callable[[], float] | None = None,
    validate_every: int = 1,
) -> None:
    """Trains the objective's network, and leaves it in evaluation mode.

    With `validate`, the network ends with the weights that scored highest, the latest on a tie.
    If the schedule's stage has a checkpoint, training goes on from there as if it had not stopped.
    In a team, every process must pass the same batches, and they all end with the same weights.
    """
    network, stage = objective.network, schedule.stage
    peak_rates = [group["lr"] for optimiser in optimisers for group in optimiser.param_groups]
    progress, replicas = (
        TrainingState(objective, optimisers, schedule),
        Replicas(network, objective.loss),
    )
    if saved := stage.restore():
        progress.load(saved)
        deque(islice(batches, 0 if stage.was_finished else progress.step), maxlen=0)
        stage.restore_time()
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    while (factor := schedule.factor(progress.step)) is not None:
        network.train()
        batch = next(batches)
        factor *= objective.before_step(progress.step, batch)
        for group, peak in zip(groups, peak_rates, strict=True):
            group["lr"] = peak * factor
        value = replicas.loss(batch)
        if not distributed.all_true(bool(value.isfinite())):
            raise TextBlendError(f"Training diverged. {objective.remedy}")
        torch.autograd.backward(value)
        objective.after_backward()
        dense = [p for p in network.parameters() if p.grad is not None and not p.grad.is_sparse]
        nn.utils.clip_grad_norm_(dense, objective.max_gradient_norm)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        progress.step += 1
        objective.after_step()
        is_last = validate_every < progress.step == schedule.n_steps  # with an earlier one to beat
        if validate and (is_last or progress.step % validate_every == 0):
            network.eval()
            with objective.finished_weights():
                progress.keep_if_best(score := distributed.broadcast(validate()))
            if objective.has_converged(score):
                schedule.end_at(progress.step)
        stage.save(progress.state)
    progress.finish()
    replicas.align()
    stage.save(progress.state, finished=True)
    network.eval()


def fit(
    network: nn.Module,
    batches: Iterator[Batch],
    loss: Callable[[Tensor, Rows], Tensor],
    optimisers: Sequence[Optimizer],
    schedule: Schedule,
    *,
    precision: str = "float32",
    validate: Callable[[], float] | None = None,
    validate_every: int = 1,
) -> None:
    """`minimise`, for a classifier and its `loss(logits, rows)`."""
    objective = Classifying(network, loss, precision)
    minimise(
        objective, batches, optimisers, schedule, validate=validate, validate_every=validate_every
    )


class TrainingSetup(NamedTuple):
    """The first arguments of `minimise`."""

    objective: Objective[Any]
    batches: Iterator[Any]
    optimisers: Sequence[Optimizer]


class _Stopwatch(Schedule):
    def __init__(self, seconds: float) -> None:
        super().__init__(Stage("", seconds, Clock(seconds, Reporter())), max_steps=_MAX_TIMED_STEPS)
        self.times: list[float] = []

    def factor(self, step: int) -> float | None:
        self.times.append(time.perf_counter())
        is_enough = step >= 3 and self.stage.elapsed() >= self.stage.seconds
        return None if is_enough or step >= self.n_steps else 0.0


def step_seconds(exercise: TrainingSetup, seconds: float) -> float:
    """The time of a training step, found in about `seconds`. The first, a slow one, is left out."""
    stopwatch = _Stopwatch(seconds)
    minimise(*exercise, stopwatch)
    return float(np.diff(stopwatch.times[1:]).mean())


def sparse_adam(
    network: nn.Module, *, rate: float, embedding_rate: float, weight_decay: float
) -> list[Optimizer]:
    """Adam, under which a sparse embedding is touched only in the rows that a batch has."""
    tables = [
        module.weight
        for module in network.modules()
        if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.sparse
    ]
    dense = [p for p in network.parameters() if all(p is not table for table in tables)]
    optimiser = AdamW(dense, lr=rate, weight_decay=weight_decay, fused=True)
    return [optimiser, SparseAdam(tables, lr=embedding_rate)] if tables else [optimiser]
