"""A pretrained Hugging Face encoder, fine-tuned as a teacher."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from textblend.inference.transformer import TransformerModel, transformer_model
from textblend.networks.batches import Rows, autocast, run_in_batches
from textblend.networks.transformer import Encoder, TransformerClassifier, pieces_as_texts
from textblend.progress import Reporter
from textblend.runtime.model import Model
from textblend.supervised.dataset import Dataset
from textblend.teachers.classifier_head import adapted_network, without_head
from textblend.training.batches import training_batches
from textblend.training.clock import Stage
from textblend.training.loop import fit
from textblend.training.schedule import Schedule

_BATCH_TOKENS = 2048
_EPOCHS = 4
_MAX_EPOCHS, _WANTED_STEPS = 12, 200  # small data gets more epochs, to reach this many steps
_RATE = 1.5e-4  # for 6 layers of width 384; wider and deeper encoders need less
_HEAD_RATE = 5e-3


class TransformerTeacher:
    is_trained = is_quick = False

    def __init__(
        self,
        name: str,
        encoder: Encoder,
        device: torch.device,
        *,
        batch_size: int | None = None,
        reporter: Reporter | None = None,
    ) -> None:
        self.name, self._device, self._batch_size = name, device, batch_size
        self._pretrained, self.max_tokens = encoder, encoder.max_tokens
        self._reporter = reporter or Reporter()
        self._precision = "float32"
        self.n_layers, self.n_frozen_layers = len(_layers_of(encoder.body)), 0
        # Word vectors need no head, so any will do until `prepare`.
        self._network = encoder.network(n_classes=1).to(device).eval()

    @classmethod
    def frozen_copy(cls, model: TransformerModel, device: torch.device, precision: str) -> Self:
        """A teacher that labels as `model` does, which stays on the CPU and in float32."""
        network, encoder = model.network, model.encoder.model
        if device.type != "cpu" or precision != "float32":
            network, encoder = copy.deepcopy((network, encoder))
        teacher = cls(model.name, dataclasses.replace(model.encoder, model=encoder), device)
        teacher._network, teacher._precision = network.to(device), precision
        teacher.max_tokens = model.max_tokens
        teacher.freeze()
        return teacher

    @property
    def network(self) -> TransformerClassifier:
        return self._network

    def pieces(self) -> list[str]:
        return self._pretrained.pieces()

    def prepare(self, dataset: Dataset, *, precision: str, seed: int) -> None:
        self._precision, self._seed = precision, seed
        self._network = self._starting_network(dataset).to(self._device).eval()
        if self._device.type == "cpu":
            # Drawing dropout masks is a large part of a step here, and a few epochs do not
            # overfit without them.
            for module in self._network.modules():
                if isinstance(module, nn.Dropout):
                    module.p = 0.0

    def fit(self, dataset: Dataset, stage: Stage, steps: int | None) -> int:
        train, network = dataset.train, self._network
        mean_length = np.minimum(train.tokens.lengths, self.max_tokens).mean() + 2
        automatic = int(np.clip(min(_BATCH_TOKENS / mean_length, len(train) / 20), 8, 32))
        batch_size = self._batch_size or automatic
        epoch = -(-len(train) // batch_size)
        max_steps = max(_EPOCHS * epoch, min(_MAX_EPOCHS * epoch, _WANTED_STEPS))
        schedule = Schedule(stage, max_steps=max_steps, steps=steps)

        self._freeze_lower_layers()
        shape = self._pretrained.body.config
        rate = _RATE * min(384 / shape.hidden_size * (6 / shape.num_hidden_layers) ** 0.5, 2.0)
        groups = [
            {"params": [p for p in network.encoder.parameters() if p.requires_grad], "lr": rate},
            {"params": list(network.head.parameters()), "lr": _HEAD_RATE},
        ]

        def loss(logits: Tensor, rows: Rows) -> Tensor:
            targets, weights = train.batch(rows, self._device)
            return (dataset.task.loss(logits, targets) * weights).mean()

        fit(
            network,
            training_batches(
                len(train),
                lambda rows: self._pretrained.encode(
                    [train.texts[r] for r in rows], self.max_tokens
                ),
                batch_size=batch_size,
                seed=self._seed,
                max_tokens=max(2 * _BATCH_TOKENS, (self._batch_size or 0) * self.max_tokens),
                draws=dataset.draws,
            ),
            loss,
            [torch.optim.AdamW(groups, fused=True)],
            schedule,
            precision=self._precision,
        )
        return schedule.n_steps

    def to_model(self, dataset: Dataset) -> Model:
        return transformer_model(
            self.name,
            self._pretrained,
            self._network.head,
            max_tokens=int(self.max_tokens),
            labels=dataset.labels,
            task=dataset.task.name,
            scale=dataset.columns.scale,
            shift=dataset.columns.mean,
        )

    def freeze(self) -> None:
        # Labelling is quickest with no casts between layers. Buffers, such as rotary frequencies,
        # keep their precision.
        for parameter in self._network.encoder.parameters():
            parameter.data = parameter.data.to(getattr(torch, self._precision))

    def logits(self, texts: Sequence[str]) -> Tensor:
        return self._apply(self._network, texts)

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        return self._apply(self._network.pool, pieces_as_texts(pieces))

    def n_bytes(self) -> int:
        return 4 * sum(parameter.numel() for parameter in self._network.parameters())

    def _starting_network(self, dataset: Dataset) -> TransformerClassifier:
        """A classifier keeps its trained head if that fits the dataset. Others get a new one."""
        if self._pretrained.settings.is_classifier:
            if network := adapted_network(self._pretrained, dataset, self._device, self._reporter):
                return network
            self._pretrained = without_head(self._pretrained)
        network = self._pretrained.network(dataset.n_classes)
        network.head.bias.data += dataset.neutral_logits()
        return network

    def _freeze_lower_layers(self) -> None:
        """With the weights that come before them, or gradients would still have to pass through."""
        body = self._pretrained.body
        lower = {id(p) for p in _layers_of(body)[: self.n_frozen_layers].parameters()}
        for parameter in body.parameters():
            if not lower:
                break
            lower.discard(id(parameter.requires_grad_(False)))

    def _apply(self, forward: Callable[[Tensor, Tensor], Tensor], texts: Sequence[str]) -> Tensor:
        with autocast(self._device, self._precision):
            return run_in_batches(
                forward, self._pretrained.encode(texts, self.max_tokens), self._device
            )


def _layers_of(encoder: PreTrainedModel) -> nn.ModuleList:
    """Lowest first. Layers that share their weights, as ALBERT's do, are in no such list."""
    n_layers = getattr(encoder.config, "num_hidden_layers", None)
    stacks = (m for m in encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == n_layers)
    return next(stacks, nn.ModuleList())
