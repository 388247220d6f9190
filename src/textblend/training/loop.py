"""The one training loop, and running a network over many texts."""

import copy
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer, SparseAdam

from textblend.errors import TextBlendError
from textblend.training.batches import Batch, TokenIds, scoring_batches
from textblend.training.device import autocast
from textblend.training.schedule import Schedule

_MAX_GRADIENT_NORM = 1.0


def fit(
    network: nn.Module,
    batches: Iterator[Batch],
    loss: Callable[[Tensor, Tensor], Tensor],
    optimisers: Sequence[Optimizer],
    schedule: Schedule,
    *,
    precision: str = "float32",
    validate: Callable[[], float] | None = None,
    validate_every: int = 1,
) -> None:
    """Minimise `loss(logits, rows)` and leave the network in evaluation mode.

    With `validate`, the network ends with the weights that scored highest, the latest on a tie.
    """
    device = next(network.parameters()).device
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    peak_rates = [group["lr"] for group in groups]
    best_score, best_state = float("-inf"), None
    step = 0
    while (factor := schedule.factor(step)) is not None:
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
        step += 1
        if validate and (step % validate_every == 0 or step == schedule.n_steps):
            network.eval()
            if (score := validate()) >= best_score:
                best_score, best_state = score, copy.deepcopy(network.state_dict())
    if best_state is not None:
        network.load_state_dict(best_state)
    network.eval()


def sparse_adam(network: nn.Module, *, rate: float, embedding_rate: float) -> list[Optimizer]:
    """Adam for a network with a sparse `embedding`: only the rows in a batch are touched."""
    dense = dict(network.named_parameters())
    embedding = dense.pop("embedding.weight")
    return [AdamW(dense.values(), lr=rate, fused=True), SparseAdam([embedding], lr=embedding_rate)]


@torch.no_grad()
def apply(
    forward: Callable[[Tensor, Tensor], Tensor], sequences: Sequence[TokenIds], device: torch.device
) -> Tensor:
    """`forward` of each sequence, in order: (n_sequences, n_outputs), float32, on the CPU."""
    rows, outputs = [], []
    for batch in scoring_batches(sequences):
        rows.append(batch.rows)
        outputs.append(forward(batch.token_ids.to(device), batch.mask.to(device)).float().cpu())
    return torch.cat(outputs)[torch.cat(rows).argsort()]
