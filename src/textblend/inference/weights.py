"""One of our own torch networks to and from the tensors of a model file."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from textblend.architectures import Architecture, Sizes
from textblend.errors import ConfigError, ModelFileError
from textblend.runtime.checks import TensorReader, pack_vocabulary, require
from textblend.runtime.container import Tensors

_WEIGHTS = "network."
_Network = TypeVar("_Network", bound=nn.Module)


def pack_network(network: nn.Module, vocabulary: Sequence[str]) -> Tensors:
    tensors: Tensors = {"vocabulary": pack_vocabulary(vocabulary)}
    for name, weight in network.state_dict().items():
        dtype = torch.float32 if weight.is_floating_point() else weight.dtype
        tensors[_WEIGHTS + name] = weight.to("cpu", dtype, copy=True).contiguous().numpy()
    return tensors


def read_sizes(architecture: Architecture, stored: Any) -> Sizes:
    require(isinstance(stored, dict), "its sizes are missing")
    try:
        sizes = architecture.sizes(changes=stored)
    except (ConfigError, TypeError) as error:
        raise ModelFileError(f"its sizes are invalid ({error})") from error
    require(sizes.to_dict() == stored, "its sizes are incomplete")
    return sizes


class _NoNormalDraws(TorchFunctionMode):
    """On the meta device they do nothing but import torch's compiler, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (nn.init.normal_, Tensor.normal_):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def read_network(build: Callable[[], _Network], reader: TensorReader) -> _Network:
    """The network takes the file's arrays as its weights, so stated sizes allocate nothing."""
    try:
        with torch.device("meta"), _NoNormalDraws():
            network = build()
    except (RuntimeError, ValueError) as error:
        raise ModelFileError(f"its sizes do not fit together ({error})") from error
    state = {}
    for name, wanted in network.state_dict().items():
        dtype = np.float32 if wanted.is_floating_point() else np.int64
        weight = reader.take(_WEIGHTS + name, dtype, *wanted.shape)
        is_variance = name.endswith("running_var")
        require(not is_variance or weight.min() >= 0, f"the tensor {name} is out of range")
        state[name] = torch.from_numpy(np.require(weight, requirements=["A", "W"]))
    reader.finish()
    network.load_state_dict(state, assign=True)
    return network.requires_grad_(False).eval()
