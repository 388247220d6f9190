"""Where training runs and in which precision."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from textblend.errors import TextBlendError
from textblend.training import team

_BFLOAT16_MIN_GAIN = 1.3  # below this, casting costs more than the quicker products save


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def usual_preset(device: torch.device) -> str:
    return "published" if device.type == "cuda" else "small"


def best_precision(device: torch.device) -> str:
    """bfloat16 where the hardware has it. Elsewhere torch emulates it, many times slower."""
    if device.type == "cuda":
        quicker = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        quicker = _product_time(torch.float32) > _BFLOAT16_MIN_GAIN * _product_time(torch.bfloat16)
    return "bfloat16" if team.agreed(quicker) else "float32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


@contextmanager
def gpu_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise TextBlendError(
            f"The GPU is out of memory. {remedy}, or set CUDA_VISIBLE_DEVICES=-1 to use the CPU."
        ) from error


@contextmanager
def one_thread() -> Iterator[None]:
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)


def _product_time(dtype: torch.dtype) -> float:
    inputs, weights = torch.ones(512, 384, dtype=dtype), torch.ones(1536, 384, dtype=dtype)
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.15:
        start = time.perf_counter()
        torch.nn.functional.linear(inputs, weights)
        times.append(time.perf_counter() - start)
    return min(times)
