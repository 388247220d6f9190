"""Assign the folds, fit the models for one, and finish a model from their held-out logits."""

import dataclasses
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from textblend.distil.augment import Augmenter
from textblend.distil.student import ALONE, BLENDED
from textblend.distil.transfer import Embedded
from textblend.networks import Network
from textblend.networks.inputs import Inputs, tokenise
from textblend.settings import BALANCED, Settings, TeacherUse
from textblend.supervised.calibration import ValidationTargets, record_calibration
from textblend.supervised.dataset import Dataset, Split
from textblend.supervised.finishing import (
    BASELINE,
    Candidate,
    activated,
    export_network,
    microseconds,
    reference_result,
    score_interval,
)
from textblend.supervised.fitting import fit_network, inputs_for, network_logits, new_network
from textblend.supervised.linear.features import TokenFeatures
from textblend.supervised.linear.fitter import NgramFitter, logit_scale, row_weights, signed_targets
from textblend.supervised.linear.mix import Mix
from textblend.supervised.linear.model import NgramModel, weighted_sum
from textblend.supervised.training_set import TransferSet
from textblend.supervised.vectors import StartingVectors
from textblend.tasks import Floats
from textblend.tasks.rank_metrics import Mask
from textblend.teachers.frozen import KernelTeacher, word_weights
from textblend.training import distributed
from textblend.training.checkpoints import State
from textblend.training.clock import Stage

_MAX_READ_TOKENS = 250_000  # longer rows leave too little time for a transfer set to pay
_AUGMENTED_PER_ROW, _MAX_AUGMENTED, _MAX_UNLABELLED = 30, 12_000, 20_000
# Of augmented UTF-8, which tracks an encoder's tokens across scripts.
_BYTES_PER_ROW, _BYTES_RANGE = 850, (300_000, 650_000)
# On a slow machine the rest of the augmented texts are not worth the wait: under half a point.
_AUGMENTED_SECONDS_PER_ROW, _MIN_AUGMENTED_SECONDS = 0.025, 10.0
_MAX_WORDS, _CHUNK_TEXTS = 100, 512
_AUGMENTED_WORDS = 14  # for the same reading, many short texts teach more than a few long ones
_EFFORT = 0.35  # of a student's usual epochs, since it is trained once for each fold
_NETWORK_SHARE = 0.5  # of a fold's time, however long the linear models took
_WORD_SCORES = "word scores"
_EVERY_FOLD = -1

Rows = npt.NDArray[np.intp]


def choose_use(dataset: Dataset, affordable_tokens: float) -> TeacherUse:
    """The encoder reads the rows, whole, if it has time to. Otherwise it gives only its vectors."""
    n_tokens = (dataset.train.tokens.lengths + 2).sum()
    return "frozen" if n_tokens <= min(affordable_tokens, _MAX_READ_TOKENS) else "vectors"


def assign_folds(dataset: Dataset, n_folds: int) -> Rows:
    """Each training row's fold. Near copies share one, and each label is spread over them all."""
    train = dataset.train
    _, firsts, group_of = np.unique(train.groups, return_index=True, return_inverse=True)
    strata = train.dense_targets[firsts].argmax(axis=1)
    folds = np.empty(len(firsts), np.intp)
    folds[np.lexsort((firsts, strata))] = np.arange(len(firsts)) % n_folds
    return folds[group_of]


def out_of_fold_rows(dataset: Dataset, is_scored: Mask, settings: Settings) -> tuple[Rows, Split]:
    """The training rows to score on, and those rows as a split. Near copies count once."""
    train = dataset.train
    keys = np.column_stack([train.groups, train.dense_targets.argmax(axis=1)])
    rows = np.sort(np.unique(keys, axis=0, return_index=True)[1])
    rows = rows[is_scored[rows]]
    is_balanced = settings.balanced_sampling or settings.class_weight == BALANCED
    weights = train.weights * (dataset.draws if is_balanced and dataset.draws is not None else 1)
    return rows, dataclasses.replace(train.take(rows), weights=weights[rows] / weights[rows].mean())


