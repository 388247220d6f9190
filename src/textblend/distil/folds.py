"""Training on few rows, by cross-validation.

A tenth of a small file is too few rows to choose or calibrate a model on, and too many to leave
untrained on. So the whole recipe is fitted once for each fold, and then once on every row. Choices,
calibration and the reported figures all rest on the folds' predictions for rows they did not see.
"""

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

from textblend.data.examples import Examples
from textblend.distil.augment import Augmenter, neighbour_vectors
from textblend.distil.student import ALONE, BLENDED
from textblend.networks import Network
from textblend.networks.inputs import Inputs, Tokens, tokenise
from textblend.settings import BALANCED, DEFAULT_MODEL, TUNE, Settings
from textblend.supervised.calibration import ValidationTargets, record_calibration
from textblend.supervised.dataset import Dataset, Split
from textblend.supervised.finishing import Candidate, activated, export_network, microseconds
from textblend.supervised.fitting import fit_network, inputs_for, network_logits, new_network
from textblend.supervised.linear_features import TokenFeatures
from textblend.supervised.ngrams import Mix, NgramFitter, NgramModel, has_table, logit_scale
from textblend.supervised.training_set import TransferSet
from textblend.supervised.vectors import StartingVectors
from textblend.tasks import Floats
from textblend.teachers.catalogue import ENGLISH, MULTILINGUAL
from textblend.teachers.frozen import KernelTeacher
from textblend.training import distributed
from textblend.training.checkpoints import State
from textblend.training.clock import Stage

BASELINE = "linear baseline"

_N_FOLDS = 5
_TEACHERS = ("auto", "none", ENGLISH, MULTILINGUAL)
_MIN_ROWS, _MAX_ROWS = 20, 2000
_MAX_MEAN_CHARACTERS = 400  # an encoder reads only a part of longer texts, and slowly
_AUGMENTED_PER_ROW, _MAX_AUGMENTED, _MAX_UNLABELLED = 30, 12_000, 20_000
_MAX_AUGMENTED_BYTES = 600_000  # of UTF-8, which tracks an encoder's tokens across scripts
_MAX_WORDS, _CHUNK_TEXTS = 100, 512
_EFFORT = 0.5  # of a student's usual epochs, since it is trained once for each fold
_SHARPENING = 2.0  # the default temperature suits a fine-tuned teacher, which is overconfident
_N_RESAMPLES = 200
_EVERY_FOLD = -1

Rows = npt.NDArray[np.intp]


def choose_n_folds(examples: Examples, settings: Settings, wants_teacher: bool) -> int:
    """0 stands for the recipe that holds rows out and fine-tunes the teacher.

    Cross-validation is for few, short rows, unless the user asks for something that only the other
    recipe has. `wants_teacher` says that the teacher is to be saved.
    """
    fixed = settings.fixed
    if fixed.n_folds is not None:
        return fixed.n_folds
    n_characters = sum(map(len, examples.texts))
    is_small = _MIN_ROWS <= len(examples) <= _MAX_ROWS
    is_short = n_characters <= _MAX_MEAN_CHARACTERS * len(examples)
    has_plan = fixed.has_steps or fixed.n_valid or fixed.n_frozen_layers is not None
    is_default = settings.teacher in _TEACHERS and settings.augment and not has_plan
    is_possible = not wants_teacher and not why_no_folds(examples, settings)
    return _N_FOLDS if is_small and is_short and is_default and is_possible else 0


def why_no_folds(examples: Examples, settings: Settings) -> str | None:
    """What, if anything, rules cross-validation out."""
    obstacles = {
        f"over {_MAX_ROWS:,} rows": len(examples) > _MAX_ROWS,
        "so many labels": not has_table(len(examples.labels())),
        f"any model but {DEFAULT_MODEL}": settings.architecture.name != DEFAULT_MODEL,
        "a search": settings.has_limits or settings.soft_weight == TUNE,
        "an ensemble": settings.ensemble,
        "--vectors": settings.vectors,
        "student_vocabulary_size": settings.student_vocabulary_size,
        "n_ngram_texts": settings.fixed.n_ngram_texts is not None,
    }
    return next((name for name, is_there in obstacles.items() if is_there), None)


def assign_folds(dataset: Dataset, n_folds: int) -> Rows:
    """Each training row's fold. Near copies share one, and each label is spread over them all."""
    train = dataset.train
    _, firsts, group_of = np.unique(train.groups, return_index=True, return_inverse=True)
    strata = train.dense_targets[firsts].argmax(axis=1)
    folds = np.empty(len(firsts), np.intp)
    folds[np.lexsort((firsts, strata))] = np.arange(len(firsts)) % n_folds
    return folds[group_of]


def out_of_fold_rows(dataset: Dataset, settings: Settings) -> tuple[Rows, Split]:
    """The training rows to score on, and those rows as a split. Near copies count once."""
    train = dataset.train
    keys = np.column_stack([train.groups, train.dense_targets.argmax(axis=1)])
    rows = np.sort(np.unique(keys, axis=0, return_index=True)[1])
    is_balanced = settings.balanced_sampling or settings.class_weight == BALANCED
    weights = train.weights * (dataset.draws if is_balanced and dataset.draws is not None else 1)
    return rows, dataclasses.replace(train.take(rows), weights=weights[rows] / weights[rows].mean())


