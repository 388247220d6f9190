from itertools import islice, pairwise, product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_lm import NO_DROPOUT, network_of
from torch.nn import functional

from textblend.lm.objective import Averaging, NextToken, SampledSoftmax, Window, Windows


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(2, 3000), st.integers(1, 30), st.integers(5, 80))
def test_an_epoch_of_windows_has_nearly_every_target_once(n_tokens, batch_size, bptt):
    windows = Windows(torch.arange(n_tokens), batch_size=batch_size, bptt=bptt).draw(0)
    epoch = [next(windows)]
    while (window := next(windows)).epochs < 1:
        epoch.append(window)
    assert window.epochs == 1 and window.token_ids[0, 0] == 0
    for before, after in pairwise(epoch):
        assert torch.equal(before.token_ids[:, -1], after.token_ids[:, 0])
    targets = torch.cat([window.token_ids[:, 1:] for window in epoch], dim=1).flatten()
    assert targets.tolist() == list(range(1, len(targets) + 1))
    assert n_tokens - 1 - len(targets) < batch_size


def test_window_lengths_vary_as_published():
    windows = Windows(torch.arange(140_001), batch_size=1, bptt=70)
    drawn = list(islice(windows.draw(0), windows.per_epoch))
    lengths = torch.tensor([window.length for window in drawn], dtype=torch.float)
    assert (lengths < 50).float().mean() == pytest.approx(0.05, abs=0.015)
    assert lengths[lengths >= 50].mean() == pytest.approx(69.5, abs=0.4)
    assert lengths[lengths >= 50].std() == pytest.approx(5, abs=0.3)
    assert drawn[-1].epochs == pytest.approx(1, abs=0.01)


def test_the_loss_has_ar_and_tar_and_the_state_is_carried_within_an_epoch():
    network, config = network_of(12, **NO_DROPOUT)
    ids = torch.randint(12, (3, 9))
    objective = NextToken(network.train(), config, ids.flatten())
    assert objective.before_step(0, Window(ids[:, :5], 0.0)) == 0.4
    first, second, next_epoch = (
        objective.loss(Window(part, epochs))
        for part, epochs in ((ids[:, :5], 0.0), (ids[:, 4:], 0.5), (ids[:, :5], 1.0))
    )
    h = network(ids[:, :-1]).outputs[:, 4:]
    logits = h @ network.embedding.weight.T + network.bias
    expected = functional.cross_entropy(logits.transpose(1, 2), ids[:, 5:])
    expected += 2 * (h**2).mean() + ((h[:, 1:] - h[:, :-1]) ** 2).mean()
    assert second.item() == pytest.approx(expected.item(), rel=1e-6)
    assert next_epoch == first


def test_each_dropout_grows_to_its_own_strength():
    network, config = network_of(12, dropout_ramp=4.0, output_dropout=0.6)
    objective, encoder = NextToken(network, config, torch.arange(12)), network.encoder
    for epochs, strength in (1.0, 0.25), (9.0, 1):
        objective.before_step(0, Window(torch.zeros(1, 3), epochs))
        for key in NO_DROPOUT:
            assert getattr(encoder, key).p == strength * getattr(config, key)


def test_the_sampled_softmax_is_the_whole_one_when_everything_is_drawn():
    network, outputs, targets = network_of(30)[0], torch.randn(7, 16), torch.randint(30, (7,))
    loss = SampledSoftmax(torch.arange(30), 100).loss(network, outputs, targets)
    assert loss.item() == pytest.approx(
        functional.cross_entropy(network.decode(outputs), targets).item()
    )


def test_the_sampled_softmax_is_least_at_the_true_probabilities(monkeypatch):
    """Eight entries have 256 possible samples, so the expected gradient is summed exactly."""
    network, counts = network_of(8)[0], 60 // torch.arange(1, 9) ** 2 + 1
    sampling, targets = SampledSoftmax(counts, 3), torch.arange(8).repeat_interleave(counts)
    probabilities = sampling.probabilities
    assert probabilities.sum() == pytest.approx(3, abs=1e-3)

    def slope(bias):
        network.bias.data, network.bias.grad = bias, None
        for is_drawn in map(torch.tensor, product([False, True], repeat=8)):
            monkeypatch.setattr(torch, "rand_like", lambda _, drawn=is_drawn: 1.0 - drawn.float())
            loss = sampling.loss(network, torch.zeros(len(targets), 16), targets)
            (probabilities.where(is_drawn, 1 - probabilities).prod() * loss).backward()
        return network.bias.grad.abs().sum()

    assert slope(counts.log()) < 1e-5  # zero, but for rounding in float32
    # Here a sample with no correction would settle.
    assert slope(counts.log() - probabilities.log()) > 0.1


def test_averaging_starts_when_validation_stalls_and_leaves_the_raw_weights_to_train():
    layer = torch.nn.Linear(1, 1, bias=False)
    averaging = Averaging(layer)

    def step(value):
        layer.weight.data = torch.full((1, 1), value)  # in new memory, as under cuDNN
        averaging.update()
        with averaging.applied():
            seen = layer.weight.item()
        assert layer.weight.item() == value
        return seen

    # Only the last of these is worse than the best before the latest five.
    for score in (5, 9, 1, 1, 1, 1, 6, 8):
        assert step(float(score)) == score
        assert not averaging.has_converged(score)
    assert [step(value) for value in (2.0, 4.0, 9.0)] == [2, 3, 5]
    restarted = Averaging(layer, is_restart=True)
    assert [restarted.has_converged(s) for s in (9, 1, 1, 1, 1, 1, 1)] == [False] * 6 + [True]
