"""Train students on one dataset, alone or blended from a teacher, in any shape."""

import dataclasses
import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from textblend.networks.inputs import Inputs
from textblend.runtime.model import Model
from textblend.settings import DEFAULT_MODEL, Settings
from textblend.supervised.dataset import Dataset
from textblend.supervised.finishing import Candidate, export_network, finish_student
from textblend.supervised.fitting import fit_network, inputs_for, network_logits, new_network
from textblend.supervised.linear.fitter import fit_ngrams
from textblend.supervised.linear.mix import Mix
from textblend.supervised.linear.model import NgramModel, table_shape
from textblend.supervised.training_set import TransferSet
from textblend.supervised.vectors import StartingVectors
from textblend.text.tokeniser import Tokeniser
from textblend.training.checkpoints import State
from textblend.training.clock import Clock

ALONE, BLENDED = "student alone", "blended student"

_PROBE_TEXTS = 32
_SAVING_SECONDS = 1.0


@dataclass(frozen=True)
class Teaching:
    """What a blended student gets from the teacher."""

    transfer: TransferSet | None
    vectors: StartingVectors | None
    linear_vectors: StartingVectors | None = None  # if the linear model is better with them

    @property
    def n_scored(self) -> int:
        return len(self.transfer.rows) if self.transfer else 0


def time_student(
    dataset: Dataset, settings: Settings, clock: Clock, device: torch.device, share: float
) -> tuple[int, float]:
    """How many validation rows the student can score in `share` of the time left.

    Also returns the seconds that finishing a student will take. A table student is not timed.
    """
    student = settings.with_chosen(settings.fixed.chosen)
    if student.architecture.has_tables:
        return len(dataset.valid), 0.0

    def measure() -> State:
        inputs = inputs_for(student.architecture, dataset, student.preset, student.sizes)
        network = new_network(inputs, dataset).to(device)
        tokens = dataset.tokens(dataset.train.first(_PROBE_TEXTS), inputs)
        network_logits(network, inputs, tokens.part(0, 1))  # the first call pays for setting up
        start = time.perf_counter()
        network_logits(network, inputs, tokens)
        seconds = (time.perf_counter() - start) / len(tokens)
        return {"n_valid": int(share * clock.remaining() / seconds), "seconds": seconds}

    with clock.stage("Timing the student") as stage:
        found = stage.cached(measure)
    return found["n_valid"], 2 * found["seconds"] * min(found["n_valid"], len(dataset.valid))