def embed_texts(
    embed: Callable[[Sequence[str]], Tensor],
    dataset: Dataset,
    folds: Rows,
    vectors: StartingVectors | None,
    settings: Settings,
    stage: Stage,
) -> Embedded:
    """Embed the labelled rows, then `n_scored` other texts or as many as the stage has time for."""
    n_scored, train = settings.fixed.n_scored, dataset.train
    n_unlabelled = min(len(dataset.unlabelled), _MAX_UNLABELLED)
    wanted = n_unlabelled + min(_AUGMENTED_PER_ROW * len(train), _MAX_AUGMENTED)
    stream = _other_texts(dataset, folds, vectors, settings)
    made = list(islice(stream, wanted if n_scored is None else n_scored))
    if n_scored is None:
        sizes = np.cumsum([len(text.encode(errors="replace")) for text, _ in made[n_unlabelled:]])
        limit = np.clip(_BYTES_PER_ROW * len(train), *_BYTES_RANGE)
        del made[n_unlabelled + int(np.searchsorted(sizes, limit)) :]
    augmented_seconds = max(_AUGMENTED_SECONDS_PER_ROW * len(train), _MIN_AUGMENTED_SECONDS)

    def compute() -> State:
        labelled = distributed.map_sharded(embed, train.texts + dataset.valid.texts)
        chunks = [labelled[:0]]
        for start in range(0, len(made), _CHUNK_TEXTS):
            if start >= n_unlabelled:
                stage.seconds = min(stage.seconds, stage.elapsed() + augmented_seconds)
            if n_scored is None and stage.elapsed() >= stage.seconds:
                break
            texts = [text for text, _ in made[start : start + _CHUNK_TEXTS]]
            chunks.append(distributed.map_sharded(embed, texts))
            stage.report(start + len(texts), len(made), timed=n_scored is None)
        return {"labelled": labelled, "others": torch.cat(chunks)}

    found = stage.cached(compute)
    labelled, others = found["labelled"].numpy(), found["others"].numpy()
    texts = [text for text, _ in made[: len(others)]]
    origins = np.array([fold for _, fold in made[: len(others)]], np.intp)
    tokens = tokenise(dataset.tokeniser, texts)
    return Embedded(labelled[: len(train)], labelled[len(train) :], texts, tokens, others, origins)


def _other_texts(
    dataset: Dataset, folds: Rows, vectors: StartingVectors | None, settings: Settings
) -> Iterator[tuple[str, int]]:
    """Each augmented text is made from one fold's rows, so that fold's student can leave it out."""
    rng = random.Random(settings.seed)
    cropper = Augmenter(dataset.tokeniser, None, max_words=_MAX_WORDS)
    for text in dataset.unlabelled[:_MAX_UNLABELLED]:
        yield cropper.window(text, rng), _EVERY_FOLD
    augmenter = Augmenter(dataset.tokeniser, vectors, max_words=_AUGMENTED_WORDS, is_bold=True)
    sources = {
        fold: [dataset.train.texts[row] for row in np.flatnonzero(folds == fold)]
        for fold in np.unique(folds).tolist()
    }
    for fold in cycle(sources if settings.augment else ()):
        yield augmenter.sample(sources[fold], rng), fold


@dataclass(frozen=True)
class Fitted:
    """The recipe's models for one set of training rows, and their logits for the held-out rows."""

    network: Network
    inputs: Inputs
    linear: dict[str, NgramModel]  # the baseline, and those that the teacher helped
    logits: dict[str, Floats]  # of those, of "network" and of "teacher"
    steps: int


