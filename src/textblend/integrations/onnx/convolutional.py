"""The networks of `textblend.networks` that have no recurrence.

Each function gives logits, (batch, n_classes). A sequence is (batch, time, channels).
"""

from typing import Any

from textblend.architectures import Sizes
from textblend.integrations.onnx.builder import Value, joined
from textblend.integrations.onnx.layers import (
    linear,
    normalised,
    numbered,
    pooled_filters,
    sum_of_taps,
)
from textblend.integrations.onnx.rows import Rows
from textblend.networks.char_cnn import _FIRST_WIDTH, _OVERLAP, _STRIDE
from textblend.networks.fasttext import _BIGRAM_MULTIPLIER
from textblend.networks.vdcnn import _K
from textblend.runtime.container import Tensors
from textblend.text.tokeniser import SPACE_ID


def cnn(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    return linear(joined(_pooled(weights, sizes, rows), 1), weights, "head")


def kim_cnn(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    return linear(_pooled(weights, sizes, rows)[0], weights, "head")


def deep_cnn(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    states, pooled = rows.embedded(weights["embedding.weight"]), []
    for layer, name in enumerate(numbered(weights, "convolutions")):
        activations = _convolved(states, weights, name).relu() * rows.mask
        states = states + activations if layer else activations
        pooled += [states.max(1), states.sum(1) / rows.divisor]
    return linear(joined(pooled, 1), weights, "head")


def char_cnn(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    length = sizes.max_length - (sizes.max_length - _OVERLAP) % _STRIDE
    table = weights["embedding.weight"].copy()
    table[: SPACE_ID + 1] = 0
    products = rows.mirrored().to_length(length).ids.rows_of(table)
    states = sum_of_taps(products, _FIRST_WIDTH, sizes.n_filters) + weights["bias"]
    states = _along_time(states, "MaxPool", kernel_shape=[3], strides=[3]).relu()
    for layer, name in enumerate(numbered(weights, "convolutions"), start=2):
        states = _convolved(states, weights, name, is_padded=False).relu()
        if layer in (2, 6):
            states = _along_time(states, "MaxPool", kernel_shape=[3], strides=[3])
    return _dense_head(states, weights)


def vdcnn(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    embedded = rows.to_length(sizes.max_length).embedded(weights["embedding.weight"])
    states = _convolved(embedded, weights, "first")
    for stage, name in enumerate(numbered(weights, "stages")):
        if stage:
            states = _along_time(states, "MaxPool", kernel_shape=[3], strides=[2], pads=[1, 1])
        for block in numbered(weights, name):
            states = _block(states, weights, block)
    return _dense_head(_k_max(states), weights)


def dense_cnn(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    length, earlier = sizes.max_length, []
    states = rows.to_length(length).embedded(weights["embedding.weight"])
    for layer, name in enumerate(numbered(weights, "pointwise")):
        earlier.append(linear(states, weights, name))
        states = normalised(earlier[-1], weights, f"pointwise_norms.{layer}").relu()
    n_scales = len(earlier) + sizes.n_layers
    for layer, name in enumerate(numbered(weights, "convolutions")):
        if layer:
            window = {"kernel_shape": [min(length, 3)], "strides": [2], "ceil_mode": 1}
            states, length = _along_time(states, "AveragePool", **window), max(length // 2, 1)
            earlier = [states]
        states = joined([*earlier, _convolved(states, weights, name)], 2)
        states = normalised(states, weights, f"norms.{layer}").relu()
    grouped = numbered(weights, "grouped")
    for name, norm in zip(grouped[::2], grouped[1::2], strict=True):
        states = normalised(_convolved(states, weights, name, group=n_scales), weights, norm).relu()
    scales = states.reshaped(0, 0, n_scales, sizes.n_filters)
    scores = scales.sum(3).transposed(1, 0, 2)  # (position, batch, scale)
    for name in numbered(weights, "attention"):
        scores = scores @ weights[f"{name}.weight"] + weights[f"{name}.bias"][:, None]
    shares = scores.op("Softmax", axis=2).transposed(1, 0, 2)
    features = (scales * shares.unsqueezed(3)).sum(2).op("Flatten")
    for name in numbered(weights, "dense"):
        features = linear(features, weights, name)
    return linear(features, weights, "head")


def fasttext(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    hashes = rows.ids.padded(0, 1, rank=2).rows_of(weights["hashes"])
    pairs = hashes.sliced(1, 0, -1) * _BIGRAM_MULTIPLIER + hashes.sliced(1, 1)
    words = weights["embedding.weight"]
    vectors = rows.ids.rows_of(words) + (pairs % sizes.n_buckets).rows_of(weights["bigrams.weight"])
    sums = (vectors * rows.mask).sum(1) + words[0]  # the marker that ends every text
    return linear(sums / (rows.lengths * 2 + 1).floats(), weights, "head")


def _pooled(weights: Tensors, sizes: Sizes, rows: Rows) -> tuple[Value, Value]:
    products = linear(rows.ids.rows_of(weights["embedding.weight"]), weights, "taps")
    groups = [(width, sizes.n_filters) for width in sizes.widths]
    return pooled_filters(products, rows, groups, weights["bias"])


def _along_time(states: Value, operator: str, *others: Any, **attributes: Any) -> Value:
    """ONNX has channels before time. Its runtime cancels the transposes between two layers."""
    return states.transposed(0, 2, 1).op(operator, *others, **attributes).transposed(0, 2, 1)


def _convolved(
    states: Value, weights: Tensors, name: str, *, is_padded: bool = True, group: int = 1
) -> Value:
    kernel, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
    width = kernel.shape[2]
    pads = [(width - 1) // 2, width // 2] if is_padded else [0, 0]
    return _along_time(
        states, "Conv", kernel, *[] if bias is None else [bias], pads=pads, group=group
    )


def _block(states: Value, weights: Tensors, name: str) -> Value:
    first, first_norm, second, second_norm = numbered(weights, f"{name}.layers")
    inner = normalised(_convolved(states, weights, first), weights, first_norm).relu()
    inner = normalised(_convolved(inner, weights, second), weights, second_norm)
    if f"{name}.shortcut.weight" in weights:
        states = linear(states, weights, f"{name}.shortcut")
    return (inner + states).relu()


def _k_max(states: Value) -> Value:
    """ONNX too gives a tie to the earliest position."""
    channels, graph = states.transposed(0, 2, 1), states.graph
    _, places = graph.apply("TopK", channels, [_K], n_outputs=2)
    in_order, _ = graph.apply("TopK", places.floats(), [_K], n_outputs=2, largest=0)
    return channels.picked(in_order.integers(), 2).transposed(0, 2, 1)


def _dense_head(states: Value, weights: Tensors) -> Value:
    features = states.op("Flatten")
    for name in numbered(weights, "dense"):
        features = linear(features, weights, name).relu()
    return linear(features, weights, "head")
