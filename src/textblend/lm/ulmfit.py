"""ULMFiT (Howard and Ruder 2018): from one language model to a classifier."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from textblend.architectures import ARCHITECTURES
from textblend.lm.fine_tuning import (
    Group,
    discriminative_adam,
    fine_tuning,
    fine_tuning_windows,
    layer_groups,
    with_vocabulary,
)
from textblend.lm.model import LanguageModel
from textblend.lm.perplexity import measure
from textblend.networks.awd_lstm import CLASSIFIER_DROPOUTS, AwdLstm
from textblend.networks.batches import Batch, Rows
from textblend.networks.inputs import Inputs
from textblend.settings import Settings
from textblend.supervised.dataset import Dataset
from textblend.supervised.fitting import network_logits, new_network
from textblend.supervised.training_set import TrainingSet
from textblend.training.clock import Stage
from textblend.training.device import default_preset, network_precision
from textblend.training.loop import Classifying, TrainingSetup, minimise
from textblend.training.schedule import SlantedTriangle

_LM_EPOCHS, _EPOCHS, _MIN_STEPS = 8, 15, 300
_NEEDED_EPOCHS = 5  # of the classifier, before any more time goes to the language model
_BATCH_SIZE = 32
_LM_RATE, _RATE, _LONG_RUN, _MAX_FACTOR = 4e-3, 1e-2, 4000, 3.0
_FROZEN_SHARE = 0.25  # of the steps, at most
_N_LM_VALIDATIONS, _N_VALIDATIONS = 4, 15
_MAX_VALID_TOKENS = 5000
# These keep validation under about a tenth of either stage's time.
_VALID_TOKENS_A_STEP, _STEPS_A_VALID_BATCH = 12, 3


def _short_run_factor(steps: int) -> float:
    """A factor for the paper's learning rates, which leave a short run far from converged."""
    return min(max(math.sqrt(_LONG_RUN / max(steps, 1)), 1.0), _MAX_FACTOR)


class Unfreezing(Classifying):
    """Gradual unfreezing: the first group trains alone, and another joins every `period` steps."""

    def __init__(
        self,
        network: AwdLstm,
        loss: Callable[[Tensor, Rows], Tensor],
        groups: Sequence[Group],
        period: int,
        precision: str,
    ) -> None:
        super().__init__(network, loss, precision)
        self._groups, self._period = groups, period

    def before_step(self, step: int, batch: Batch) -> float:
        for depth, group in enumerate(self._groups):
            for weight in group:
                weight.requires_grad_(step >= depth * self._period)
        return 1.0


class Ulmfit:
    """A copy of a language model, and a classifier that shares its encoder."""

    def __init__(
        self,
        model: LanguageModel,
        dataset: Dataset,
        settings: Settings,
        device: torch.device,
        precision: str = "float32",
    ) -> None:
        self._precision = network_precision(device, precision)
        self._corpus, self._settings = dataset, settings
        self._language = with_vocabulary(model, dataset.tokeniser)
        self._language.network.to(device)
        architecture = ARCHITECTURES[model.cell]
        length = architecture.sizes(settings.preset or default_preset(device)).max_length
        sizes = dataclasses.replace(model.sizes, max_length=length)
        direction = "backward" if model.backward else "forward"
        self.inputs = Inputs(architecture, sizes, dataset.tokeniser, direction)
        network = new_network(self.inputs, dataset).to(device)
        assert isinstance(network, AwdLstm)
        network.embedding.weight.data = self._language.network.embedding.weight.data
        network.encoder = self._language.network.encoder  # so fine-tuning trains them both
        self.network = network
        self._stream = self._language.stream(dataset.train.texts + dataset.unlabelled)
        self._batch_size = settings.batch_size or _BATCH_SIZE
        self._per_epoch = math.ceil(len(dataset.train) / self._batch_size)

    @property
    def max_steps(self) -> tuple[int, int]:
        """The most steps that are useful, for the language model and for the classifier."""
        n_windows = fine_tuning_windows(self._stream).per_epoch
        return _LM_EPOCHS * n_windows, max(_EPOCHS * self._per_epoch, _MIN_STEPS)

    @property
    def needed_steps(self) -> int:
        """The classifier's steps that come before further steps of the language model."""
        return max(_NEEDED_EPOCHS * self._per_epoch, _MIN_STEPS)

    def language_model_setup(self, steps: int = 0) -> TrainingSetup:
        settings = self._settings
        return fine_tuning(
            self._language.network,
            self._stream,
            rate=settings.lm_rate or _LM_RATE * _short_run_factor(steps),
            weight_decay=settings.weight_decay,
            seed=settings.seed,
            precision=self._precision,
        )

    def classifier_setup(self, steps: int = 0) -> TrainingSetup:
        """Groups are unfrozen an epoch apart, or sooner if the run has few `steps`."""
        network, settings = self.network, self._settings
        network.encoder.set_dropouts(CLASSIFIER_DROPOUTS)
        groups = [
            [*network.head.parameters(), *network.dense.parameters()],
            *layer_groups(network.encoder.layers),
            list(network.embedding.parameters()),
        ]
        period = min(self._per_epoch, int(_FROZEN_SHARE * steps / (len(groups) - 1)))
        rate = settings.teacher_rate or _RATE * _short_run_factor(steps)
        training_set = TrainingSet.build(self._corpus, self.inputs, [])
        return TrainingSetup(
            Unfreezing(network, training_set.loss, groups, period, self._precision),
            training_set.batches(batch_size=self._batch_size, seed=settings.seed),
            discriminative_adam(groups, rate, settings.weight_decay, is_last_sparse=True),
        )

    def fine_tune_language_model(self, stage: Stage, steps: int) -> None:
        """A run of under an epoch cannot overfit, so it is not validated."""
        n_valid = min(_VALID_TOKENS_A_STEP * steps + 2, _MAX_VALID_TOKENS)
        valid = self._language.stream(self._corpus.valid.texts)[:n_valid]
        per_epoch = fine_tuning_windows(self._stream).per_epoch
        minimise(
            *self.language_model_setup(steps),
            SlantedTriangle(stage, steps),
            validate=lambda: -measure(self._language.network, valid).perplexity,
            validate_every=max(math.ceil(steps / _N_LM_VALIDATIONS), per_epoch),
        )

    def train_classifier(self, stage: Stage, steps: int) -> None:
        dataset = self._corpus
        affordable = math.ceil(_STEPS_A_VALID_BATCH * len(dataset.valid) / self._batch_size)
        minimise(
            *self.classifier_setup(steps),
            SlantedTriangle(stage, steps),
            validate=lambda: dataset.score(
                network_logits(self.network, self.inputs, dataset.valid.tokens)
            ),
            validate_every=max(math.ceil(steps / _N_VALIDATIONS), self._per_epoch, affordable),
            stops_early=True,
        )
