"""The fast ON-LSTM layer against the plain equations."""

import math

import pytest
import torch

from benchmarks.papers.ordered_neurons import PlainOrderedNeurons
from textblend.architectures import ARCHITECTURES
from textblend.errors import ConfigError
from textblend.networks.on_lstm import OrderedNeurons


def twins(n_inputs, hidden_size, chunk_size):
    fast = OrderedNeurons(n_inputs, hidden_size, chunk_size).double()
    for parameter in fast.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    plain = PlainOrderedNeurons(n_inputs, hidden_size, chunk_size).double()
    plain.load_state_dict(fast.state_dict())
    return fast, plain


@pytest.mark.parametrize("seed", range(25))
def test_outputs_and_every_gradient_equal_those_of_the_equations(seed):
    torch.manual_seed(seed)
    n_rows, n_steps, n_inputs, chunk_size, n_chunks = torch.randint(1, 6, (5,)).tolist()
    size = chunk_size * (n_chunks + 1)
    sequence = torch.randn(n_rows, n_steps, n_inputs).double().requires_grad_()
    state = tuple(torch.randn(1, n_rows, size).double().requires_grad_() for _ in range(2))
    slopes = [torch.randn(n_rows, n_steps, size).double(), *map(torch.randn_like, state)]
    results = []
    for layer in twins(n_inputs, size, chunk_size):
        outputs, last = layer(sequence, state)
        sources = [sequence, *state, *layer.parameters()]
        results.append([outputs, *last, *torch.autograd.grad([outputs, *last], sources, slopes)])
    torch.testing.assert_close(*results, atol=1e-10, rtol=1e-10)


def test_bfloat16_products_stay_close_over_a_long_text():
    torch.manual_seed(0)
    layer, sequence = OrderedNeurons(16, 32, 4), torch.randn(3, 200, 16).requires_grad_()

    def outputs_and_gradients(is_lowered):
        with torch.autocast("cpu", torch.bfloat16, enabled=is_lowered):
            outputs, (_, cell) = layer(sequence)
        gradients = torch.autograd.grad(outputs.square().sum(), [sequence, *layer.parameters()])
        return outputs, cell, *gradients

    for low, full in zip(outputs_and_gradients(True), outputs_and_gradients(False), strict=True):
        assert low.dtype == torch.float32
        assert 1e-5 < (low - full).norm() / full.norm() < 0.01


def test_the_cell_adds_up_amounts_that_bfloat16_would_lose():
    layer = OrderedNeurons(1, 2, 1).requires_grad_(False)
    layer.weight_hh_l0.zero_()
    # The first unit forgets nothing, and each step writes sigmoid(-7) to it.
    layer.bias[:] = torch.tensor([30, 0, 0, 30, 30, 30, -7, -7, 30, 30, 0, 0])
    with torch.autocast("cpu", torch.bfloat16):
        _, (_, cell) = layer(torch.zeros(1, 1000, 1))
    assert cell[0, 0, 0].item() == pytest.approx(1000 / (1 + math.exp(7)), rel=1e-4)


def test_gradients_flow_through_a_carried_state_and_can_be_taken_twice():
    torch.manual_seed(0)
    (fast, plain), sequence = twins(3, 8, 2), torch.randn(2, 7, 3).double()
    loss = fast(sequence[:, 4:], fast(sequence[:, :4])[1])[0].sum()
    expected = torch.autograd.grad(plain(sequence)[0][:, 4:].sum(), list(plain.parameters()))
    for _ in range(2):
        found = torch.autograd.grad(loss, list(fast.parameters()), retain_graph=True)
        torch.testing.assert_close(found, expected)


def test_the_last_chunk_is_never_written():
    torch.manual_seed(0)
    outputs = twins(3, 12, 3)[0](torch.randn(2, 9, 3))[0]
    is_written = outputs.abs().amax(dim=(0, 1)) > 1e-9
    assert is_written.tolist() == [True, True, True, False] * 3


@pytest.mark.parametrize("hidden_sizes", [[64, 60], [8]])
def test_a_layer_needs_two_or_more_whole_chunks(hidden_sizes):
    with pytest.raises(ConfigError, match=rf"chunk_size.* 8 .*{hidden_sizes[-1]}"):
        ARCHITECTURES["on-lstm"].sizes(changes={"hidden_sizes": hidden_sizes})
