"""Tiny networks of every architecture, and ways to run them."""

import torch
from torch import nn

from textblend.architectures import ARCHITECTURES
from textblend.networks import build_network

VOCABULARY = [f"w{index}" for index in range(50)]
_RECURRENT = {"embedding_size": 8, "hidden_sizes": [10, 6]}
TINY = {
    "cnn": {"embedding_size": 16, "n_filters": 24},
    "kim-cnn": {"embedding_size": 16, "n_filters": 24},
    "deep-cnn": {"embedding_size": 8, "n_filters": 6, "widths": [3, 4], "max_length": 40},
    "char-cnn": {"n_filters": 8, "hidden_sizes": [16, 16], "max_length": 260},
    "vdcnn": {"embedding_size": 4, "n_filters": 4, "hidden_sizes": [16], "max_length": 100},
    "dense-cnn": {"embedding_size": 8, "n_filters": 6, "hidden_sizes": [16], "max_length": 40},
    "fasttext": {"n_buckets": 1009, "max_length": 40},
    "lstm": _RECURRENT | {"pooling": "last", "max_length": 40},
    "bilstm": _RECURRENT | {"max_length": 40},
    "awd-lstm": _RECURRENT | {"max_length": 40},
    "on-lstm": _RECURRENT | {"chunk_size": 2, "max_length": 40},
}


def tiny_sizes(name, **changes):
    return ARCHITECTURES[name].sizes(changes=TINY[name] | changes)


def tiny(name, vocabulary=VOCABULARY, **changes):
    """A network in evaluation mode, with no zero weights that could hide a mistake."""
    torch.manual_seed(0)
    network = build_network(name, tiny_sizes(name, **changes), vocabulary, 3)
    for parameter in network.parameters():
        if not parameter.any():
            nn.init.normal_(parameter, std=0.1)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d) and name in ("dense-cnn", "on-lstm"):
            module.running_var.fill_(0.1)  # or their narrow layers leave no trace of the text
    return network.eval()


def random_texts(*lengths):
    generator = torch.Generator().manual_seed(0)
    return [torch.randint(len(VOCABULARY), (n,), generator=generator) for n in lengths]


def padded(texts, *, extra=0, filler=0):
    lengths = torch.tensor([len(text) for text in texts])
    mask = torch.arange(max(int(lengths.max()), 1) + extra) < lengths[:, None]
    return torch.full(mask.shape, filler).masked_scatter(mask, torch.cat(texts)), mask


def run(network, texts, **padding):
    return network(*padded(texts, **padding))


def set_dropout(network, rate):
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)
