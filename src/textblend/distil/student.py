"""Making students: alone on the labels or blended from a teacher, in any shape."""

import dataclasses
import sys
import time
import zlib
from collections.abc import Sequence

import numpy as np
import torch

from textblend.distil.run import MAX_VALID, Run
from textblend.distil.transfer import TransferSet
from textblend.networks.inputs import Inputs
from textblend.runtime.model import Model
from textblend.settings import DEFAULT_MODEL, TrainConfig
from textblend.supervised.dataset import Dataset
from textblend.supervised.finishing import Candidate, export_network, finish_student
from textblend.supervised.fitting import fit_network, inputs_for, network_logits, new_network
from textblend.supervised.ngrams import Mix, NgramModel, fit_ngrams, table_shape
from textblend.supervised.vectors import StartingVectors
from textblend.text.tokeniser import Tokeniser
from textblend.training.checkpoints import State

ALONE, BLENDED = "student alone", "blended student"

_NGRAM_SHARE, _NGRAM_SHARE_WITHOUT_TEACHER, _NGRAM_SHARE_IN_SEARCH = 0.08, 0.3, 0.03
_VALIDATION_SHARE = 0.03  # of the time left, for one pass over the validation rows
_PROBE_TEXTS = 32


def affordable_validation(dataset: Dataset, run: Run) -> int:
    """How many validation rows the student has time for."""
    plan = run.plan.settled()
    if plan.architecture.has_tables:
        return MAX_VALID

    def measure() -> State:
        inputs = inputs_for(plan.architecture, dataset, plan.preset, plan.given_sizes)
        network = new_network(inputs, dataset).to(run.device)
        tokens = dataset.tokens(dataset.train.first(_PROBE_TEXTS), inputs)
        network_logits(network, inputs, tokens.part(0, 1))  # the first call pays for setting up
        start = time.perf_counter()
        network_logits(network, inputs, tokens)
        seconds = (time.perf_counter() - start) / len(tokens)
        return {"n_valid": int(_VALIDATION_SHARE * run.clock.remaining() / seconds), "s": seconds}

    with run.clock.stage("Timing the student") as stage:
        found = stage.cached(measure)
    run.finishing_seconds = 2 * found["s"] * min(found["n_valid"], len(dataset.valid))
    return int(found["n_valid"])


class Students:
    """Trains the student that a plan describes. Vocabularies and n-gram models are made once."""

    def __init__(
        self, dataset: Dataset, run: Run, pieces: Sequence[str], vectors: StartingVectors | None
    ) -> None:
        self.dataset, self._run, self._pieces = dataset, run, pieces
        self._given_vectors = self.blending_vectors = vectors
        self.widest_embedding = vectors.size if vectors and vectors.are_given else sys.maxsize
        self.transfer: TransferSet | None = None
        self.n_entries = len(dataset.tokeniser.vocabulary)
        self._tokenisers = {self.n_entries: dataset.tokeniser}
        self._latest = dataset
        self._ngrams: dict[tuple[int | None, ...], NgramModel | None] = {}

    def ngrams(self, plan: TrainConfig) -> NgramModel | None:
        """Only `cnn` has the n-gram term: the other architectures stay as they were published."""
        if plan.architecture.name != DEFAULT_MODEL or plan.n_ngram_texts == 0:
            return None
        run, key = self._run, (plan.student_vocabulary_size, plan.ngram_bits)
        if key not in self._ngrams:
            share = _NGRAM_SHARE_WITHOUT_TEACHER if plan.teacher == "none" else _NGRAM_SHARE
            share = _NGRAM_SHARE_IN_SEARCH if plan.has_limits else share
            name = "Fitting n-grams" + (" again" if self._ngrams else "")
            with run.clock.stage(name, share, key=str(key)) as stage:
                dataset, n_rows = self._corpus(plan), run.plan.n_ngram_texts
                self._ngrams[key], n_rows = fit_ngrams(
                    dataset, stage, n_rows, plan.ngram_bits, with_noise=plan.augment
                )
            run.decide(n_ngram_texts=n_rows)
        return self._ngrams[key]

    def untrained(self, plan: TrainConfig) -> Model:
        """A model as large and as quick as the plan's will be."""
        dataset, mix = self.dataset, Mix()
        if plan.n_ngram_texts != 0 and (shape := table_shape(dataset, plan.ngram_bits)):
            table = np.ones((2 ** shape[0], shape[1]), np.float32)
            head = np.ones((dataset.n_classes, shape[1]), np.float32)
            mix = Mix(ngram_weight=1.0, ngrams=NgramModel(table, head, head[:, 0]))
        inputs = self._inputs(plan)
        return export_network(new_network(inputs, dataset), inputs, dataset, mix)

    def train(
        self, plan: TrainConfig, title: str, share: float, *, blend: bool, effort: float = 1.0
    ) -> tuple[Candidate, int]:
        """The student and its steps, from a stage with that `title` and `share` of the time."""
        run, dataset, ngrams = self._run, self._corpus(plan), self.ngrams(plan)
        vectors = self.blending_vectors if blend else self._given_vectors
        inputs = self._inputs(plan)
        shape = inputs.sizes, len(inputs.vocabulary), plan.soft_weight, plan.ngram_bits
        key = f" {zlib.crc32(repr(shape).encode())}"
        with run.clock.stage(title, share, reserve=run.reserve, key=key) as stage:
            torch.manual_seed(plan.seed)
            network = new_network(inputs, dataset, vectors).to(run.device)
            steps = fit_network(
                network,
                inputs,
                dataset,
                plan,
                stage,
                steps=plan.student_steps if blend else plan.alone_steps,
                has_vectors=vectors is not None,
                transfer=self.transfer if blend else None,
                effort=effort,
            )
            trained = stage.elapsed()
            student = finish_student(BLENDED if blend else ALONE, network, inputs, ngrams, dataset)
            run.finishing_seconds = stage.elapsed() - trained
        return student, steps

    def _tokeniser(self, plan: TrainConfig) -> Tokeniser:
        size = min(plan.student_vocabulary_size or self.n_entries, self.n_entries)
        if size not in self._tokenisers:
            self._tokenisers[size] = Tokeniser(self.dataset.smaller_vocabulary(self._pieces, size))
        return self._tokenisers[size]

    def _corpus(self, plan: TrainConfig) -> Dataset:
        if (tokeniser := self._tokeniser(plan)) is not self._latest.tokeniser:
            self._latest = self.dataset.with_tokeniser(tokeniser)
        return self._latest

    def _inputs(self, plan: TrainConfig) -> Inputs:
        architecture, sizes = plan.architecture, plan.given_sizes
        inputs = inputs_for(architecture, self.dataset, plan.preset, sizes, self._given_vectors)
        if architecture.reads == "characters":
            return inputs
        return dataclasses.replace(inputs, tokeniser=self._tokeniser(plan))