@dataclass(frozen=True)
class FoldTrainer:
    dataset: Dataset
    folds: Rows
    settings: Settings
    device: torch.device
    features: TokenFeatures
    vectors: StartingVectors | None
    embedded: Embedded | None

    def fit(self, fold: int | None, stage: Stage, steps: int | None) -> Fitted:
        """Train without one `fold`, and score it. With None, train on all and score `valid`."""
        rows, dataset = np.flatnonzero(self.folds != fold), self.dataset
        held_out = np.flatnonzero(self.folds == fold)
        valid = dataset.valid if fold is None else dataset.train.take(held_out)
        draws = None if dataset.draws is None else dataset.draws[rows]
        part = dataclasses.replace(dataset, train=dataset.train.take(rows), draws=draws)
        fitter = NgramFitter(part, self.features, self.settings.ngram_bits, with_noise=True)
        linear, logits, transfer = {BASELINE: fitter.fit()}, {}, TransferSet()

        taught = None
        if embedded := self.embedded:
            matrix, embeddings = fitter.features.matrix, embedded.train[rows]
            targets, weights = signed_targets(part), row_weights(part)
            teacher = KernelTeacher.fit(embeddings, matrix(part.train.tokens), targets, weights)
            to_logits = _calibration(teacher, part)
            valid_embeddings = embedded.valid if fold is None else embedded.train[held_out]
            logits["teacher"] = to_logits(teacher.outputs(valid_embeddings, matrix(valid.tokens)))
            if self.vectors and self.vectors.size == embeddings.shape[2]:
                linear[_WORD_SCORES] = fitter.of_vectors(word_weights(embeddings, targets, weights))
            if len(others := np.flatnonzero(embedded.folds != fold)):
                tokens = embedded.tokens.take(others)
                outputs = teacher.outputs(embedded.others[others], matrix(tokens))
                taught = tokens, outputs
                transfer = TransferSet(
                    [embedded.texts[row] for row in others],
                    list(range(len(rows), len(rows) + len(others))),
                    [torch.from_numpy(to_logits(outputs))],
                    is_calibrated=True,
                )
        if embedded or self.vectors:
            linear[BLENDED] = fitter.fit(with_vectors=True, taught=taught)

        # With `augment` and a transfer set, even an empty one, it never looks at the held-out rows.
        settings = self.settings.changed(augment=True)
        stage.leave_at_least(_NETWORK_SHARE)
        inputs = inputs_for(settings.architecture, part, settings.preset, settings.sizes)
        torch.manual_seed(settings.seed)
        network = new_network(inputs, part, self.vectors).to(self.device)
        steps = fit_network(
            network,
            inputs,
            part,
            settings,
            stage,
            steps=steps,
            has_vectors=self.vectors is not None,
            transfer=transfer,
            effort=_EFFORT,
        )
        logits["network"] = network_logits(network, inputs, valid.tokens).numpy()
        logits |= {name: model.logits(valid.tokens) for name, model in linear.items()}
        return Fitted(network, inputs, linear, logits, steps)


def _calibration(teacher: KernelTeacher, dataset: Dataset) -> Callable[[Floats], Floats]:
    """A function from the teacher's outputs to logits, fitted to its leave-one-out outputs."""
    factor, train = logit_scale(dataset), dataset.train
    targets = ValidationTargets(dataset.task, train.dense_targets, train.weights)
    scale, shift = targets.fit(factor * teacher.left_out)[1]
    return lambda outputs: np.asarray(scale * factor * outputs + shift, np.float32)


def gather_logits(fits: Sequence[dict[str, Floats]], folds: Rows, rows: Rows) -> dict[str, Floats]:
    """Put the folds' logits back in the order of the training rows, and keep those of `rows`."""
    places = np.argsort(np.argsort(folds, kind="stable"))[rows]
    names = fits[0]
    return {name: np.concatenate([fit[name] for fit in fits])[places] for name in names}


def finish(
    final: Fitted, logits: dict[str, Floats], dataset: Dataset
) -> tuple[Candidate, list[dict[str, Any]]]:
    """Mix and calibrate the `final` models by the held-out `logits`. Also returns the results."""
    targets, metric = dataset.valid_targets, dataset.task.metric
    parts = [logits[name] for name in final.linear]
    network_weight, shift, *weights = targets.fit(logits["network"], *parts)[1]
    mixed = network_weight * logits["network"] + shift + np.tensordot(weights, parts, axes=1)
    mix = Mix(network_weight, shift, 1.0, weighted_sum([*final.linear.values()], weights))
    outputs = activated(mixed.astype(np.float32), dataset)
    model = export_network(final.network, final.inputs, dataset, mix)
    model = record_calibration(model, dataset.columns.export(outputs), targets, network_weight)

    score = dataset.score(outputs)
    references = (name for name in (BASELINE, "teacher") if name in logits)
    results = [reference_result(name, logits[name], dataset) for name in references]
    result = {
        "name": BLENDED if BLENDED in logits else ALONE,
        metric: score,
        "interval": score_interval(outputs, dataset),
        "with_ngrams": True,
        "bytes": model.n_bytes,
        "microseconds": microseconds(model, dataset.valid.texts),
    }
    kept = Candidate(model, result, score, targets.loss(mixed), outputs, final.steps)
    kept = dataclasses.replace(kept, logits=mixed.astype(np.float32))
    return kept, [*results, result]
