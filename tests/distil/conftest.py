import pytest
import torch
import toy
from tiny_bert import tokeniser_of
from transformers import BertConfig, BertModel


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """A Hugging Face folder with an untrained one-layer BERT that reads 30 tokens."""
    words = [*toy.FILLER, *(cue for cues in toy.CUES.values() for cue in cues), "unseen", "##ing"]
    tokeniser = tokeniser_of(words)
    folder = tmp_path_factory.mktemp("encoder")
    tokeniser.save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(tokeniser),
        hidden_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=32,
    )
    encoder = BertModel(config)
    torch.nn.init.normal_(encoder.get_input_embeddings().weight)
    encoder.save_pretrained(folder)
    return folder


@pytest.fixture
def dataset():
    long_text = ("refund " + "please " * 50, "zebra")
    return toy.dataset(
        [*toy.examples(60), long_text],
        toy.examples(30, seed=1),
        ["parcel today", "help " * 99],
    )


@pytest.fixture(params=["bilstm", "transformer"])
def teacher(request, encoder_folder):
    return "bilstm" if request.param == "bilstm" else str(encoder_folder)
