"""What a network over the student's tokens learns from: labelled rows, then any others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from textblend.blending.corpus import Corpus, Tokens
from textblend.blending.loss import blending_loss
from textblend.training.batches import Batch, Rows, training_batches

_NOT_SCORED, _NEUTRAL = -1, 0


@dataclass(frozen=True)
class Lessons:
    corpus: Corpus
    tokens: Tokens  # the corpus's training rows come first
    teacher_logits: Tensor  # (1 + n_scored, n_classes): neutral logits, then the teacher's
    logit_rows: Rows  # (n_rows,): each row's place in those, or _NOT_SCORED

    @classmethod
    def build(
        cls,
        corpus: Corpus,
        others: Sequence[Tokens],
        scored_rows: Sequence[int] = (),
        logits: Sequence[Tensor] = (),
    ) -> Self:
        """`logits` belong to `scored_rows`. Any other unlabelled row is taught to be neutral."""
        tokens = Tokens.join([corpus.train.tokens, *others])
        logit_rows = np.full(len(tokens), _NEUTRAL)
        logit_rows[: len(corpus.train)] = _NOT_SCORED
        logit_rows[list(scored_rows)] = np.arange(1, len(scored_rows) + 1)
        return cls(corpus, tokens, torch.cat([corpus.neutral_logits()[None], *logits]), logit_rows)

    @property
    def n_scored(self) -> int:
        return len(self.teacher_logits) - 1

    def batches(self, *, batch_size: int, max_tokens: int, seed: int) -> Iterator[Batch]:
        draws, n_rows = self.corpus.draws, len(self.tokens)
        return training_batches(
            n_rows,
            lambda rows: self.tokens.sequences(max_tokens, rows),
            batch_size=batch_size,
            seed=seed,
            draws=None if draws is None else np.append(draws, np.ones(n_rows - len(draws))),
            coarse=True,
        )

    def loss(
        self, logits: Tensor, rows: Rows, *, soft_weight: float = 1.0, temperature: float = 1.0
    ) -> Tensor:
        train, device = self.corpus.train, logits.device
        labelled, logit_rows = rows < len(train), torch.from_numpy(self.logit_rows[rows])
        targets, weights = train.batch(np.where(labelled, rows, 0), device)
        is_labelled = torch.from_numpy(labelled).to(device)
        losses = blending_loss(
            self.corpus.task,
            logits,
            teacher_logits=self.teacher_logits[logit_rows].to(device),
            scored=(logit_rows != _NOT_SCORED).to(device),
            targets=targets,
            labelled=is_labelled,
            soft_weight=soft_weight,
            temperature=temperature,
        )
        return (losses * weights.where(is_labelled, 1.0)).mean()
