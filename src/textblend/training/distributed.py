"""The processes that train one model together under torchrun. Alone, all of this does nothing.

Every process runs the same code on the same data. Whatever could differ among them, such as the
time, is taken from the first, the leader, so that they all take the same path. The functions that
exchange something must therefore be called by all of them, in the same order.
"""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from textblend.errors import TextBlendError

_Value = TypeVar("_Value")

_LOOPBACK_INTERFACE = 1

# Not read from torch, where a group may be a caller's own, which has other work.
_rank, _size = 0, 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the processes that torchrun has started. Gloo, unlike NCCL, sums sparse gradients."""
    global _rank, _size
    if os.environ["LOCAL_WORLD_SIZE"] == os.environ["WORLD_SIZE"] and os.name == "posix":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(_LOOPBACK_INTERFACE))
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("gloo")
    _rank, _size = distributed.get_rank(), distributed.get_world_size()
    try:
        yield
        distributed.barrier()
    except RuntimeError as error:
        if "gloo" not in str(error).lower():  # it has no error type of its own
            raise
        raise TextBlendError("Another training process has stopped or is out of reach.") from error
    finally:
        _rank, _size = 0, 1
        distributed.destroy_process_group()


def rank() -> int:
    return _rank


def world_size() -> int:
    return _size


def is_main_process() -> bool:
    return _rank == 0


def provenance() -> dict[str, int]:
    """For a model's account of its training."""
    return {"n_processes": _size} if _size > 1 else {}


def broadcast(value: _Value) -> _Value:
    """The leader's value."""
    if _size == 1:
        return value
    if isinstance(value, float):  # the clock is read at every step, and this takes one message
        number: Any = torch.tensor(value, dtype=torch.float64)
        distributed.broadcast(number, 0)
        value = number.item()
        return value
    holder = [value]
    distributed.broadcast_object_list(holder, 0)
    return holder[0]


def all_true(fact: bool) -> bool:
    if _size == 1:
        return fact
    n_true = torch.tensor(int(fact))
    distributed.all_reduce(n_true)
    return int(n_true) == _size


def all_gather(value: Any) -> Any:
    """Every process's value, in a form from which `own` takes each one's back."""
    if _size == 1:
        return value
    values = [None] * _size
    distributed.all_gather_object(values, value)
    return values


def for_this_rank(values: Any) -> Any:
    return values if _size == 1 else values[_rank]


def shard(n_items: int) -> slice:
    """This process's share of so many items. With too few to go round, it may be empty."""
    return slice(-(-_rank * n_items // _size), -(-(_rank + 1) * n_items // _size))


def map_sharded(compute: Callable[[Sequence[str]], Tensor], texts: Sequence[str]) -> Tensor:
    """`compute(texts)`, which has a row for each text. Every process works out some of them."""
    if _size == 1 or len(texts) < _size:
        return compute(texts)
    return torch.cat(all_gather(compute(texts[shard(len(texts))])))
