"""Shared fixtures. They import torch only when used, so the other tests start quickly."""

import random
import uuid

import pytest

from textblend.runtime import overlap


@pytest.fixture(autouse=True)
def repeatable_sketch_noise(request, monkeypatch):
    """A sketch's noise takes no seed, so a test that reads one would fail now and then."""
    if "real_noise" not in request.fixturenames:
        monkeypatch.setattr(overlap, "token_bytes", random.Random(0).randbytes)


@pytest.fixture(autouse=True)
def own_vector_cache(tmp_path_factory, monkeypatch):
    """A stand-in for a default teacher must not write to the user's cache, or read from it."""
    folder = str(tmp_path_factory.getbasetemp() / f"assets-{uuid.uuid4().hex}")
    monkeypatch.setenv("HF_ASSETS_CACHE", folder)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", folder)


@pytest.fixture
def real_noise():
    """Leaves the noise as users get it."""


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """A Hugging Face folder with an untrained one-layer BERT that reads 30 tokens."""
    import torch
    import toy
    from tiny_bert import tokeniser_of
    from transformers import BertConfig, BertModel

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
    import toy

    long_text = ("refund " + "please " * 50, "zebra")
    return toy.dataset(
        [*toy.examples(60), long_text],
        toy.examples(30, seed=1),
        ["parcel today", "help " * 99],
    )


@pytest.fixture(params=["bilstm", "transformer"])
def teacher(request, encoder_folder):
    return "bilstm" if request.param == "bilstm" else str(encoder_folder)


@pytest.fixture
def use_hub_at(tmp_path, monkeypatch):
    """A function that points the Hugging Face client at a stand-in, with an empty cache."""
    from huggingface_hub import constants

    def use(address):
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)

    return use
