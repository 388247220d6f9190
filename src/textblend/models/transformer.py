"""A pretrained Hugging Face encoder with mean pooling and a linear head."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


class TransformerClassifier(nn.Module):
    def __init__(self, encoder: PreTrainedModel, *, n_classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        # Frozen word embeddings save most of the optimiser's work, and keep words that the
        # training set lacks in the same space as those it has.
        encoder.get_input_embeddings().requires_grad_(False)
        self.head = nn.Linear(encoder.config.hidden_size, n_classes)

    def pool(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """token_ids, mask: (batch, time), padded at the end, mask true on real tokens.

        Returns the mean of the last layer: (batch, hidden_size).
        """
        states: Tensor = self.encoder(input_ids=token_ids, attention_mask=mask.long())[0]
        total = (states.float() * mask[..., None]).sum(dim=1)
        return total / mask.sum(dim=1, keepdim=True).clamp(min=1)

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        """Returns logits: (batch, n_classes)."""
        pooled = self.pool(token_ids, mask)
        with torch.autocast(pooled.device.type, enabled=False):  # bfloat16 would coarsen the logits
            logits: Tensor = self.head(pooled)
        return logits
