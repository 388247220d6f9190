"""The convolutional networks against plain transcriptions, and against the table runtime."""

import numpy as np
import pytest
import torch
from tiny_networks import VOCABULARY, assert_close, random_texts, run, tiny
from torch import nn
from torch.nn import functional

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.networks.batches import autocast
from textblend.networks.char_cnn import CharCnn
from textblend.networks.dense_cnn import halve
from textblend.networks.layers import BatchNorm, Convolution
from textblend.networks.vdcnn import k_max
from textblend.runtime.building import build_model
from textblend.runtime.kernels import available_kernels
from textblend.text.tokeniser import SPACE_ID, Tokeniser
from textblend.text.vocabulary import build_vocabulary

TEXTS = ["", "?", "ok", "cancel my plan", "退款 🙂 hoàn tiền", "refund " * 500, "my plan? ok " * 9]


@pytest.mark.parametrize("name", ["cnn", "kim-cnn"])
@pytest.mark.parametrize("widths", [[1, 2, 3], [3, 4, 5], [1], [4, 2]])
def test_every_kernel_agrees_with_torch(tmp_path, name, widths):
    vocabulary = build_vocabulary(TEXTS, max_size=500)
    network = tiny(name, vocabulary, widths=widths)
    nn.init.normal_(network.embedding.weight)
    nn.init.normal_(network.bias, std=0.3)
    nn.init.normal_(network.head.weight, std=0.15)
    encode = Tokeniser(vocabulary).encode
    ids = [torch.tensor(encode(text), dtype=torch.int64) for text in TEXTS]
    expected = run(network, ids).softmax(dim=1).detach().numpy()
    assert np.ptp(expected, axis=0).max() > 0.1, "the texts must differ by more than the tolerance"

    model = build_model(network.weights(), vocabulary=vocabulary, labels=[0, 1, 2], training={})
    model.save(tmp_path / "m.tblend")
    for kernel in available_kernels():
        loaded = textblend.load(tmp_path / "m.tblend", kernel=kernel)
        np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=0.01)


@pytest.mark.parametrize("name", ["cnn", "kim-cnn"])
def test_from_weights_undoes_weights(name):
    network = tiny(name, widths=[4, 2])
    copy = type(network).from_weights(network.weights())
    assert type(copy) is type(network)
    torch.testing.assert_close(copy.state_dict(), network.state_dict(), atol=0, rtol=0)


def test_kim_cnn_equals_plain_convolutions():
    network, texts = tiny("kim-cnn"), random_texts(0, 1, 4, 30)
    weights = network.weights()
    for text, logits in zip(texts, run(network, texts), strict=True):
        vectors = functional.pad(network.embedding(text).T, (4, 4))
        maxima = [
            functional.conv1d(vectors, torch.tensor(filters).mT, torch.tensor(bias)).relu().amax(1)
            for filters, bias in zip(weights.filters, weights.biases, strict=True)
        ]
        assert_close(logits, network.head(torch.cat(maxima)))


@pytest.mark.parametrize("widths", [[3, 4, 5], [1, 2], [4, 2], [2, 2]])
@pytest.mark.parametrize("lengths", [(0, 1, 4, 30), (7,), (0,)])
def test_kim_cnn_has_the_gradients_of_plain_convolutions(widths, lengths):
    network, texts = tiny("kim-cnn", widths=widths), random_texts(*lengths)
    network.embedding.sparse, margin = False, max(widths) - 1
    blocks = network.taps.weight.split([width * network.n_filters for width in widths])
    filters = [block.unflatten(0, (-1, network.n_filters)).permute(1, 2, 0) for block in blocks]

    def plain(text):
        vectors = functional.pad(network.embedding(text).T, (margin, margin))
        maxima = [functional.conv1d(vectors, group).amax(1) for group in filters]
        return network.head((torch.cat(maxima) + network.bias).relu())

    def gradients(logits):
        return torch.autograd.grad(logits.square().sum(), list(network.parameters()))

    assert_close(gradients(run(network, texts)), gradients(torch.stack([*map(plain, texts)])))


def test_kim_cnn_has_nearly_the_same_gradients_in_bfloat16():
    network, texts = tiny("kim-cnn"), random_texts(0, 1, 4, 30)
    network.embedding.sparse = False

    def gradients(precision):
        with autocast(torch.device("cpu"), precision):
            logits = run(network, texts)
        return torch.autograd.grad(logits.float().square().sum(), list(network.parameters()))

    for low, full in zip(gradients("bfloat16"), gradients("float32"), strict=True):
        errors = (low / full - 1)[full != 0].abs()
        assert 0 < errors.median() < 0.1  # in a near tie, another window can win the pooling


def test_kim_cnn_shortens_only_the_classes_over_the_cap():
    network = tiny("kim-cnn")
    network.head.weight.data[1] *= 100
    expected = network.head.weight.detach().clone()
    expected[1] *= 3 / expected[1].norm()
    network.constrain()
    assert_close(network.head.weight, expected)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", [0, "same"])
