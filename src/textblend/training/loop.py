"""The one training loop, and running a network over many texts."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer, SparseAdam

from textblend.errors import TextBlendError
from textblend.training import distributed
from textblend.training.batches import Batch, Rows, TokenIds, scoring_batches
from textblend.training.objective import Classifying, Objective
from textblend.training.progress import Progress
from textblend.training.replicas import Replicas
from textblend.training.schedule import Schedule

_Batch = TypeVar("_Batch")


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
    progress, replicas = Progress(objective, optimisers, schedule), Replicas(objective)
    if saved := stage.restore():
        progress.load(saved)
        deque(islice(batches, 0 if stage.was_finished else progress.step), maxlen=0)
        stage.catch_up()
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    while (factor := schedule.factor(progress.step)) is not None:
        network.train()
        batch = next(batches)
        factor *= objective.before_step(progress.step, batch)
        for group, peak in zip(groups, peak_rates, strict=True):
            group["lr"] = peak * factor
        value = replicas.loss(batch)
        if not distributed.is_true_of_all(bool(value.isfinite())):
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
                progress.keep_if_best(score := distributed.agreed(validate()))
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


@torch.no_grad()
def apply(
    forward: Callable[[Tensor, Tensor], Tensor],
    sequences: Sequence[TokenIds],
    device: torch.device,
    *,
    min_length: int = 1,
) -> Tensor:
    """`forward` of each sequence, in order: (n_sequences, n_outputs), float32, on the CPU."""
    rows, outputs = [], []
    for batch in scoring_batches(sequences, min_length):
        rows.append(batch.rows)
        outputs.append(forward(batch.token_ids.to(device), batch.mask.to(device)).float().cpu())
    return torch.cat(outputs)[np.concatenate(rows).argsort()]
