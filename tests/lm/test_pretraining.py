import math
from itertools import islice, pairwise, product

import pytest
import tiny_lm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from textblend.errors import ConfigError, DataError
from textblend.lm.averaging import Averaging
from textblend.lm.objective import NextToken
from textblend.lm.perplexity import measure
from textblend.lm.pretraining import pretrain, untrained
from textblend.lm.sampling import SampledSoftmax
from textblend.lm.settings import LmConfig
from textblend.lm.windows import Window, Windows
from textblend.networks.language import LanguageNetwork
from textblend.progress import Reporter
from textblend.text.vocabulary import build_words
from textblend.training import clock
from textblend.training.clock import Clock
from textblend.training.schedule import Constant

NO_DROPOUT = {f"{at}_dropout": 0.0 for at in ("embedding", "input", "weight", "hidden", "output")}


def network_of(n_entries, **changes):
    torch.manual_seed(0)
    config = tiny_lm.config(**changes)
    return LanguageNetwork(config.model, config.sizes, n_entries), config


@pytest.mark.parametrize(("cell", "backward"), [("awd-lstm", False), ("on-lstm", True)])
def test_it_learns_to_remember_and_cannot_see_ahead(cell, backward):
    plain = {**NO_DROPOUT, "ar": 0, "tar": 0, "weight_decay": 0, "tokens": "words"}
    plain |= {"hidden_sizes": [32], "embedding_size": 32, "batch_size": 32, "bptt": 12}
    model = tiny_lm.trained(1500, model=cell, backward=backward, steps=120, **plain)
    fluency = measure(model.network, model.stream(tiny_lm.sentences(100, seed=1)))
    # One token in four is a free choice among three. To a model with no memory, two in four are.
    assert fluency.n_tokens == 400
    assert 0.98 * 3 ** (1 / 4) < fluency.perplexity < 0.92 * 3 ** (2 / 4)
    assert (2 + 2 / 3) / 4 + 0.03 < fluency.accuracy < (3 + 1 / 3) / 4 + 0.04


@pytest.mark.parametrize(("cell", "millions"), [("awd-lstm", 24), ("on-lstm", 25)])
def test_the_published_recipes_have_the_published_sizes(cell, millions):
    config = LmConfig.from_dict({"preset": "published", "model": cell})
    with torch.device("meta"):
        network = LanguageNetwork(cell, config.sizes, 10_000)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == millions
    assert LmConfig.from_dict(config.to_dict()) == config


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
    first, second, afresh = (
        objective.loss(Window(part, epochs))
        for part, epochs in ((ids[:, :5], 0.0), (ids[:, 4:], 0.5), (ids[:, :5], 1.0))
    )
    h = network(ids[:, :-1]).outputs[:, 4:]
    logits = h @ network.embedding.weight.T + network.bias
    expected = functional.cross_entropy(logits.transpose(1, 2), ids[:, 5:])
    expected += 2 * (h**2).mean() + ((h[:, 1:] - h[:, :-1]) ** 2).mean()
    assert second.item() == pytest.approx(expected.item(), rel=1e-6)
    assert afresh == first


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
    chances = sampling.chances
    assert chances.sum() == pytest.approx(3, abs=1e-3)

    def slope(bias):
        network.bias.data, network.bias.grad = bias, None
        for is_drawn in map(torch.tensor, product([False, True], repeat=8)):
            monkeypatch.setattr(torch, "rand_like", lambda _, drawn=is_drawn: 1.0 - drawn.float())
            loss = sampling.loss(network, torch.zeros(len(targets), 16), targets)
            (chances.where(is_drawn, 1 - chances).prod() * loss).backward()
        return network.bias.grad.abs().sum()

    assert slope(counts.log()) < 1e-5  # zero, but for rounding in float32
    # Here a sample with no correction would settle.
    assert slope(counts.log() - chances.log()) > 0.1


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
    restarted = Averaging(layer, at_once=True)
    assert [restarted.has_converged(s) for s in (9, 1, 1, 1, 1, 1, 1)] == [False] * 6 + [True]


def test_a_constant_rate_ends_a_step_after_its_time():
    now = [0.0]
    with Clock(10, Reporter(), now=lambda: now[0]).stage("") as stage:
        schedule, factors = Constant(stage, max_steps=99), []
        while (factor := schedule.factor(len(factors))) is not None:
            factors.append(factor)
            now[0] += 3
    assert factors == [1] * 5 and schedule.n_steps == 5


