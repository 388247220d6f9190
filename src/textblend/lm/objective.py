"""Predicting the next token, with the regularisers of Merity et al. (2017)."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch.nn import functional

from textblend.lm.averaging import Averaging
from textblend.lm.sampling import SampledSoftmax
from textblend.lm.settings import LmConfig
from textblend.lm.windows import Window
from textblend.networks import awd_lstm
from textblend.networks.language import LanguageNetwork
from textblend.training import distributed
from textblend.training.checkpoints import State
from textblend.training.loop import Objective


class NextToken(Objective[Window]):
    network: LanguageNetwork
    remedy = "Try a lower learning rate or another --seed."

    def __init__(
        self,
        network: LanguageNetwork,
        config: LmConfig,
        stream: Tensor,
        averaging: Averaging | None = None,
    ) -> None:
        super().__init__(network)
        self.max_gradient_norm = config.max_gradient_norm
        self._config, self._averaging = config, averaging
        self._carried: awd_lstm.State = []
        if distributed.world_size() > 1:
            # It must know beforehand, and as the decoder the table can be dense.
            network.embedding.sparse = False
        self._sampling = None
        if 0 < 2 * config.n_sampled < len(network.bias):
            counts = stream.bincount(minlength=len(network.bias)).to(self.device)
            self._sampling = SampledSoftmax(counts, config.n_sampled)

    def before_step(self, step: int, batch: Window) -> float:
        config = self._config
        strength = min(batch.epochs / config.dropout_ramp, 1) if config.dropout_ramp else 1
        self.network.encoder.set_dropouts([strength * share for share in config.dropouts])
        return batch.length / config.bptt  # or a short window's tokens would count for more

    def loss(self, batch: Window) -> Tensor:
        token_ids = batch.token_ids.to(self.device, torch.int64)
        carried = None if batch.epochs.is_integer() else self._carried
        encoded: awd_lstm.Encoded = self.network(token_ids[:, :-1], carried)
        outputs, undropped, state = encoded
        self._carried = [(output.detach(), cell.detach()) for output, cell in state]
        rows, targets = outputs.flatten(0, 1), token_ids[:, 1:].flatten()
        if self._sampling:
            loss = self._sampling.loss(self.network, rows, targets)
        else:
            loss = functional.cross_entropy(self.network.decode(rows), targets)
        loss = loss + self._config.ar * outputs.square().mean()
        if batch.length > 1:
            loss = loss + self._config.tar * undropped.diff(dim=1).square().mean()
        return loss

    def after_backward(self) -> None:
        """A table's gradients are summed more quickly while sparse. Clipping needs them dense."""
        weight = self.network.embedding.weight
        assert weight.grad is not None
        weight.grad = weight.grad.to_dense()

    def after_step(self) -> None:
        if self._averaging:
            self._averaging.update()

    def finished_weights(self) -> AbstractContextManager[object]:
        return self._averaging.applied() if self._averaging else super().finished_weights()

    def has_converged(self, score: float) -> bool:
        return bool(self._averaging and self._averaging.has_converged(score))

    def state(self) -> State:
        carried = distributed.all_gather(
            [[part.clone() for part in layer] for layer in self._carried]
        )
        return {"carried": carried, "averaging": self._averaging and self._averaging.state()}

    def load(self, state: State) -> None:
        carried = distributed.for_this_rank(state["carried"])
        self._carried = [(h.to(self.device), c.to(self.device)) for h, c in carried]
        if self._averaging:
            self._averaging.load(state["averaging"])
