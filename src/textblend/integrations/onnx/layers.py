"""Layers that several graphs share. `weights` are named as in the torch module's state."""

from collections.abc import Sequence

import numpy as np

from textblend.integrations.onnx.builder import Value, joined, total, up_to
from textblend.integrations.onnx.rows import Rows
from textblend.runtime.container import Tensors, under

_EPSILON = 1e-5  # torch's, for batch normalisation


def linear(values: Value, weights: Tensors, name: str) -> Value:
    products = values @ weights[f"{name}.weight"].T
    return products + weights[f"{name}.bias"] if f"{name}.bias" in weights else products


def normalised(values: Value, weights: Tensors, name: str) -> Value:
    """Batch normalisation of the last axis, by its running statistics."""
    norm = under(f"{name}.", weights)
    scales = norm["weight"] / np.sqrt(norm["running_var"] + _EPSILON)
    return (values - norm["running_mean"]) * scales + norm["bias"]


def numbered(weights: Tensors, name: str) -> list[str]:
    """The names of the layers that have weights in a list of modules, in order."""
    numbers = {int(key.split(".")[0]) for key in under(f"{name}.", weights)}
    return [f"{name}.{number}" for number in sorted(numbers)]


def sum_of_taps(products: Value, width: int, n_filters: int, *, first: int = 0) -> Value:
    """A convolution, given every position's product with every tap.

    `products` is (batch, time, channels), with a block of `n_filters` channels for each tap from
    channel `first` on. Returns (batch, time - width + 1, n_filters).
    """
    starts = range(first, first + width * n_filters, n_filters)
    return total(
        [
            products.sliced(2, start, start + n_filters).sliced(1, tap, tap + 1 - width)
            for tap, start in enumerate(starts)
        ]
    )


def pooled_filters(
    products: Value, rows: Rows, groups: Sequence[tuple[int, int]], biases: np.ndarray
) -> tuple[Value, Value]:
    """The student's convolution: each filter's largest and mean activation, (batch, filters).

    `groups` has the width and the number of filters of each group of taps in `products`.
    """
    margin = max(width for width, _ in groups) - 1
    products = (products * rows.mask).padded(margin, margin, rank=3)
    sums, first = [], 0
    for width, n_filters in groups:
        sums.append(sum_of_taps(products, width, n_filters, first=first))
        sums[-1] = sums[-1].sliced(1, margin + 1 - width)
        first += width * n_filters
    n_positions = rows.lengths + margin
    inside = (up_to(sums[0].size(1)) < n_positions).floats().unsqueezed(2)
    activations = (joined(sums, 2) + biases).relu() * inside
    return activations.max(1), activations.sum(1) / n_positions.floats().op("Max", 1.0)
