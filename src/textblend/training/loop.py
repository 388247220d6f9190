"""The one training loop, and running a network over many texts."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer, SparseAdam

from textblend.errors import TextBlendError
from textblend.models.network import Network
from textblend.training.batches import Batch, Rows, TokenIds, scoring_batches
from textblend.training.device import autocast
from textblend.training.progress import Progress
from textblend.training.schedule import Schedule

_MAX_GRADIENT_NORM = 1.0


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
    """Minimise `loss(logits, rows)` and leave the network in evaluation mode.

    With `validate`, the network ends with the weights that scored highest, the latest on a tie.
    If the schedule's stage has a checkpoint, training goes on from there as if it had not stopped.
    """
    device, stage = next(network.parameters()).device, schedule.stage
    peak_rates = [group["lr"] for optimiser in optimisers for group in optimiser.param_groups]
    progress = Progress(network, optimisers, schedule)
    if saved := stage.restore():
        progress.load(saved)
        deque(islice(batches, 0 if stage.was_finished else progress.step), maxlen=0)
        stage.catch_up()
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    while (factor := schedule.factor(progress.step)) is not None:
        network.train()
        for group, peak in zip(groups, peak_rates, strict=True):
            group["lr"] = peak * factor
        batch = next(batches).to(device)
        with autocast(device, precision):
            logits = network(batch.token_ids, batch.mask)
        value = loss(logits.float(), batch.rows)
        if not value.isfinite():
            raise TextBlendError("Training diverged. Try another --seed or another --teacher.")
        torch.autograd.backward(value)
        dense = [p for p in network.parameters() if p.grad is not None and not p.grad.is_sparse]
        nn.utils.clip_grad_norm_(dense, _MAX_GRADIENT_NORM)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        progress.step += 1
        if isinstance(network, Network):
            network.constrain()
        is_last = validate_every < progress.step == schedule.n_steps  # with an earlier one to beat
        if validate and (is_last or progress.step % validate_every == 0):
            network.eval()
            progress.keep_if_best(validate())
        stage.save(progress.state)
    progress.finish()
    stage.save(progress.state, finished=True)
    network.eval()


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
