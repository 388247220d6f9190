import pytest
import torch
import toy
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """A Hugging Face folder with an untrained one-layer BERT that reads 30 tokens."""
    words = [*toy.FILLER, *(cue for cues in toy.CUES.values() for cue in cues), "unseen", "##ing"]
    ids = {piece: i for i, piece in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", *words])}
    backend = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    backend.decoder = decoders.WordPiece()
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")}
    folder = tmp_path_factory.mktemp("encoder")
    PreTrainedTokenizerFast(tokenizer_object=backend, **special).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(ids),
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
def corpus():
    long_text = ("refund " + "please " * 50, "zebra")
    return toy.corpus(
        [*toy.examples(60), long_text],
        toy.examples(30, seed=1),
        ["parcel today", "help " * 99],
    )


@pytest.fixture(params=["bilstm", "transformer"])
def teacher(request, encoder_folder):
    return "bilstm" if request.param == "bilstm" else str(encoder_folder)
