"""Fine-tune a pretrained language model on other text, as in ULMFiT (Howard and Ruder 2018)."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer, SparseAdam

from textblend.lm.model import LanguageModel
from textblend.lm.objective import NextToken, Windows
from textblend.lm.settings import DROPOUT_KEYS, LmSettings
from textblend.networks.awd_lstm import DROPOUTS
from textblend.networks.language import LanguageNetwork
from textblend.text.folding import fold
from textblend.text.tokeniser import UNK_ID, Tokeniser
from textblend.training.loop import TrainingSetup

Group = list[nn.Parameter]

_RATE_RATIO = 2.6  # between the rates of one parameter group and the next one down
_BETAS = (0.7, 0.99)
_FINE_TUNING = LmSettings.from_dict(
    dict(zip(DROPOUT_KEYS, DROPOUTS, strict=True), dropout_ramp=4.0, batch_size=32, bptt=35)
)


def known_rows(model: LanguageModel, tokeniser: Tokeniser) -> Tensor:
    """(n_entries,): the model's embedding row for each of the tokeniser's entries, or -1 if none.

    Of spellings that fold to the same entry, such as "The" and "the", the more frequent is taken.
    """
    rows: dict[str, int] = {}
    for row, entry in enumerate(model.pieces, UNK_ID + 1):
        rows.setdefault(fold(entry), row)
    found = (rows.get(entry, -1) for entry in tokeniser.vocabulary[UNK_ID + 1 :])
    return torch.tensor([*range(UNK_ID + 1), *found])


def with_vocabulary(model: LanguageModel, tokeniser: Tokeniser) -> LanguageModel:
    """A trainable copy of the model that has the tokeniser's vocabulary.

    An entry that the model lacks gets the mean vector and the mean bias.
    """
    rows, weights = known_rows(model, tokeniser), model.network.state_dict()
    for name in ("embedding.weight", "bias"):
        weights[name] = torch.cat([weights[name], weights[name].mean(dim=0, keepdim=True)])[rows]
    network = LanguageNetwork(model.cell, model.sizes, len(rows))
    network.load_state_dict(weights)
    return dataclasses.replace(model, tokeniser=tokeniser, network=network.eval())


def layer_groups(layers: nn.ModuleList) -> list[Group]:
    """A parameter group for each layer, the top layer first."""
    return [list(layer.parameters()) for layer in reversed(layers)]


def discriminative_adam(
    groups: Sequence[Group], rate: float, weight_decay: float, *, is_last_sparse: bool = False
) -> list[Optimizer]:
    """Adam with discriminative rates: `rate` for the first group, and lower for each later one."""
    rated = [
        {"params": group, "lr": rate / _RATE_RATIO**depth} for depth, group in enumerate(groups)
    ]
    sparse = [SparseAdam([rated.pop()], betas=_BETAS)] if is_last_sparse else []
    return [AdamW(rated, betas=_BETAS, weight_decay=weight_decay, fused=True), *sparse]


def fine_tuning_windows(stream: Tensor) -> Windows:
    return Windows(stream, batch_size=_FINE_TUNING.batch_size, bptt=_FINE_TUNING.bptt)


def fine_tuning(
    network: LanguageNetwork,
    stream: Tensor,
    *,
    rate: float,
    weight_decay: float,
    seed: int,
    precision: str,
) -> TrainingSetup:
    """Set up next-token training on `stream`, with discriminative learning rates.

    The embedding is also the decoder, so it belongs to the top group.
    """
    groups = [
        [*network.embedding.parameters(), network.bias],
        *layer_groups(network.encoder.layers),
    ]
    return TrainingSetup(
        NextToken(network, _FINE_TUNING, stream, precision=precision),
        fine_tuning_windows(stream).draw(seed),
        discriminative_adam(groups, rate, weight_decay),
    )
