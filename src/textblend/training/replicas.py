"""Sharing each step among a team, with PyTorch's distributed data parallel."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textblend.networks import Network
from textblend.networks.language import LanguageNetwork
from textblend.training import distributed


class _Loss(nn.Module):
    """An objective may use its network's weights outside `forward`, so the whole is wrapped."""

    def __init__(self, network: nn.Module, loss: Callable[[Any], Tensor]) -> None:
        super().__init__()
        self.network, self._loss = network, loss

    def forward(self, batch: Any, rows: slice) -> Tensor:
        return self._loss(batch[rows])


class Replicas:
    """Each process takes some of a batch's rows, and `backward` gives all the whole's gradient.

    So a step means the same with any number of processes, and so do a plan and a learning rate.
    """

    def __init__(self, network: nn.Module, loss: Callable[[Any], Tensor]) -> None:
        self._network, self._loss = network, loss
        self._parallel: DistributedDataParallel | None = None
        self._trainable: list[bool] = []
        if distributed.world_size() > 1:  # or every process would draw the same dropout masks
            torch.manual_seed(int(torch.randint(2**62, ())) + distributed.rank())

    def loss(self, batch: Any) -> Tensor:
        if distributed.world_size() == 1:
            return self._loss(batch)
        rows = distributed.shard(len(batch))
        n_rows = rows.stop - rows.start
        # A process with no row must still take part, so it borrows one that counts for nothing.
        loss: Tensor = self._wrapped()(batch, rows if n_rows else slice(1))
        weight: float = n_rows * distributed.world_size() / len(batch)
        return loss * weight

    def align(self) -> None:
        """Give every process the leader's running statistics, which no gradient keeps equal."""
        if distributed.world_size() > 1:
            for buffer in self._network.buffers():
                torch.distributed.broadcast(buffer, 0)

    def _wrapped(self) -> DistributedDataParallel:
        """The wrapper knows only the weights that were trainable when it was made."""
        trainable = [weight.requires_grad for weight in self._network.parameters()]
        if self._parallel is None or trainable != self._trainable:
            self._parallel, self._trainable = None, trainable  # which takes its hooks off
            # A pretrained encoder can have weights that get no gradient, such as its pooler's.
            is_ours = isinstance(self._network, Network | LanguageNetwork)
            self._parallel = DistributedDataParallel(
                _Loss(self._network, self._loss), find_unused_parameters=not is_ours
            )
        return self._parallel
