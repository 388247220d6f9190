"""Taking tensors from a model file, trusting nothing."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from textblend.errors import DataError, ModelFileError
from textblend.runtime.container import Tensors

MAX_MAGNITUDE = 1e9  # of any float, so that no product of them overflows float32

_Tokeniser = TypeVar("_Tokeniser")


def require(condition: object, reason: str) -> None:
    """Refuse a model, for `reason`, unless `condition` holds."""
    if not condition:
        raise ModelFileError(reason)


def require_known(unread: Collection[str]) -> None:
    require(not unread, f"it has unknown tensors, {sorted(unread)!r:.200}; upgrade textblend")


def read_units(settings: Any) -> tuple[float, float]:
    """The scale and shift that a file gives its network's logits."""
    require(isinstance(settings, dict), "its settings are missing")
    scale, shift = settings.get("scale"), settings.get("shift")
    require(
        all(type(v) in (int, float) and abs(v) <= MAX_MAGNITUDE**2 for v in (scale, shift)),
        "its scale or its shift is out of range",
    )
    return float(scale), float(shift)


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}


def pack_vocabulary(vocabulary: Sequence[str]) -> NDArray[np.uint8]:
    return np.frombuffer("\n".join(vocabulary).encode(), np.uint8)


class TensorReader:
    def __init__(self, tensors: Tensors) -> None:
        self._unread = dict(tensors)

    def take(self, name: str, dtype: type[np.generic], *shape: int | None) -> NDArray[Any]:
        """The tensor, if it is as described. None in `shape` is any size but 0."""
        require(name in self._unread, f"the tensor {name} is missing")
        tensor = self._unread.pop(name)
        require(tensor.dtype == dtype, f"the tensor {name} has the wrong type, {tensor.dtype}")
        require(
            tensor.size > 0
            and tensor.ndim == len(shape)
            and all(want in (None, size) for want, size in zip(shape, tensor.shape, strict=True)),
            f"the tensor {name} has the wrong shape, {tensor.shape}",
        )
        if dtype is np.float32:
            is_in_range = -MAX_MAGNITUDE <= tensor.min() <= tensor.max() <= MAX_MAGNITUDE
            require(is_in_range, f"the tensor {name} is out of range")
        return tensor

    def vocabulary(self, kind: Callable[[list[str]], _Tokeniser]) -> _Tokeniser:
        """The inverse of `pack_vocabulary`, as a tokeniser of this kind."""
        try:
            return kind(self.take("vocabulary", np.uint8, None).tobytes().decode().split("\n"))
        except (DataError, UnicodeDecodeError) as error:
            raise ModelFileError(f"its vocabulary is invalid ({error})") from error

    def finish(self) -> None:
        require_known(self._unread)
