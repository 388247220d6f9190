"""A torch network's part of the graph, traced by `torch.onnx.export`.

A new architecture needs no code here. But tracing records a single call, so its `forward` must read
sizes from `.shape`, not with `len()`, and must not branch on them. The export's check catches a
network that gets this wrong.
"""

import copy
import io
import warnings
from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import GraphProto, NodeProto, compose, helper
from torch import Tensor, nn

from textblend.errors import TextBlendError
from textblend.inference.network import NetworkModel
from textblend.integrations.onnx.builder import FLOAT, OPSET, Graph, TokenBatch, Value, concatenate
from textblend.networks.layers import BatchNorm
from textblend.networks.on_lstm import OrderedNeurons

_INPUTS = ["token_ids", "mask"]


def network_logits(model: NetworkModel, batch: TokenBatch) -> Value:
    """The network's calibrated logits: (batch, n_labels)."""
    inputs = model.inputs
    batch = batch.truncate(inputs.max_length, inputs.architecture.keeps)
    if inputs.direction:
        batch = (batch.reverse() if inputs.direction == "backward" else batch).prepend_boundary()
    try:
        traced = _trace(model.network, inputs.padded_length)
    except Exception as error:  # torch has no base class for the errors of its exporter
        reason = str(error).partition("\n")[0]
        raise TextBlendError(
            f"torch {torch.__version__} cannot export this {model.architecture}: {reason}"
        ) from error
    return _inline(traced, batch) * model.runner.scale + model.runner.shift


def _trace(network: nn.Module, padded_length: int) -> GraphProto:
    """The network's graph, for any batch size and length.

    This uses torch's TorchScript exporter, although it is deprecated. The default one, as of torch
    2.13, is written for opset 18 and fixes the length of a BiLSTM at that of the example.
    """
    # The character CNN takes a shortcut on short texts. A full-length example keeps that out.
    token_ids, file = torch.zeros(2, padded_length + 1, dtype=torch.int64), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the check of the export tests what tracing warns about
        torch.onnx.export(
            _with_stand_ins(network),
            (token_ids, token_ids == 0),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=_INPUTS,
            dynamic_axes={name: {0: "batch", 1: "time"} for name in _INPUTS},
        )
    return onnx.load_from_string(file.getvalue()).graph


def _inline(traced: GraphProto, batch: TokenBatch) -> Value:
    """Add a traced network to the graph that `batch` is in, and return its output there."""
    graph = batch.ids.graph
    # The members of an ensemble would otherwise use the same names.
    compose.add_prefix_graph(traced, f"{graph.new_name()}/", inplace=True)
    graph.constants += traced.initializer
    for traced_input in traced.input:
        is_mask = traced_input.name.endswith("/mask")
        graph.alias(traced_input.name, batch.mask if is_mask else batch.ids)
    for node in traced.node:
        if (replacement := _replace(node, graph)) is None:
            graph.nodes.append(node)
        else:
            graph.alias(node.output[0], replacement)
    return Value(graph, traced.output[0].name)


def _replace(node: NodeProto, graph: Graph) -> Value | None:
    """What to compute instead of a node that some runtimes could not run, or None to keep it."""
    inputs = [Value(graph, name) for name in node.input]
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    if node.op_type == "OrderedNeurons":
        return _scan_ordered_neurons(*inputs, **attributes)
    if node.op_type == "Mod" and not attributes.get("fmod"):
        dividend, divisor = inputs
        return (dividend % divisor + divisor) % divisor  # right for a negative dividend too
    return None


def _with_stand_ins(network: nn.Module) -> nn.Module:
    """A copy of the network, in which two kinds of layer are swapped for ones that export well."""
    stand_ins: dict[int, nn.Module] = {}
    for layer in network.modules():
        if isinstance(layer, BatchNorm):
            stand_ins[id(layer)] = _FrozenBatchNorm(layer)
        elif isinstance(layer, OrderedNeurons):
            stand_ins[id(layer)] = _OrderedNeuronsStandIn(layer)
    return copy.deepcopy(network, memo=stand_ins)


