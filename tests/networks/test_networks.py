"""One contract for every network."""

import pkgutil
from importlib import import_module

import pytest
import torch
from tiny_networks import (
    VOCABULARY,
    assert_close,
    padded,
    random_texts,
    run,
    set_dropout,
    tiny,
    tiny_sizes,
)
from torch import nn
from torch.nn import functional

from textblend import networks
from textblend.architectures import ARCHITECTURES
from textblend.networks import build_network


@pytest.fixture(params=ARCHITECTURES)
def name(request):
    return request.param


def test_batch_order_and_padding_change_nothing(name):
    network = tiny(name)
    texts = random_texts(3, 1, tiny_sizes(name).max_length or 700, 0, 2, 27, 28)
    alone = torch.cat([run(network, [text]) for text in texts])
    assert alone.shape == (len(texts), 3)
    assert alone.isfinite().all()
    assert alone.std(dim=0).max() > 1e-3, "the texts must differ by more than the tolerance"
    assert_close(run(network, texts), alone)
    assert_close(run(network, texts[::-1], extra=5, filler=7), alone.flip(0))
    assert_close(run(network, texts[:2], extra=1, filler=10**9), alone[:2])


@pytest.mark.parametrize("lengths", [(1,), (0,), (9,), (0, 0), (5, 0)])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_trains_on_a_lone_row_and_on_empty_ones(name, lengths, precision):
    network = tiny(name).train()
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
        logits = run(network, random_texts(*lengths))
    logits.sum().backward()
    assert logits.isfinite().all()
    assert all(p.grad.to_dense().isfinite().all() for p in network.parameters())
    assert all(buffer.isfinite().all() for buffer in network.buffers())


def test_bfloat16_gives_nearly_the_gradient_of_float32(name):
    def gradient(is_lowered):
        network = tiny(name)
        with torch.autocast("cpu", torch.bfloat16, enabled=is_lowered):
            logits = run(network, random_texts(30, 7, 20, 39))
        functional.cross_entropy(logits.float(), torch.tensor([0, 1, 2, 0])).backward()
        return torch.cat([p.grad.to_dense().flatten() for p in network.parameters()])

    assert functional.cosine_similarity(gradient(True), gradient(False), dim=0) > 0.95


def test_every_parameter_gets_a_gradient_and_only_word_tables_a_sparse_one(name):
    network = tiny(name).train()
    logits = run(network, random_texts(30, 7, 20, 39))
    functional.cross_entropy(logits, torch.tensor([0, 1, 2, 0])).backward()
    gradients = {key: parameter.grad for key, parameter in network.named_parameters()}
    assert [key for key, gradient in gradients.items() if not gradient.to_dense().any()] == []
    sparse = {key for key, gradient in gradients.items() if gradient.is_sparse}
    assert sparse == {f"{k}.weight" for k, m in network.named_modules() if getattr(m, "sparse", 0)}
    assert network.embedding.sparse == (ARCHITECTURES[name].reads == "tokens")
    assert network.embedding.num_embeddings == len(VOCABULARY)


def test_all_randomness_is_in_dropout_modules(name):
    network, batch = tiny(name).train(), padded(random_texts(30, 7, 20))
    set_dropout(network, 0.0)
    assert torch.equal(network(*batch), network(*batch))


def test_every_dropout_changes_the_output_in_training(name):
    network, batch = tiny(name).train(), padded(random_texts(30, 7, 20))
    for key, module in network.named_modules():
        if isinstance(module, nn.Dropout):
            set_dropout(network, 0.0)
            plain = network(*batch)
            module.p = 0.5
            assert not torch.equal(network(*batch), plain), key


def test_the_state_is_all_that_a_network_needs(name):
    network, texts = tiny(name), random_texts(30, 7, 0)
    run(network.train(), texts)  # moves the running statistics
    with torch.device("meta"):
        copy = build_network(name, tiny_sizes(name), VOCABULARY, 3)
    copy.load_state_dict(network.state_dict(), assign=True)
    assert torch.equal(run(copy.eval(), texts), run(network.eval(), texts))
    has_batch_norm = any(isinstance(module, nn.BatchNorm1d) for module in network.modules())
    assert has_batch_norm == ARCHITECTURES[name].has_batch_norm


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *(("char-cnn", {"max_length": n, "hidden_sizes": 5}) for n in (123, 149, 150)),
        *(("vdcnn", {"max_length": n, "n_layers": d}) for n, d in [(64, 49), (65, 17), (71, 29)]),
        *(
            ("dense-cnn", {"max_length": length, "n_layers": n_layers, "hidden_sizes": [4, 3]})
            for length in (16, 23, 129)
            for n_layers in (1, 4, 8)
        ),
        ("deep-cnn", {"n_layers": 1, "widths": 8}),
        ("deep-cnn", {"n_layers": 8, "widths": [1, 2]}),
        ("kim-cnn", {"widths": 1}),
        ("awd-lstm", {"hidden_sizes": 1}),
        ("fasttext", {"n_buckets": 1}),
    ],
)
def test_sizes_at_the_limits(name, changes):
    network = tiny(name, **changes)
    texts = random_texts(tiny_sizes(name, **changes).max_length or 9, 0, 1)
    assert run(network.train(), texts[:1], extra=3).isfinite().all()
    alone = torch.cat([run(network.eval(), [text]) for text in texts])
    torch.testing.assert_close(run(network, texts, extra=3), alone, atol=1e-5, rtol=1e-3)


def test_every_network_is_in_the_table_of_architectures():
    defined = {
        f"{module.name}:{name}"
        for module in pkgutil.iter_modules(networks.__path__)
        for name, value in vars(import_module(f"textblend.networks.{module.name}")).items()
        if isinstance(value, type)
        and issubclass(value, networks.Network)
        and value.__module__.endswith(f".{module.name}")
    }
    assert defined == {architecture.network for architecture in ARCHITECTURES.values()}
