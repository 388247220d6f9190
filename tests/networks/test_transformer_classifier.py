"""The pretrained encoder's wrapper keeps the same promise about padding as our own networks."""

import torch
from tiny_networks import assert_close, random_texts, run
from transformers import BertConfig, BertModel

from textblend.networks.transformer import TransformerClassifier


def test_batch_order_and_padding_change_nothing():
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(vocab_size=50, intermediate_size=32, **shape)
    network = TransformerClassifier(BertModel(config), n_classes=3).eval()
    texts = random_texts(3, 1, 300, 0, 2, 40)
    alone = torch.cat([run(network, [text]) for text in texts])
    assert alone.isfinite().all()
    assert_close(run(network, texts[::-1], extra=2, filler=7), alone.flip(0))
