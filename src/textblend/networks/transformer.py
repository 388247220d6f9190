"""A pretrained Hugging Face model with a linear head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

# The names that sentence-transformers uses, in the order in which it joins several.
POOLINGS = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")


class TransformerClassifier(nn.Module):
    """The head reads the pooled last states. Pooling leaves out the first `n_skipped` tokens."""

    def __init__(
        self,
        encoder: PreTrainedModel,
        *,
        n_classes: int,
        pooling: Sequence[str] = ("mean",),
        n_skipped: int = 0,
    ) -> None:
        super().__init__()
        self.encoder, self._pooling, self._n_skipped = encoder, pooling, n_skipped
        # Frozen word embeddings save most of the optimiser's work, and keep words that the
        # training set lacks in the same space as those it has.
        encoder.get_input_embeddings().requires_grad_(False)
        self.head = nn.Linear(self._n_features(), n_classes)

    def pool(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns each pooling of the last layer, side by side: (batch, n_poolings * hidden_size).
        """
        states = self._body()(input_ids=token_ids, attention_mask=mask.long())[0].float()
        if self._n_skipped:
            mask = mask & (mask.cumsum(dim=1) > self._n_skipped)
        return torch.cat([_pooled(states, mask, kind) for kind in self._pooling], dim=1)

    def features(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """What the head reads: (batch, n_features), float32."""
        return self.pool(token_ids, mask)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """Returns logits: (batch, n_classes)."""
        features = self.features(token_ids, mask)
        with torch.autocast(mask.device.type, enabled=False):  # bfloat16 would coarsen the logits
            logits: Tensor = self.head(features)
        return logits

    def _body(self) -> PreTrainedModel:
        return self.encoder

    def _n_features(self) -> int:
        return len(self._pooling) * int(self.encoder.config.hidden_size)


class AdaptedClassifier(TransformerClassifier):
    """`encoder` is a trained classifier, and the head turns its logits into those of our labels."""

    def features(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        config = self.encoder.config
        padding = getattr(config, "pad_token_id", None) or 0
        # Some classifiers find a text's end by its token ids, and not by the mask.
        token_ids = token_ids.masked_fill(~mask, padding)
        if getattr(config, "is_encoder_decoder", False):  # these allow one end token in each text
            is_end = token_ids == config.eos_token_id
            is_early = is_end.cumsum(dim=1) < is_end.sum(dim=1, keepdim=True)
            token_ids = token_ids.masked_fill(is_end & is_early, padding)
        logits: Tensor = self.encoder(input_ids=token_ids, attention_mask=mask.long()).logits
        return logits.float()

    def _body(self) -> PreTrainedModel:
        return without_decoder(self.encoder.base_model)

    def _n_features(self) -> int:
        return int(self.encoder.config.num_labels)


def without_decoder(model: Any) -> PreTrainedModel:
    # The config of a T5 that was saved without its decoder denies having one.
    has_both = hasattr(model, "encoder") and hasattr(model, "decoder")
    has_decoder = has_both or getattr(model.config, "is_encoder_decoder", False)
    body: PreTrainedModel = model.get_encoder() if has_decoder else model
    return body


def _pooled(states: Tensor, mask: Tensor, kind: str) -> Tensor:
    """states: (batch, time, size). Returns (batch, size), with zeros for a text of no tokens."""
    count = mask.sum(dim=1, keepdim=True)
    if kind == "max":
        return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1).where(count > 0, 0)
    weights = mask
    if kind == "cls":
        weights = mask & (mask.cumsum(dim=1) == 1)
    elif kind == "lasttoken":
        weights = mask & (mask.cumsum(dim=1) == count)
    elif kind == "weightedmean":
        weights = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    divisor = weights.sum(dim=1, keepdim=True).clamp(min=1)
    total = (states * weights[..., None]).sum(dim=1)
    return total / (divisor.sqrt() if kind == "mean_sqrt_len_tokens" else divisor)
