"""What the stages of one run share."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import torch

from textblend.settings import TrainConfig
from textblend.supervised.dataset import Dataset
from textblend.training.clock import Clock

MIN_VALID, MAX_VALID = 100, 20_000

_MAX_VALID_LOGITS = 10_000_000
_SAVING_SECONDS = 1.0


@dataclass
class Run:
    """Each stage fills in its part of `plan`, or follows it if it is filled."""

    plan: TrainConfig
    clock: Clock
    device: torch.device
    sources: dict[str, Any] = field(default_factory=dict)  # for the record of every model saved
    finishing_seconds: float = 0.0  # what scoring and exporting a student takes

    @property
    def reserve(self) -> float:
        """The time to leave for after the last training step."""
        return self.finishing_seconds + _SAVING_SECONDS

    def decide(self, **fields: Any) -> None:
        self.plan = dataclasses.replace(self.plan, **fields)

    def limit_validation(self, dataset: Dataset, affordable: int = MAX_VALID) -> Dataset:
        most = min(MAX_VALID, _MAX_VALID_LOGITS // dataset.n_classes)
        n_valid = self.plan.n_valid or min(max(affordable, MIN_VALID), most)
        n_valid = min(n_valid, len(dataset.valid))
        if n_valid < len(dataset.valid):
            self.clock.reporter.notice(f"Scoring on {n_valid:,} of the validation rows.")
        self.decide(n_valid=n_valid)
        wider = dataset.valid.first(min(max(most, n_valid), len(dataset.valid)))
        return dataclasses.replace(dataset, valid=wider.first(n_valid), wider_valid=wider)
