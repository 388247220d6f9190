"""A Hugging Face encoder with its tokeniser, and how it reads texts."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from textblend.models.transformer import TransformerClassifier
from textblend.text.tokeniser import CONTINUATION
from textblend.training.batches import TokenIds, head_and_tail

_MAX_TOKENS = 256
_MAX_TOKEN_CHARACTERS = 12  # an average that real text stays under
_MAX_PLACEHOLDERS = 10
_SURROGATES = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Encoder:
    model: PreTrainedModel
    tokeniser: PreTrainedTokenizerBase

    @property
    def body(self) -> PreTrainedModel:
        """The model without its decoder, if it has one."""
        is_half = getattr(self.model.config, "is_encoder_decoder", False)
        body: PreTrainedModel = self.model.get_encoder() if is_half else self.model
        return body

    @property
    def max_tokens(self) -> int:
        # RoBERTa and its kin spend two positions on padding; XLNet reports no limit as -1.
        positions = getattr(self.body.config, "max_position_embeddings", -1)
        return min(_MAX_TOKENS, positions - 2) if positions > 0 else _MAX_TOKENS

    def try_out(self) -> None:
        """Raises whatever the model does if it cannot read a text, or its tokeniser's last word."""
        added = self.tokeniser.added_tokens_decoder  # real models may lack vectors for a few
        highest = max(set(self.tokeniser.get_vocab().values()) - set(added), default=0)
        with torch.no_grad():
            token_ids = torch.tensor([[*self.tokeniser("a a")["input_ids"], highest]])
            network = TransformerClassifier(self.body, n_classes=2)
            network(token_ids, torch.ones_like(token_ids, dtype=torch.bool))

    def encode(self, texts: Sequence[str], max_tokens: int) -> list[TokenIds]:
        half = max_tokens * _MAX_TOKEN_CHARACTERS // 2
        ends = [t if len(t) <= 2 * half else f"{t[:half]} {t[-half:]}" for t in texts]
        encoded = self.tokeniser(
            [_SURROGATES.sub("\ufffd", text) for text in ends],
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return [head_and_tail(ids, max_tokens) for ids in encoded["input_ids"]]

    def pieces(self) -> list[str]:
        """Whatever the tokeniser's own spelling, decoding shows whether a piece starts a word."""
        special = set(self.tokeniser.all_special_ids)
        ids = sorted(set(self.tokeniser.get_vocab().values()) - special)
        anchor = self.tokeniser.tokenize("a")
        decode = self.tokeniser.convert_tokens_to_string
        start = len(decode(anchor))
        pieces = []
        for token in self.tokeniser.convert_ids_to_tokens(ids):
            text = decode([*anchor, token])[start:]
            pieces.append(text[1:] if text.startswith(" ") else CONTINUATION + text)
        return pieces


def as_texts(pieces: Sequence[str]) -> list[str]:
    """For its word vector, each piece is read as a text of its own."""
    return [unicodedata.normalize("NFC", piece.removeprefix(CONTINUATION)) for piece in pieces]


def has_vocabulary(tokeniser: PreTrainedTokenizerBase) -> bool:
    """With its files missing, a tokeniser loads all the same, with a placeholder or two."""
    return len(tokeniser) > len(tokeniser.all_special_ids) + _MAX_PLACEHOLDERS
