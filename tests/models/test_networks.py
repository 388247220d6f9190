"""One contract for every network, and the student's agreement with the runtime."""

import numpy as np
import pytest
import torch
from torch.nn import functional
from transformers import BertConfig, BertModel

import textblend
from textblend.models.bilstm import BiLstm
from textblend.models.cnn import Cnn
from textblend.models.transformer import TransformerClassifier
from textblend.runtime.kernels import available_kernels
from textblend.runtime.quantise import build_model
from textblend.text.tokeniser import Tokeniser
from textblend.text.vocabulary import build_vocabulary
from textblend.training.batches import training_batches
from textblend.training.clock import Clock, Reporter
from textblend.training.loop import apply, fit
from textblend.training.schedule import Schedule

CPU = torch.device("cpu")


def cnn(n_words=50, widths=(1, 2, 3)):
    return Cnn(torch.randn(n_words, 16), widths=widths, n_filters=24, n_classes=3, dropout=0.1)


def bilstm():
    return BiLstm(torch.randn(50, 16), n_classes=3, hidden_size=16, dropout=0.1)


def transformer():
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(vocab_size=50, intermediate_size=32, max_position_embeddings=2000, **shape)
    return TransformerClassifier(BertModel(config), n_classes=3)


@pytest.fixture(params=[cnn, bilstm, transformer])
def network(request):
    torch.manual_seed(0)
    return request.param().eval()


def test_batch_order_and_padding_change_nothing(network):
    rng = np.random.default_rng(0)
    texts = [rng.integers(50, size=n).tolist() for n in (3, 1, 700, 0, 2, 40)]
    texts += [texts[0]] * 6
    alone = torch.cat([apply(network, [text], CPU) for text in texts])
    assert alone.isfinite().all()
    torch.testing.assert_close(apply(network, texts, CPU), alone, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("n_rows", "batch_size"), [(33, 32), (6, 1), (6, 32)])
def test_learns_with_any_batch_size(network, n_rows, batch_size):
    classes = torch.arange(n_rows) % 3
    texts = [[10 + int(label), 5][: 1 + row % 2] for row, label in enumerate(classes)]
    for module in network.modules():
        if isinstance(module, torch.nn.Embedding):
            module.sparse = False
    with Clock(1e6, Reporter()).stage("test") as stage:
        fit(
            network,
            training_batches(
                n_rows, lambda rows: [texts[i] for i in rows], batch_size=batch_size, seed=0
            ),
            lambda logits, rows: functional.cross_entropy(logits, classes[rows]),
            [torch.optim.Adam(network.parameters(), lr=0.01)],
            Schedule(stage, max_steps=80),
        )
    assert apply(network, texts, CPU).argmax(dim=1).tolist() == classes.tolist()


@pytest.mark.parametrize("widths", [(1, 2, 3), (3, 4, 5), (1,), (4, 2)])
def test_every_kernel_agrees_with_torch(tmp_path, widths):
    texts = [
        "",
        "?",
        "ok",
        "cancel my plan",
        "退款 🙂 hoàn tiền",
        "refund " * 500,
        "my plan? ok " * 9,
    ]
    vocabulary = build_vocabulary(texts, max_size=500)
    torch.manual_seed(0)
    network = cnn(len(vocabulary), widths).eval()
    torch.nn.init.normal_(network.bias, std=0.3)
    torch.nn.init.normal_(network.head.weight, std=0.15)
    encode = Tokeniser(vocabulary).encode
    expected = apply(network, [encode(text) for text in texts], CPU).softmax(dim=1).numpy()
    assert np.ptp(expected, axis=0).max() > 0.1, "the texts must differ by more than the tolerance"

    model = build_model(network.weights(), vocabulary=vocabulary, labels=[0, 1, 2], training={})
    model.save(tmp_path / "m.tblend")
    for kernel in available_kernels():
        loaded = textblend.load(tmp_path / "m.tblend", kernel=kernel)
        np.testing.assert_allclose(loaded.predict_proba(texts), expected, atol=0.01)
