"""Data-parallel training in the processes that torchrun starts.

Every process, or rank, runs the same code on the same data. Any value that could differ between
ranks, such as the time, is broadcast from rank 0, so that all of them take the same branches. A
function here that communicates must therefore be called by every rank, in the same order.

In a single process the world size is 1 and nothing is communicated, so callers need no special
case for it.
"""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from textblend.errors import TextBlendError

_Value = TypeVar("_Value")

_LOOPBACK_INTERFACE = 1

# These are not read from torch, whose default group may be one that the caller made for other work.
_rank, _world_size = 0, 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes that torchrun has started.

    The backend is Gloo even on GPUs, because NCCL cannot sum sparse gradients.
    """
    global _rank, _world_size
    if os.environ["LOCAL_WORLD_SIZE"] == os.environ["WORLD_SIZE"] and os.name == "posix":
        # All ranks are on this machine, so no port needs to be open to the network.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(_LOOPBACK_INTERFACE))
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("gloo")
    _rank, _world_size = distributed.get_rank(), distributed.get_world_size()
    try:
        yield
        distributed.barrier()
    except RuntimeError as error:
        if "gloo" not in str(error).lower():  # Gloo has no error type of its own
            raise
        raise TextBlendError("Another training process has stopped or is out of reach.") from error
    finally:
        _rank, _world_size = 0, 1
        distributed.destroy_process_group()


def rank() -> int:
    return _rank


def world_size() -> int:
    return _world_size


def is_main_process() -> bool:
    """Whether this is rank 0, the only process that writes files."""
    return _rank == 0


def provenance() -> dict[str, int]:
    """What a model's training record says about distributed training."""
    return {"n_processes": _world_size} if _world_size > 1 else {}


def broadcast(value: _Value) -> _Value:
    """Return rank 0's value on every rank."""
    if _world_size == 1:
        return value
    if isinstance(value, float):  # the clock is read at every step, and a tensor is one message
        number: Any = torch.tensor(value, dtype=torch.float64)
        distributed.broadcast(number, 0)
        value = number.item()
        return value
    holder = [value]
    distributed.broadcast_object_list(holder, 0)
    return holder[0]


def all_true(condition: bool) -> bool:
    """Whether the condition holds on every rank."""
    if _world_size == 1:
        return condition
    n_true = torch.tensor(int(condition))
    distributed.all_reduce(n_true)
    return int(n_true) == _world_size


def all_gather(value: Any) -> Any:
    """A list of every rank's value, or in a single process the value itself."""
    if _world_size == 1:
        return value
    values = [None] * _world_size
    distributed.all_gather_object(values, value)
    return values


def for_this_rank(values: Any) -> Any:
    """Take this rank's value back out of what `all_gather` returned."""
    return values if _world_size == 1 else values[_rank]


def shard(n_items: int) -> slice:
    """This rank's share of `n_items`. It can be empty if there are fewer items than ranks."""
    return slice(-(-_rank * n_items // _world_size), -(-(_rank + 1) * n_items // _world_size))


def map_sharded(compute: Callable[[Sequence[str]], Tensor], texts: Sequence[str]) -> Tensor:
    """Return `compute(texts)`, a row for each text, with each rank computing its own shard."""
    if _world_size == 1 or len(texts) < _world_size:
        return compute(texts)
    return torch.cat(all_gather(compute(texts[shard(len(texts))])))


class ShardedLoss:
    """A batch's loss, computed by each rank on its own shard of the rows.

    After `backward`, every rank has the gradient of the whole batch. A step therefore means the
    same at any world size, and so do a plan and a learning rate.
    """

    def __init__(
        self, network: nn.Module, loss: Callable[[Any], Tensor], *, find_unused_parameters: bool
    ) -> None:
        self._network, self._loss = network, loss
        self._find_unused_parameters = find_unused_parameters
        self._parallel: DistributedDataParallel | None = None
        self._trainable: list[bool] = []
        if _world_size > 1:  # or every rank would draw the same dropout masks
            torch.manual_seed(int(torch.randint(2**62, ())) + _rank)

    def __call__(self, batch: Any) -> Tensor:
        if _world_size == 1:
            return self._loss(batch)
        rows = shard(len(batch))
        n_rows = rows.stop - rows.start
        # A rank with no rows must still join the all-reduce, so it takes one with a weight of 0.
        loss: Tensor = self._wrapped()(batch, rows if n_rows else slice(1))
        weight: float = n_rows * _world_size / len(batch)
        return loss * weight

    def _wrapped(self) -> DistributedDataParallel:
        """Wrap the network again after unfreezing: a wrapper knows only what was trainable then."""
        trainable = [weight.requires_grad for weight in self._network.parameters()]
        if self._parallel is None or trainable != self._trainable:
            self._parallel, self._trainable = None, trainable  # this removes the old one's hooks
            self._parallel = DistributedDataParallel(
                _LossModule(self._network, self._loss),
                find_unused_parameters=self._find_unused_parameters,
            )
        return self._parallel


class _LossModule(nn.Module):
    """A loss may use weights outside the network's `forward`, so the whole loss is wrapped."""

    def __init__(self, network: nn.Module, loss: Callable[[Any], Tensor]) -> None:
        super().__init__()
        self.network, self._loss = network, loss

    def forward(self, batch: Any, rows: slice) -> Tensor:
        return self._loss(batch[rows])


def broadcast_buffers(network: nn.Module) -> None:
    """Give every rank the running statistics of rank 0, since gradients do not keep them equal."""
    if _world_size > 1:
        for buffer in network.buffers():
            distributed.broadcast(buffer, 0)