class Stop(Reporter):
    def __init__(self, stage, step):
        self.at = stage, step

    def progress(self, stage, done, total):
        if (stage, done) == self.at:
            raise KeyboardInterrupt


ASGD = {"optimiser": "nt-asgd", "learning_rate": 10.0, "weight_decay": 0.0, "restart_epochs": 3}


@pytest.mark.parametrize(
    ("changes", "stop"),
    [
        ({"model": "on-lstm", "n_sampled": 20, "steps": 12}, ("Training", 7)),
        ({**ASGD, "epochs": 4, "steps": None}, ("Averaging anew", 4)),
    ],
)
def test_a_resumed_run_and_a_replayed_one_equal_the_first(changes, stop, tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "_MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(clock, "_CHECKPOINT_SHARE", math.inf)
    texts, config = tiny_lm.sentences(60), tiny_lm.config(**changes)
    whole = pretrain(texts, config)
    with pytest.raises(KeyboardInterrupt):
        pretrain(texts, config, checkpoints=tmp_path, reporter=Stop(*stop))
    resumed = pretrain(texts, config, checkpoints=tmp_path, reporter=Stop(stop[0], 2))
    replayed = pretrain(texts, LmConfig.from_dict(whole.training["plan"]))
    for other in resumed, replayed:
        torch.testing.assert_close(
            other.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
        )


@pytest.mark.parametrize("n_tokens", [1, 450, 4003])
def test_perplexity_counts_each_token_once(n_tokens):
    network = network_of(9)[0].eval()
    stream = torch.randint(9, (n_tokens + 1,))
    logits = network.decode(network(stream[None, :-1]).outputs[0])
    fluency = measure(network, stream)
    assert fluency.perplexity == pytest.approx(
        functional.cross_entropy(logits, stream[1:]).exp().item(), rel=1e-5
    )
    assert fluency.accuracy == pytest.approx(
        (logits.argmax(1) == stream[1:]).float().mean().item(), abs=1e-3
    )
    assert fluency.unknown == (stream[1:] == 1).sum().item() / n_tokens


def test_marked_text_keeps_its_words_and_other_text_gets_pieces():
    def spelt(texts, text, **changes):
        model = untrained(texts * 40, tiny_lm.config(**changes), Reporter())[0]
        return [model.tokeniser.vocabulary[i] for i in model.stream([text, ""])]

    marked = ["N years <unk> ago"]
    assert spelt(marked, "N n") == ["<eos>", "N", "<unk>", "<eos>", "<eos>"]
    assert spelt(marked, "N n", backward=True) == ["<eos>", "<eos>", "<unk>", "N", "<eos>"]
    assert spelt(["years ago."], "Ago.") == ["[PAD]", "ago", ".", "[PAD]", "[PAD]"]
    assert build_words(["a b a \ud800 \ud800 <eos> <eos>"], 500, min_rows=1).vocabulary == [
        "<eos>",
        "<unk>",
        "a",
    ]


@pytest.mark.parametrize("preset", ["small", "published"])
def test_an_optimiser_brings_its_own_rate(preset):
    for optimiser, rate in ("adam", 0.006), ("nt-asgd", 30):
        settings = {"preset": preset, "optimiser": optimiser}
        assert LmConfig.from_dict(settings).learning_rate == rate
        assert LmConfig.from_dict(settings | {"learning_rate": 1}).learning_rate == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "lstm"}, "model must be 'awd-lstm' or 'on-lstm'"),
        ({"model": []}, "model must be"),
        ({"hidden_sizes": [16, 24]}, "must equal embedding_size"),
        ({"hidden_sizes": "wide"}, "hidden_sizes of awd-lstm must be"),
        ({"chunk_size": 4}, "awd-lstm has no size 'chunk_size'"),
        ({"model": "on-lstm", "chunk_size": 5}, "chunk_size"),
        ({"input_dropout": 1}, "input_dropout must be a number from 0.0 to 0.95"),
        ({"restart_epochs": 3}, "unless the optimiser"),
        ({"backward": "yes"}, "true or false"),
        ({"epoch": 3}, "Unknown setting 'epoch'"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        tiny_lm.config(**changes)


def test_too_little_text_is_refused():
    with pytest.raises(DataError, match="These texts have 8"):
        tiny_lm.trained(2)
