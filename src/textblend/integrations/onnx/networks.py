"""The graph behind each name in `textblend.architectures`, for a network that runs on torch."""

from collections.abc import Callable

from textblend.architectures import Sizes
from textblend.inference.network import NetworkModel
from textblend.integrations.onnx import convolutional, recurrent
from textblend.integrations.onnx.builder import Value
from textblend.integrations.onnx.rows import Rows
from textblend.runtime.container import Tensors

GRAPHS: dict[str, Callable[[Tensors, Sizes, Rows], Value]] = {
    "cnn": convolutional.cnn,
    "kim-cnn": convolutional.kim_cnn,
    "deep-cnn": convolutional.deep_cnn,
    "char-cnn": convolutional.char_cnn,
    "vdcnn": convolutional.vdcnn,
    "dense-cnn": convolutional.dense_cnn,
    "fasttext": convolutional.fasttext,
    "lstm": recurrent.lstm,
    "bilstm": recurrent.lstm,
    "awd-lstm": recurrent.awd_lstm,
    "on-lstm": recurrent.awd_lstm,
}


def network_logits(model: NetworkModel, rows: Rows) -> Value:
    inputs = model.inputs
    rows = rows.cut(inputs.max_length, inputs.architecture.keeps)
    if inputs.direction:
        rows = (rows.mirrored() if inputs.direction == "backward" else rows).after_boundary()
    weights = {name: weight.numpy() for name, weight in model.network.state_dict().items()}
    logits = GRAPHS[model.architecture](weights, inputs.sizes, rows)
    return logits * model.runner.scale + model.runner.shift
