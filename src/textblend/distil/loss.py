"""The blending loss of Pahwa (2018), with the temperature of Hinton et al. (2015)."""

import torch
from torch import Tensor

from textblend.tasks import Task


def blending_loss(
    task: Task,
    logits: Tensor,
    *,
    teacher_logits: Tensor,
    scored: Tensor,
    targets: Tensor,
    labelled: Tensor,
    soft_weight: float,
    temperature: float,
) -> Tensor:
    """(batch,): λ·T²·loss(student at T, teacher at T) + (1 − λ)·loss(student, target).

    logits, teacher_logits, targets: (batch, n_classes). labelled: (batch,), false on rows that
    have the soft term only. scored: (batch,), false on rows that the teacher has not read, which
    have the hard term only, at full weight.
    """
    soft = task.loss(logits / temperature, task.activate(teacher_logits / temperature))
    hard = task.loss(logits, targets) * labelled
    blended = soft_weight * temperature**2 * soft + (1 - soft_weight) * hard
    return torch.where(scored, blended, hard)