@dataclass(frozen=True)
class Embedded:
    """What the frozen encoder has read."""

    train: Floats  # (n_rows, n_views, size)
    valid: Floats
    texts: list[str]  # unlabelled and augmented
    tokens: Tokens
    others: Floats  # (len(texts), n_views, size)
    folds: Rows  # the fold whose rows each of `texts` was made from, or _EVERY_FOLD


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
    n_bytes = sum(len(text.encode(errors="replace")) + 1 for text in train.texts) / len(train)
    n_augmented = min(
        _AUGMENTED_PER_ROW * len(train), _MAX_AUGMENTED, int(_MAX_AUGMENTED_BYTES / n_bytes)
    )
    wanted = min(len(dataset.unlabelled), _MAX_UNLABELLED) + n_augmented * settings.augment
    stream = _other_texts(dataset, folds, vectors, settings)
    made = list(islice(stream, wanted if n_scored is None else n_scored))

    def compute() -> State:
        labelled = distributed.map_sharded(embed, train.texts + dataset.valid.texts)
        chunks = [labelled[:0]]
        for start in range(0, len(made), _CHUNK_TEXTS):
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
    vocabulary, rng = dataset.tokeniser.vocabulary, random.Random(settings.seed)
    embeddings = neighbour_vectors(vectors, vocabulary)
    augmenter = Augmenter(dataset.tokeniser, embeddings, max_words=_MAX_WORDS)
    for text in dataset.unlabelled[:_MAX_UNLABELLED]:
        yield augmenter.window(text, rng), _EVERY_FOLD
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
    linear: dict[str, NgramModel]  # the baseline, and the one that the teacher taught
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

        if embedded := self.embedded:
            matrix, targets = fitter.features.matrix, fitter.targets
            teacher = KernelTeacher.fit(
                embedded.train[rows], matrix(part.train.tokens), targets, fitter.weights
            )
            to_logits = _calibration(teacher, part)
            valid_embeddings = embedded.valid if fold is None else embedded.train[held_out]
            logits["teacher"] = to_logits(teacher.outputs(valid_embeddings, matrix(valid.tokens)))
            if len(others := np.flatnonzero(embedded.folds != fold)):
                tokens = embedded.tokens.take(others)
                outputs = teacher.outputs(embedded.others[others], matrix(tokens))
                linear[BLENDED] = fitter.fit(tokens, outputs)
                sharpening = _SHARPENING if dataset.task.has_labels else 1
                transfer = TransferSet(
                    [embedded.texts[row] for row in others],
                    list(range(len(rows), len(rows) + len(others))),
                    [torch.from_numpy(sharpening * to_logits(outputs))],
                )

        settings = self.settings.changed(augment=True)  # or it would stop early on held-out rows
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
    names = [name for name in fits[0] if all(name in fit for fit in fits)]
    return {name: np.concatenate([fit[name] for fit in fits])[places] for name in names}


def finish(
    final: Fitted, logits: dict[str, Floats], dataset: Dataset
) -> tuple[Candidate, list[dict[str, Any]]]:
    """Mix and calibrate the `final` models by the held-out `logits`. Also returns the results."""
    targets, metric = dataset.valid_targets, dataset.task.metric
    fits = {n: targets.fit(logits["network"], logits[n]) for n in final.linear if n in logits}
    best = min(fits, key=lambda name: fits[name][0])
    network_weight, shift, linear_weight = fits[best][1]
    mixed = network_weight * logits["network"] + shift + linear_weight * logits[best]
    mix = Mix(network_weight, shift, linear_weight, final.linear[best])
    outputs = activated(mixed.astype(np.float32), dataset)
    model = export_network(final.network, final.inputs, dataset, mix)
    model = record_calibration(model, dataset.columns.export(outputs), targets, network_weight)

    score = dataset.score(outputs)
    results: list[dict[str, Any]] = [
        {"name": name, metric: dataset.score(logits[name]), "bytes": None, "microseconds": None}
        for name in (BASELINE, "teacher")
        if name in logits
    ]
    result = {
        "name": BLENDED if "teacher" in logits else ALONE,
        metric: score,
        "interval": _interval(outputs, targets),
        "with_ngrams": True,
        "bytes": model.n_bytes,
        "microseconds": microseconds(model, dataset.valid.texts),
    }
    kept = Candidate(model, result, score, targets.loss(mixed), outputs, final.steps)
    return kept, [*results, result]


def _interval(outputs: Floats, valid: ValidationTargets) -> list[float]:
    """A 95% bootstrap interval of the metric, for the chance in which rows were drawn."""
    resamples = np.random.default_rng(0).integers(len(outputs), size=(_N_RESAMPLES, len(outputs)))
    scores = [valid.task.score(outputs[r], valid.targets[r], valid.weights[r]) for r in resamples]
    return [float(end) for end in np.quantile(scores, [0.025, 0.975])]
