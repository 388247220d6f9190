"""The blending loss of Pahwa (2018), with the temperature of Hinton et al. (2015)."""

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn import functional

NO_LABEL = -1


def padded_classes(classes: npt.NDArray[np.int64], n_rows: int) -> Tensor:
    """`classes`, then NO_LABEL up to `n_rows`."""
    return functional.pad(torch.from_numpy(classes), (0, n_rows - len(classes)), value=NO_LABEL)


def blending_loss(
    logits: Tensor,
    teacher_logits: Tensor,
    labels: Tensor,
    scored: Tensor,
    *,
    soft_weight: float,
    temperature: float,
) -> Tensor:
    """The batch mean of λ·T²·CE(teacher at T, student at T) + (1 − λ)·CE(label, student).

    logits, teacher_logits: (batch, n_classes). labels: (batch,), NO_LABEL on unlabelled rows,
    which have the soft term only. scored: (batch,), false on rows that the teacher has not
    read, which have the hard term only, at full weight.
    """
    targets = (teacher_logits / temperature).softmax(dim=1)
    soft = functional.cross_entropy(logits / temperature, targets, reduction="none")
    hard = functional.cross_entropy(logits, labels, reduction="none", ignore_index=NO_LABEL)
    blended = soft_weight * temperature**2 * soft + (1 - soft_weight) * hard
    return torch.where(scored, blended, hard).mean()
