"""The recurrent networks of `textblend.networks`.

Each function gives logits, (batch, n_classes). A sequence is (time, batch, channels) here, since
that is what ONNX's recurrences take.
"""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from textblend.architectures import Sizes
from textblend.integrations.onnx.builder import FLOAT, Graph, Value, joined
from textblend.integrations.onnx.layers import linear, normalised, numbered
from textblend.integrations.onnx.rows import Rows
from textblend.runtime.container import Tensors, under

_GATE_ORDER = [0, 3, 1, 2]  # torch has input, forget, cell, output; ONNX has output second


def lstm(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    cells = [under(f"{name}.", weights) for name in numbered(weights, "directions")]
    n_directions = len(cells) // len(sizes.hidden_sizes)
    states = _embedded(weights, rows)
    for first in range(0, len(cells), n_directions):
        states, last = _lstm_layer(states, cells[first : first + n_directions], rows)
    pooled = last * _is_filled(rows) if sizes.pooling == "last" else _maxima(states, rows)
    return linear(pooled, weights, "head")


def awd_lstm(weights: Tensors, sizes: Sizes, rows: Rows) -> Value:
    """With either cell: only ordered neurons have a chunk size."""
    states = _embedded(weights, rows)
    for name in numbered(weights, "encoder.layers"):
        cell = under(f"{name}.", weights)
        if sizes.chunk_size:
            states = _ordered_layer(states, cell, sizes.chunk_size)
        else:
            states, _ = _lstm_layer(states, [cell], rows)
    is_last = rows.places.op("Equal", rows.lengths - 1).floats().unsqueezed(2)
    pooled = [
        (states * is_last.transposed(1, 0, 2)).sum(0),
        _maxima(states, rows) * _is_filled(rows),
        (states * rows.mask.transposed(1, 0, 2)).sum(0) / rows.divisor,
    ]
    first_norm, dense, second_norm = numbered(weights, "dense")
    features = linear(normalised(joined(pooled, 1), weights, first_norm), weights, dense).relu()
    return linear(normalised(features, weights, second_norm), weights, "head")


def _embedded(weights: Tensors, rows: Rows) -> Value:
    return rows.ids.transposed(1, 0).rows_of(weights["embedding.weight"])


def _is_filled(rows: Rows) -> Value:
    return rows.lengths.floats() / rows.divisor


def _maxima(states: Value, rows: Rows) -> Value:
    """States lie above -1, which is what padding counts as."""
    mask = rows.mask.transposed(1, 0, 2)
    return (states * mask + (mask - 1.0)).max(0)


def _lstm_layer(states: Value, cells: Sequence[Tensors], rows: Rows) -> tuple[Value, Value]:
    """The states of one direction or of both, and the last that each reaches: (batch, channels)."""

    def stacked(name: str) -> np.ndarray:
        gates = np.stack([np.split(cell[name], 4) for cell in cells])[:, _GATE_ORDER]
        return gates.reshape(len(cells), *cells[0][name].shape)

    size = cells[0]["weight_hh_l0"].shape[1]
    outputs, last = states.graph.apply(
        "LSTM",
        *(states, stacked("weight_ih_l0"), stacked("weight_hh_l0")),
        np.hstack([stacked("bias_ih_l0"), stacked("bias_hh_l0")]),
        rows.divisor.op("Squeeze", [1]).op("Cast", to=TensorProto.INT32),
        n_outputs=2,
        hidden_size=size,
        direction="forward" if len(cells) == 1 else "bidirectional",
    )
    outputs = outputs.transposed(0, 2, 1, 3).reshaped(0, 0, len(cells) * size)
    return outputs, last.transposed(1, 0, 2).op("Flatten")


def _ordered_layer(states: Value, cell: Tensors, chunk_size: int) -> Value:
    """models/ordered_neurons.py has the equations and the order of the gates."""
    n_gates, size = cell["weight_hh_l0"].shape
    n_chunks = size // chunk_size
    step = Graph(names=states.graph.names)
    output, memory, projected = (
        step.input(step.new_name(), FLOAT, ["batch", width]) for width in (size, size, n_gates)
    )
    gates = projected + output @ cell["weight_hh_l0"].T
    widths = [n_chunks] * 2 + [size] * 4
    erases, spares, f, i, g, o = step.apply("Split", gates, widths, n_outputs=6, axis=1)
    erases, spares = (
        scores.op("Softmax", axis=1).op("CumSum", 1).op("Tile", [1, chunk_size])
        for scores in (erases, spares)
    )
    writes = step.value(1.0) - spares
    overlap = erases * writes
    keep = f.op("Sigmoid") * overlap + (erases - overlap)
    write = i.op("Sigmoid") * overlap + (writes - overlap)
    memory = keep * memory + write * g.op("Tanh")
    output = o.op("Sigmoid") * memory.op("Tanh")
    body = step.finish({step.new_name(): v for v in (output, memory, output)}, ["batch", size])

    shape = joined([states.size(1).unsqueezed(0), states.graph.value([size])], 0)
    zeros, inputs = shape.op("ConstantOfShape"), states @ cell["weight_ih_l0"].T + cell["bias"]
    return states.graph.apply(
        "Scan", zeros, zeros, inputs, n_outputs=3, body=body, num_scan_inputs=1
    )[2]
