"""A Hugging Face encoder with its tokeniser, and how it reads texts."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from textblend.networks.transformer import (
    POOLINGS,
    AdaptedClassifier,
    TransformerClassifier,
    without_decoder,
)
from textblend.text.tokeniser import CONTINUATION
from textblend.training.batches import TokenIds, head_and_tail

_MAX_TOKENS = 256
_MAX_TOKEN_CHARACTERS = 12  # an average that real text stays under
_MAX_PLACEHOLDERS = 10
_SURROGATES = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class EncoderSettings:
    """How a model was trained to be used. A model file of format 1 always has the defaults."""

    pooling: tuple[str, ...] = ("mean",)
    prefix: str = ""  # goes before every text
    pool_prefix: bool = True  # whether the prefix's tokens count in the pooling
    lower_case: bool = False
    is_classifier: bool = False  # the model has a trained head of its own

    def __post_init__(self) -> None:
        if not self.pooling or not set(self.pooling) <= set(POOLINGS):
            raise ValueError(f"its pooling, {list(self.pooling)!r:.60}, is unknown")

    @property
    def model_class(self) -> Any:
        return AutoModelForSequenceClassification if self.is_classifier else AutoModel


@dataclass(frozen=True)
class Encoder:
    model: PreTrainedModel
    tokeniser: PreTrainedTokenizerBase
    settings: EncoderSettings = field(default_factory=EncoderSettings)

    @property
    def body(self) -> PreTrainedModel:
        """The model without its decoder and its head, if it has them."""
        return without_decoder(self.model.base_model if self.settings.is_classifier else self.model)

    @property
    def max_tokens(self) -> int:
        # RoBERTa and its kin spend two positions on padding; XLNet reports no limit as -1.
        positions = getattr(self.body.config, "max_position_embeddings", -1)
        return min(_MAX_TOKENS, positions - 2) if positions > 0 else _MAX_TOKENS

    def network(self, n_classes: int) -> TransformerClassifier:
        """The model, not a copy of it, under a new linear head."""
        settings = self.settings
        n_skipped = 0 if settings.pool_prefix else self._n_prefix_tokens
        kind = AdaptedClassifier if settings.is_classifier else TransformerClassifier
        model = self.model if settings.is_classifier else self.body
        return kind(model, n_classes=n_classes, pooling=settings.pooling, n_skipped=n_skipped)

    def try_out(self) -> None:
        """Raises whatever the model does if it cannot read a text, or its tokeniser's last word."""
        added = self.tokeniser.added_tokens_decoder  # real models may lack vectors for a few
        highest = max(set(self.tokeniser.get_vocab().values()) - set(added), default=0)
        with torch.no_grad():
            token_ids = torch.tensor([[*self.tokeniser("a a")["input_ids"], highest]])
            self.network(n_classes=2)(token_ids, torch.ones_like(token_ids, dtype=torch.bool))

    def encode(self, texts: Sequence[str], max_tokens: int) -> list[TokenIds]:
        half = max_tokens * _MAX_TOKEN_CHARACTERS // 2
        ends = [t if len(t) <= 2 * half else f"{t[:half]} {t[-half:]}" for t in texts]
        n_kept = min(self._n_prefix_tokens, max_tokens // 2)
        return [_shortened(ids, max_tokens, n_kept) for ids in self._token_ids(ends)]

    @cached_property
    def _n_prefix_tokens(self) -> int:
        """With the special tokens that come before the prefix."""
        if not self.settings.prefix:
            return 0
        [token_ids] = self._token_ids([""])
        return len(token_ids) - len(set(token_ids[-1:]) & set(self.tokeniser.all_special_ids))

    def _token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [_SURROGATES.sub("\ufffd", self.settings.prefix + text) for text in texts]
        encoded = self.tokeniser(
            [text.lower() for text in texts] if self.settings.lower_case else texts,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return list(encoded["input_ids"])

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


def _shortened(token_ids: list[int], max_tokens: int, n_kept: int) -> TokenIds:
    """The first `n_kept` tokens, then the start and the end of the rest."""
    if len(token_ids) <= max_tokens:
        return token_ids
    rest = head_and_tail(token_ids[n_kept:], max_tokens - n_kept)
    return np.array([*token_ids[:n_kept], *rest], np.int32)


def as_texts(pieces: Sequence[str]) -> list[str]:
    """For its word vector, each piece is read as a text of its own."""
    return [unicodedata.normalize("NFC", piece.removeprefix(CONTINUATION)) for piece in pieces]


def has_vocabulary(tokeniser: PreTrainedTokenizerBase) -> bool:
    """With its files missing, a tokeniser loads all the same, with a placeholder or two."""
    return len(tokeniser) > len(tokeniser.all_special_ids) + _MAX_PLACEHOLDERS
