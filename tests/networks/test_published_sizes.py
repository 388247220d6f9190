"""The published presets against parameter counts and rates worked out from the papers."""

import pytest
import torch
from torch import nn

from textblend.architectures import ARCHITECTURES
from textblend.networks import build_network

WORDS, CLASSES = 70, 4


def linear(n_inputs, n_outputs):
    return (n_inputs + 1) * n_outputs


def lstm(n_inputs, n_outputs):
    return 4 * n_outputs * (n_inputs + n_outputs + 2)  # torch keeps two biases


def vdcnn_stage(n_inputs, n_channels, n_blocks):
    convolutions = 3 * n_channels * (n_inputs + (2 * n_blocks - 1) * n_channels)
    projection = n_inputs * n_channels if n_inputs != n_channels else 0
    return convolutions + projection + 2 * n_blocks * 2 * n_channels


PARAMETERS = {
    "cnn": [WORDS * 128, *(linear(w * 128, 64) for w in (1, 3)), linear(256, CLASSES)],
    "kim-cnn": [WORDS * 300, *(linear(w * 300, 100) for w in (3, 4, 5)), linear(300, CLASSES)],
    "deep-cnn": [WORDS * 300, linear(1500, 100), 7 * linear(500, 100), linear(1600, CLASSES)],
    "char-cnn": [
        *(linear(7 * WORDS, 256), linear(7 * 256, 256), 4 * linear(3 * 256, 256)),
        *(linear(34 * 256, 1024), linear(1024, 1024), linear(1024, CLASSES)),
    ],
    "vdcnn": [
        *(WORDS * 16, linear(3 * 16, 64), vdcnn_stage(64, 64, 5), vdcnn_stage(64, 128, 5)),
        *(vdcnn_stage(128, 256, 2), vdcnn_stage(256, 512, 2)),
        *(linear(4096, 2048), linear(2048, 2048), linear(2048, CLASSES)),
    ],
    "dense-cnn": [
        *(WORDS * 300, (300 + 64 + 64) * 64, 3 * (64 + 256 + 320 + 384 + 448) * 64),
        2 * 8 * 64 * 64,  # grouped
        2 * (3 * 64 + 256 + 320 + 384 + 448 + 3 * 512),  # batch normalisation
        6 * (linear(8, 64) + linear(64, 32) + linear(32, 8)),
        *(linear(6 * 64, 64), linear(64, CLASSES)),
    ],
    "fasttext": [(WORDS + 10**7) * 10, 10 * CLASSES],
    "lstm": [WORDS * 300, lstm(300, 400), lstm(400, 256), linear(256, CLASSES)],
    "bilstm": [WORDS * 300, 2 * lstm(300, 400), 2 * lstm(800, 256), linear(512, CLASSES)],
    "awd-lstm": [
        *(WORDS * 400, lstm(400, 1150), lstm(1150, 1150), lstm(1150, 400)),
        *(2 * 1200, linear(1200, 50), 2 * 50, linear(50, CLASSES)),
    ],
    "on-lstm": [
        *(WORDS * 300, linear(300 + 400, 4 * 400 + 2 * 50), linear(400 + 256, 4 * 256 + 2 * 32)),
        *(2 * 768, linear(768, 50), 2 * 50, linear(50, CLASSES)),
    ],
}
DROPOUTS = {
    **{name: [0.5] for name in ("cnn", "kim-cnn", "deep-cnn")},
    **{name: [0.4] for name in ("lstm", "bilstm")},
    "vdcnn": [0.06, 0.3],  # ours: its paper has none
    "fasttext": [],
    "char-cnn": [0.5, 0.5],
    "dense-cnn": [0.7, 0.7],
    # ULMFiT's, at fastai's half strength in the encoder. Its output dropout is the head's first.
    **{name: [0.025, 0.2, 0.25, 0.15, 0.0, 0.4, 0.1] for name in ("awd-lstm", "on-lstm")},
}


def published(name, **changes):
    sizes = ARCHITECTURES[name].sizes("published", changes)
    with torch.device("meta"):
        return build_network(name, sizes, [str(i) for i in range(WORDS)], CLASSES)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_parameters_and_dropout_rates(name):
    network = published(name)
    assert sum(parameter.numel() for parameter in network.parameters()) == sum(PARAMETERS[name])
    assert [m.p for m in network.modules() if isinstance(m, nn.Dropout)] == DROPOUTS[name]


@pytest.mark.parametrize("depth", [9, 17, 29, 49])
def test_vdcnn_has_as_many_convolutions_as_its_depth(depth):
    modules = published("vdcnn", n_layers=depth).modules()
    assert sum(isinstance(module, nn.Conv1d) for module in modules) == depth