class StudentTrainer:
    """A search trains many students, so vocabularies and n-gram models are made once and kept."""

    def __init__(
        self,
        dataset: Dataset,
        pieces: Sequence[str],
        clock: Clock,
        device: torch.device,
        ngram_share: float,
        finishing_seconds: float = 0.0,
        precision: str = "float32",
    ) -> None:
        self.dataset, self._pieces, self._clock, self._device = dataset, pieces, clock, device
        self._ngram_share, self._finishing_seconds = ngram_share, finishing_seconds
        self._precision = precision
        vectors = dataset.vectors
        self.max_embedding_size = vectors.size if vectors and vectors.are_given else sys.maxsize
        self.vocabulary_size = len(dataset.tokeniser.vocabulary)
        self._tokenisers = {self.vocabulary_size: dataset.tokeniser}
        self._latest = dataset
        self._ngrams: dict[tuple[int | None, ...], NgramModel] = {}
        self.ngram_seconds = 0.0  # that the last fit took
        self.extra_reserve = 0.0  # seconds to keep back for work after the last student
        self._n_ngram_texts: int | None = None

    @property
    def reserve(self) -> float:
        """The seconds to keep back for scoring and saving the last student."""
        return self._finishing_seconds + _SAVING_SECONDS + self.extra_reserve

    def n_ngram_texts(self, default: int | None) -> int | None:
        """How many rows the first n-gram model was fitted on. Later ones use the same."""
        return default if self._n_ngram_texts is None else self._n_ngram_texts

    def ngrams(
        self, settings: Settings, vectors: StartingVectors | None = None
    ) -> NgramModel | None:
        """Only `cnn` has the n-gram term: the other architectures stay as they were published."""
        if settings.architecture.name != DEFAULT_MODEL or settings.fixed.n_ngram_texts == 0:
            return None
        key = settings.student_vocabulary_size, settings.ngram_bits, len(vectors or ())
        if key not in self._ngrams:
            again = " with word vectors" if vectors else " again"
            title = "Fitting n-grams" + (again if self._ngrams else "")
            with self._clock.stage(title, self._ngram_share, key=str(key)) as stage:
                self._ngrams[key], self._n_ngram_texts = fit_ngrams(
                    self._dataset_for(settings),
                    stage,
                    self.n_ngram_texts(settings.fixed.n_ngram_texts),
                    settings.ngram_bits,
                    with_noise=settings.augment,
                    vectors=vectors,
                )
                self.ngram_seconds = stage.elapsed()
        return self._ngrams[key]

    def has_time_to_fit_again(self, purpose: str, share: float) -> bool:
        """Whether one more n-gram model would take at most this `share` of the time left."""
        return self._clock.decide(
            purpose, lambda: self.ngram_seconds < share * self._clock.remaining()
        )

    def ngram_loss(self, settings: Settings, vectors: StartingVectors | None) -> float:
        """The n-gram model's calibrated loss on validation."""
        ngrams, dataset = self.ngrams(settings, vectors), self._dataset_for(settings)
        assert ngrams
        return dataset.valid_targets.fit(ngrams.logits(dataset.valid.tokens))[0]

    def refit(
        self, student: Candidate, settings: Settings, vectors: StartingVectors | None
    ) -> Candidate:
        """Fit its n-gram model to the validation rows too. Its mix and calibration are kept."""
        if not student.with_ngrams:
            return student
        dataset = self._dataset_for(settings)
        whole = dataset.with_valid_in_train(dataset.with_wider_valid().valid)
        with self._clock.stage("Fitting n-grams to every row") as stage:
            ngrams, _ = fit_ngrams(
                whole,
                stage,
                len(whole.train),
                settings.ngram_bits,
                with_noise=settings.augment,
                vectors=vectors,
            )
        return dataclasses.replace(student, model=student.with_ngrams(ngrams))

    def untrained(self, settings: Settings) -> Model:
        """A model with random weights that is as large and as quick as the trained one will be."""
        dataset, mix, inputs = self.dataset, Mix(), self._inputs(settings)
        if settings.fixed.n_ngram_texts != 0:
            shape = table_shape(dataset, settings.ngram_bits)
            ngrams = NgramModel.of_ones(shape, len(inputs.vocabulary), dataset.n_classes)
            mix = Mix(ngram_weight=1.0, ngrams=ngrams)
        return export_network(new_network(inputs, dataset), inputs, dataset, mix)

    def train(
        self,
        settings: Settings,
        title: str,
        share: float,
        teaching: Teaching | None = None,
        *,
        effort: float = 1.0,
    ) -> Candidate:
        """Train and finish one student, in a stage with this `title` and `share` of the time."""
        dataset, inputs = self._dataset_for(settings), self._inputs(settings)
        given = teaching or Teaching(None, dataset.vectors)
        ngrams = self.ngrams(settings, given.linear_vectors)
        shape = inputs.sizes, len(inputs.vocabulary), settings.soft_weight, settings.ngram_bits
        key = f" {zlib.crc32(repr(shape).encode())}"
        with self._clock.stage(title, share, reserve=self.reserve, key=key) as stage:
            torch.manual_seed(settings.seed)
            network = new_network(inputs, dataset, given.vectors).to(self._device)
            steps = fit_network(
                network,
                inputs,
                dataset,
                settings,
                stage,
                steps=settings.fixed.student_steps if teaching else settings.fixed.alone_steps,
                has_vectors=given.vectors is not None,
                transfer=given.transfer,
                precision=self._precision,
                effort=effort,
            )
            trained_at, name = stage.elapsed(), BLENDED if teaching else ALONE
            student = finish_student(name, network, inputs, ngrams, dataset)
            self._finishing_seconds = stage.elapsed() - trained_at
        return dataclasses.replace(student, steps=steps)

    def _tokeniser(self, settings: Settings) -> Tokeniser:
        size = min(settings.student_vocabulary_size or self.vocabulary_size, self.vocabulary_size)
        if size not in self._tokenisers:
            self._tokenisers[size] = self.dataset.smaller_tokeniser(self._pieces, size)
        return self._tokenisers[size]

    def _dataset_for(self, settings: Settings) -> Dataset:
        if (tokeniser := self._tokeniser(settings)) is not self._latest.tokeniser:
            self._latest = self.dataset.with_tokeniser(tokeniser)
        return self._latest

    def _inputs(self, settings: Settings) -> Inputs:
        architecture, dataset = settings.architecture, self.dataset
        inputs = inputs_for(architecture, dataset, settings.preset, settings.sizes, dataset.vectors)
        if architecture.reads == "characters":
            return inputs
        return dataclasses.replace(inputs, tokeniser=self._tokeniser(settings))
