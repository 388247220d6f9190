"""Untrained models of every architecture, and running their exports."""

import dataclasses
from functools import partial

import numpy as np
from runtime import students

from textblend.integrations.onnx.export import ExportRunner, export_model

# The `tokenizers` library takes no lone surrogate.
TEXTS = [text.replace("\ud800", "") for text in students.TEXTS]
FRAGMENTS, VOCABULARY = students.FRAGMENTS, students.VOCABULARY


def student(task="single", labels=None, thresholds=None, **shape):
    weights = students.random_weights(**{"n_labels": 1 if task == "score" else 3} | shape)
    return students.make_model(weights, labels, task=task, thresholds=thresholds)


def network(name, task="single", *, direction="", labels=("zebra", "apple", "mango"), **changes):
    import torch
    from networks.tiny_networks import tiny, tiny_sizes

    from textblend.architectures import ARCHITECTURES
    from textblend.inference.network import network_model
    from textblend.networks.inputs import Inputs
    from textblend.text.tokeniser import Tokeniser
    from textblend.text.vocabulary import build_alphabet

    architecture = ARCHITECTURES[name]
    tokeniser = Tokeniser(VOCABULARY) if architecture.reads == "tokens" else build_alphabet(TEXTS)
    module = tiny(name, tokeniser.vocabulary, **changes)
    for layer in module.modules():
        if isinstance(layer, torch.nn.Embedding):
            torch.nn.init.normal_(layer.weight)
        if isinstance(layer, torch.nn.Conv1d) and name == "dense-cnn":
            layer.weight.data *= 1.5  # or little of the text comes through its many layers
        if isinstance(layer, torch.nn.BatchNorm1d):
            layer.running_mean.normal_(std=0.1)
            layer.bias.data.uniform_(0, 0.5)
            layer.weight.data.uniform_(0.5, 1.5)
    inputs = Inputs(architecture, tiny_sizes(name, **changes), tokeniser)
    inputs = dataclasses.replace(inputs, direction=direction)
    built = partial(network_model, module, inputs, labels=labels, task=task, scale=1.7, shift=0.3)
    if name in ("vdcnn", "dense-cnn"):  # they start out so sure that the softmax hides any mistake
        model, logits = built(), []
        with model.network.head.register_forward_hook(lambda *call: logits.append(call[2])):
            model.outputs(TEXTS[:9])
        for parameter in module.head.parameters():
            parameter.data /= max(1, torch.cat(logits).abs().max().item() / 2)
    return built()


def exported(model, folder):
    export_model(model, folder)
    return ExportRunner(folder / "model.onnx", folder / "tokenizer.json")


def assert_agrees(model, folder, tolerance=1e-5):
    """On texts other than those of the export's own check, in one batch and alone."""
    runner, expected = exported(model, folder), model.outputs(TEXTS)
    assert np.ptp(expected, axis=0).max() > 100 * tolerance  # or a constant would pass
    np.testing.assert_allclose(runner.outputs(TEXTS), expected, rtol=0, atol=tolerance)
    alone = np.vstack([runner.outputs([text]) for text in TEXTS])
    np.testing.assert_allclose(alone, expected, rtol=0, atol=tolerance)