@pytest.mark.parametrize("width", [1, 2, 3, 8])
def test_convolution_equals_torchs(width, padding):
    layer, sequence = Convolution(4, 6, width, padding=padding, groups=2), torch.randn(3, 9, 4)
    assert_close(layer(sequence), nn.Conv1d.forward(layer, sequence.mT).mT)


def test_batch_norm_equals_torchs_and_learns_nothing_from_a_lone_value():
    ours, torchs, sequence = BatchNorm(4), nn.BatchNorm1d(4, momentum=None), torch.randn(3, 9, 4)
    assert_close(ours(sequence), torchs(sequence.mT).mT)
    assert_close(ours(sequence[0, :1]), torchs.eval()(sequence[0, :1]))
    assert_close(ours.state_dict(), torchs.state_dict())


def test_deep_cnn_equals_plain_convolutions():
    network, texts = tiny("deep-cnn", widths=[3, 5]), random_texts(1, 4, 30)
    assert [layer.kernel_size for layer in network.convolutions] == [(3,), (5,), (3,)]
    for text, logits in zip(texts, run(network, texts), strict=True):
        states, pooled = network.embedding(text).T, []
        for layer in network.convolutions:
            states = nn.Conv1d.forward(layer, states).relu() + (states if pooled else 0)
            pooled += [states.amax(1), states.mean(1)]
        assert_close(logits, network.head(torch.cat(pooled)))


def one_hot_convolution(network, ids):
    one_hot = functional.one_hot(ids, len(VOCABULARY)).float()
    one_hot[:, : SPACE_ID + 1] = 0
    filters = network.embedding.weight.unflatten(1, (7, -1)).permute(2, 0, 1)
    return functional.conv1d(one_hot.T, filters, network.bias)


def test_char_cnn_first_layer_equals_a_one_hot_convolution():
    network = tiny("char-cnn")
    ids = torch.tensor([*range(len(VOCABULARY)), *[SPACE_ID] * 9, 5, 1, 5])
    assert_close(network.first_layer(ids[None])[0].T, one_hot_convolution(network, ids))


@pytest.mark.parametrize("length", [0, 1, 26, 27, 28, 200, 890, 1014])
def test_char_cnn_equals_plain_convolutions_over_the_reversed_padded_text(length):
    network, (text,) = tiny("char-cnn", max_length=1014), random_texts(length)
    states = one_hot_convolution(network, functional.pad(text.flip(0), (0, 1014 - length)))
    states = functional.max_pool1d(states.relu(), 3)
    for layer, pooling in zip(network.convolutions, (3, 1, 1, 1, 3), strict=True):
        states = functional.max_pool1d(nn.Conv1d.forward(layer, states).relu(), pooling)
    assert states.shape[1] == 34
    assert_close(run(network, [text])[0], network.head(network.dense(states.T.flatten())))


@pytest.mark.parametrize("preset", ["small", "published"])
def test_a_new_char_cnn_tells_texts_apart_wherever_they_start(preset):
    torch.manual_seed(0)
    sizes = ARCHITECTURES["char-cnn"].sizes(preset, {"max_length": 600})
    network, (text, other) = CharCnn(sizes, VOCABULARY, 50).eval(), random_texts(100, 100)
    spaces = torch.full((270,), SPACE_ID)  # a whole number of the last layer's positions
    texts = [torch.cat(parts) for parts in ([text, spaces[:135]], [text, spaces])]
    here, moved, different = run(network, [*texts, torch.cat([other, spaces])])
    assert_close(here, moved)
    assert 0.01 < (here - different).std() < 1


@pytest.mark.parametrize("name", ["char-cnn", "vdcnn"])
def test_a_step_cannot_shift_all_the_weights_of_a_dense_unit(name):
    network, texts = tiny(name), random_texts(30, 9)
    before = run(network, texts)
    network.dense[0].weight.data += 0.1
    network.constrain()
    assert_close(run(network, texts), before)


def test_k_max_keeps_the_order_and_the_earliest_of_equals():
    channels = torch.tensor([[[2.0, 9, 1, 3, 0, 7], [0, 0, 0, 5, 0, 0], [4, 4, 1, 6, 4, 4]]])
    assert k_max(channels.mT, 3).mT.tolist() == [[[9, 3, 7], [0, 0, 5], [4, 4, 6]]]


def test_dense_cnn_pools_as_caffe_does():
    sequence, lengths = torch.ones(1, 100, 1), []
    for _ in range(7):
        sequence = halve(sequence)
        lengths.append(sequence.shape[1])
    assert lengths == [50, 25, 12, 6, 3, 1, 1]
    assert halve(torch.arange(6.0).view(1, 6, 1)).flatten().tolist() == [1, 3, 4.5]


def test_a_saved_kim_cnn_is_not_shrunk_by_its_bound():
    network = tiny("kim-cnn")
    network.head.weight.data *= 20
    again = type(network).from_weights(network.weights())
    again.constrain()
    assert_close(again.head.weight, network.head.weight)
