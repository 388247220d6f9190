"""The stages of a run that trains a saved student further, in order."""

from collections.abc import Sequence

import torch
from msgspec.structs import replace

from textblend.data.examples import Examples
from textblend.distil import shares
from textblend.distil.further import fine_tuning, retention
from textblend.distil.setup import Outcome
from textblend.runtime.building import dequantise
from textblend.runtime.model import Model
from textblend.settings import Settings
from textblend.supervised.dataset import build_dataset
from textblend.supervised.holdout import limit_validation
from textblend.training.clock import Clock


def train_further(
    start: Model,
    coverage: retention.Coverage,
    train_rows: Examples,
    valid_rows: Examples,
    unlabelled: Sequence[str],
    settings: Settings,
    clock: Clock,
    device: torch.device,
) -> Outcome:
    """Adjust a saved student to new rows. There is no teacher."""
    settings = fine_tuning.inherit_settings(start, settings)
    weights, vocabulary = dequantise(start)
    with clock.stage("Building the vocabulary"):
        dataset = build_dataset(
            train_rows, valid_rows, unlabelled, settings, known_vocabulary=vocabulary, start=start
        )
    dataset = limit_validation(dataset, settings.fixed.n_valid, len(dataset.valid), clock.reporter)
    with clock.stage("Training further", shares.ONLY_MODEL) as stage:
        torch.manual_seed(settings.seed)
        before, kept = fine_tuning.fine_tune(
            start, weights, dataset, settings, stage, device, coverage
        )
    plan = replace(settings.fixed, n_valid=len(dataset.valid), alone_steps=kept.steps)
    return Outcome(settings, plan, dataset, kept, [before, kept.result])
