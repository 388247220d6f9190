"""What a kind of training supplies to the one loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

from torch import Tensor, nn

from textblend.networks.network import Network
from textblend.training.batches import Batch, Rows
from textblend.training.checkpoints import State
from textblend.training.device import autocast

_Batch = TypeVar("_Batch")


class Objective(ABC, Generic[_Batch]):
    max_gradient_norm = 1.0
    remedy = "Try another --seed or another --teacher."  # for a loss that is not finite

    def __init__(self, network: nn.Module) -> None:
        self.network, self.device = network, next(network.parameters()).device

    def before_step(self, step: int, batch: _Batch) -> float:
        """Returns what to multiply this step's rates by."""
        return 1.0

    @abstractmethod
    def loss(self, batch: _Batch) -> Tensor:
        """A single number."""

    def after_backward(self) -> None:
        return

    def after_step(self) -> None:
        return

    def finished_weights(self) -> AbstractContextManager[object]:
        """Within this, the network has the weights that it would keep if training ended now."""
        return nullcontext()

    def has_converged(self, score: float) -> bool:
        """Is told of every validation score, higher being better."""
        return False

    def state(self) -> State:
        """Whatever it carries from one step to the next."""
        return {}

    def load(self, state: State) -> None:
        return


class Classifying(Objective[Batch]):
    def __init__(
        self, network: nn.Module, loss: Callable[[Tensor, Rows], Tensor], precision: str = "float32"
    ) -> None:
        super().__init__(network)
        self._loss, self._precision = loss, precision

    def loss(self, batch: Batch) -> Tensor:
        batch = batch.to(self.device)
        with autocast(self.device, self._precision):
            logits = self.network(batch.token_ids, batch.mask)
        return self._loss(logits.float(), batch.rows)

    def after_step(self) -> None:
        if isinstance(self.network, Network):
            self.network.constrain()
