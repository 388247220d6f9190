"""A pretrained Hugging Face encoder, fine-tuned as a teacher."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from textblend.blending.corpus import Corpus
from textblend.blending.pretrained import encoder_of, pack_encoder
from textblend.models.transformer import TransformerClassifier
from textblend.runtime.container import Tensors
from textblend.text.tokeniser import CONTINUATION
from textblend.training.batches import Rows, TokenIds, head_and_tail, training_batches
from textblend.training.clock import Stage
from textblend.training.device import autocast
from textblend.training.loop import apply, fit
from textblend.training.schedule import Schedule

_MAX_TOKENS = 256
_MAX_TOKEN_CHARACTERS = 12  # an average that real text stays under
_BATCH_TOKENS = 2048
_EPOCHS = 4
_MAX_EPOCHS, _WANTED_STEPS = 12, 200  # small data gets more epochs, to reach this many steps
_RATE = 1.5e-4  # for 6 layers of width 384; wider and deeper encoders need less
_HEAD_RATE = 5e-3
_SURROGATES = re.compile("[\ud800-\udfff]")


class TransformerTeacher:
    architecture = "transformer"

    def __init__(
        self,
        name: str,
        model: PreTrainedModel,
        tokeniser: PreTrainedTokenizerBase,
        device: torch.device,
    ) -> None:
        self.name, self._model = name, model
        encoder = encoder_of(model)
        self._encoder, self._tokeniser, self._device = encoder, tokeniser, device
        # RoBERTa and its kin spend two positions on padding; XLNet reports no limit as -1.
        positions = getattr(encoder.config, "max_position_embeddings", -1)
        self.max_tokens = min(_MAX_TOKENS, positions - 2) if positions > 0 else _MAX_TOKENS

    def pieces(self) -> list[str]:
        """Whatever the tokeniser's own spelling, decoding shows whether a piece starts a word."""
        special = set(self._tokeniser.all_special_ids)
        ids = sorted(set(self._tokeniser.get_vocab().values()) - special)
        anchor = self._tokeniser.tokenize("a")
        decode = self._tokeniser.convert_tokens_to_string
        start = len(decode(anchor))
        pieces = []
        for token in self._tokeniser.convert_ids_to_tokens(ids):
            text = decode([*anchor, token])[start:]
            pieces.append(text[1:] if text.startswith(" ") else CONTINUATION + text)
        return pieces

    def prepare(self, corpus: Corpus, *, precision: str, seed: int) -> None:
        self._precision, self._seed = precision, seed
        self._network = TransformerClassifier(self._encoder, n_classes=corpus.n_classes)
        self._network.head.bias.data += corpus.neutral_logits()
        self._network.to(self._device).eval()
        if self._device.type == "cpu":
            # Drawing dropout masks is a large part of a step here, and a few epochs do not
            # overfit without them.
            for module in self._network.modules():
                if isinstance(module, nn.Dropout):
                    module.p = 0.0

    def fit(self, corpus: Corpus, stage: Stage, steps: int | None) -> int:
        train, network = corpus.train, self._network
        mean_length = np.minimum(train.tokens.lengths, self.max_tokens).mean() + 2
        batch_size = int(np.clip(min(_BATCH_TOKENS / mean_length, len(train) / 20), 8, 32))
        epoch = -(-len(train) // batch_size)
        max_steps = max(_EPOCHS * epoch, min(_MAX_EPOCHS * epoch, _WANTED_STEPS))
        schedule = Schedule(stage, max_steps=max_steps, steps=steps)

        shape = self._encoder.config
        rate = _RATE * min(384 / shape.hidden_size * (6 / shape.num_hidden_layers) ** 0.5, 2.0)
        groups = [
            {"params": [p for p in self._encoder.parameters() if p.requires_grad], "lr": rate},
            {"params": list(network.head.parameters()), "lr": _HEAD_RATE},
        ]

        def loss(logits: Tensor, rows: Rows) -> Tensor:
            targets, weights = train.batch(rows, self._device)
            return (corpus.task.loss(logits, targets) * weights).mean()

        fit(
            network,
            training_batches(
                len(train),
                lambda rows: self._encode([train.texts[row] for row in rows]),
                batch_size=batch_size,
                seed=self._seed,
                max_tokens=2 * _BATCH_TOKENS,
                draws=corpus.draws,
            ),
            loss,
            [torch.optim.AdamW(groups, fused=True)],
            schedule,
            precision=self._precision,
        )
        return schedule.n_steps

    def freeze(self) -> None:
        # Labelling is quickest with no casts between layers. Buffers, such as rotary frequencies,
        # keep their precision.
        for parameter in self._encoder.parameters():
            parameter.data = parameter.data.to(getattr(torch, self._precision))

    def logits(self, texts: Sequence[str]) -> Tensor:
        return self._apply(self._network, texts)

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        """Each piece is read as a text of its own."""
        words = [unicodedata.normalize("NFC", p.removeprefix(CONTINUATION)) for p in pieces]
        return self._apply(self._network.pool, words)

    def n_bytes(self) -> int:
        return 4 * sum(parameter.numel() for parameter in self._network.parameters())

    def head(self) -> nn.Linear:
        return self._network.head

    def body(self) -> Tensors:
        return pack_encoder(self._model, self._tokeniser)

    def _apply(self, forward: Callable[[Tensor, Tensor], Tensor], texts: Sequence[str]) -> Tensor:
        with autocast(self._device, self._precision):
            return apply(forward, self._encode(texts), self._device)

    def _encode(self, texts: Sequence[str]) -> list[TokenIds]:
        half = self.max_tokens * _MAX_TOKEN_CHARACTERS // 2
        ends = [t if len(t) <= 2 * half else f"{t[:half]} {t[-half:]}" for t in texts]
        encoded = self._tokeniser(
            [_SURROGATES.sub("\ufffd", text) for text in ends],
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return [head_and_tail(ids, self.max_tokens) for ids in encoded["input_ids"]]