class _FrozenBatchNorm(nn.Module):
    """Batch normalisation as a scale and a shift. Reduced runtimes lack its own operator."""

    def __init__(self, layer: BatchNorm) -> None:
        super().__init__()
        deviation = (layer.get_buffer("running_var") + layer.eps).sqrt()
        self.scale = nn.Parameter(layer.weight / deviation)
        self.mean = nn.Parameter(layer.get_buffer("running_mean"))
        self.bias = layer.bias

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) * self.scale + self.bias


class _OrderedNeuronsStandIn(nn.Module):
    """Exports as one placeholder node, which `_scan_ordered_neurons` then replaces.

    The real layer loops over time in Python, so its trace would only work at the example's length.
    """

    def __init__(self, layer: OrderedNeurons) -> None:
        super().__init__()
        self.input_weight, self.bias = layer.weight_ih_l0, layer.bias
        self.hidden_weight = nn.Parameter(layer.weight_hh_l0.T)

    def forward(self, sequence: Tensor, state: None = None) -> tuple[Tensor, None]:
        gates = nn.functional.linear(sequence, self.input_weight, self.bias)
        size, n_gates = map(int, self.hidden_weight.shape)
        apply: Callable[..., Tensor] = _Placeholder.apply
        return apply(gates, self.hidden_weight, size, n_gates), None


class _Placeholder(torch.autograd.Function):
    """`forward` only gives the trace a result of the right shape. `symbolic` writes the node."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, size: int, n_gates: int) -> Tensor:
        return gates @ weight.T

    @staticmethod
    def symbolic(graph: Any, gates: Any, weight: Any, size: int, n_gates: int) -> Any:
        node = graph.op("textblend::OrderedNeurons", gates, weight, size_i=size, n_gates_i=n_gates)
        return node.setType(gates.type().with_sizes([None, None, size]))


def _scan_ordered_neurons(input_gates: Value, weight: Value, *, size: int, n_gates: int) -> Value:
    """The recurrence of `textblend.networks.on_lstm`, which has the equations and the gates' order.

    `input_gates`, (batch, time, n_gates), is the input's share of every gate, and `weight`,
    (size, n_gates), gives the previous output's. Returns the outputs: (batch, time, size).
    """
    graph, n_chunks = input_gates.graph, (n_gates - 4 * size) // 2
    step = Graph(names=graph.names)
    output, cell, step_gates = (
        step.input(step.new_name(), FLOAT, ["batch", width]) for width in (size, size, n_gates)
    )
    widths = [n_chunks] * 2 + [size] * 4
    *master_scores, f, i, g, o = step.apply(
        "Split", step_gates + output @ weight, widths, n_outputs=6, axis=1
    )
    master_forget, input_cumax = (
        scores.op("Softmax", axis=1).op("CumSum", 1).op("Tile", [1, size // n_chunks])
        for scores in master_scores
    )
    master_input = step.value(1.0) - input_cumax
    overlap = master_forget * master_input
    keep = f.op("Sigmoid") * overlap + (master_forget - overlap)
    write = i.op("Sigmoid") * overlap + (master_input - overlap)
    cell = keep * cell + write * g.op("Tanh")
    output = o.op("Sigmoid") * cell.op("Tanh")
    body = step.finish({step.new_name(): v for v in (output, cell, output)}, ["batch", size])

    state_shape = concatenate([input_gates.size(0).unsqueeze(0), graph.value([size])], 0)
    zeros, steps = state_shape.op("ConstantOfShape"), input_gates.transpose(1, 0, 2)
    *_, outputs = graph.apply(
        "Scan", zeros, zeros, steps, n_outputs=3, body=body, num_scan_inputs=1
    )
    return outputs.transpose(1, 0, 2)
