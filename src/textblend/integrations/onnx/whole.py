"""A whole model, from token ids to calibrated probabilities or a score."""

from typing import TYPE_CHECKING, cast

from onnx import ModelProto, helper

import textblend
from textblend.inference.ensemble import EnsembleModel
from textblend.integrations.onnx.builder import INT64, Graph, Value, total
from textblend.integrations.onnx.rows import Rows
from textblend.integrations.onnx.tables import table_logits
from textblend.runtime.model import _PROBABILITY_RANGE, Model
from textblend.runtime.table_model import TableModel

if TYPE_CHECKING:
    from textblend.inference.network import NetworkModel

INPUTS, OUTPUT = ("input_ids", "attention_mask"), "probabilities"
OPSET, _IR_VERSION = 13, 7  # old, so that an app's runtime need not be new


def onnx_model(model: Model) -> ModelProto:
    graph = Graph()
    rows = Rows.given(*(graph.input(name, INT64, ["batch", "time"]) for name in INPUTS))
    outputs = _mean(model, rows) if isinstance(model, EnsembleModel) else _outputs(model, rows)
    return helper.make_model(
        graph.finish({OUTPUT: outputs}, ["batch", len(model.labels)]),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="textblend",
        producer_version=textblend.__version__,
    )


def _outputs(model: Model, rows: Rows) -> Value:
    if isinstance(model, TableModel):
        return _activated(table_logits(model.student, rows), model.task)
    from textblend.integrations.onnx.networks import network_logits

    return _activated(network_logits(cast("NetworkModel", model), rows), model.task)


def _activated(logits: Value, task: str) -> Value:
    if task == "single":
        return logits.op("Softmax", axis=1)
    if task == "multi":  # ONNX Runtime's own Sigmoid is too rough near 0 to take a logarithm of
        return (logits.op("Neg").op("Exp") + 1.0).op("Reciprocal")
    return logits


def _mean(model: EnsembleModel, rows: Rows) -> Value:
    mean = total(
        [
            _outputs(member.model, rows).op("Gather", member.columns.tolist(), axis=1)
            * float(member.weight)
            for member in model.members
        ]
    )
    scale, shift = model.file.scaling
    if model.task == "score" or (scale, shift) == (1, 0):
        return mean
    bounded = mean.op("Clip", *_PROBABILITY_RANGE)
    odds = bounded if model.task == "single" else bounded / (mean.graph.value(1.0) - bounded)
    return _activated(odds.op("Log") * scale + shift, model.task)
