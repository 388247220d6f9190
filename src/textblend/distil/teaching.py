"""The teacher's stages: learning the labels, then giving its word vectors and its logits."""

import time
from dataclasses import dataclass
from typing import Any

import torch

from textblend.distil.run import Run
from textblend.distil.transfer import TransferSet, build_transfer_set
from textblend.runtime.model import Model
from textblend.settings import TUNE
from textblend.supervised.calibration import calibrate
from textblend.supervised.dataset import Dataset
from textblend.supervised.finishing import activated
from textblend.supervised.ngrams import NgramModel, fit_mix
from textblend.supervised.vectors import StartingVectors, read_vectors
from textblend.tasks import Floats
from textblend.teachers.protocol import Teacher
from textblend.training.checkpoints import State

# Each stage's share of the time left when it starts. What one does not need goes to the rest.
_TEACHER_SHARE = 0.5
_VECTOR_SHARE = 0.25
_LABELLING_SHARE, _SMALLER_LABELLING_SHARE = 0.7, 0.4

_MIN_VECTOR_SIZE = 32  # narrower ones would leave most of a student's embedding empty
_NEIGHBOUR_SIZE = 128


@dataclass(frozen=True)
class TrainedTeacher:
    result: dict[str, Any]
    outputs: Floats  # of its network alone, for the validation rows
    model: Model | None


def train_teacher(
    teacher: Teacher,
    dataset: Dataset,
    ngrams: NgramModel | None,
    run: Run,
    *,
    export: bool,
    share: float = _TEACHER_SHARE,
) -> TrainedTeacher:
    valid, metric = dataset.valid, dataset.task.metric
    if not teacher.is_trained:
        with run.clock.stage("Training the teacher", share, reserve=run.reserve) as stage:
            torch.manual_seed(run.plan.seed)
            run.decide(teacher_steps=teacher.fit(dataset, stage, run.plan.teacher_steps))
    model = teacher.to_model(dataset) if export else None
    teacher.freeze()

    def score() -> State:
        start = time.perf_counter()
        return {"logits": teacher.logits(valid.texts), "seconds": time.perf_counter() - start}

    with run.clock.stage("Scoring the teacher") as stage:
        found = stage.cached(score)
        logits = found["logits"].numpy()
        mix, outputs = fit_mix(logits, ngrams, dataset), activated(logits, dataset)
    result = {
        "name": "teacher",
        metric: dataset.score(mix.logits(logits, valid.tokens)),
        "bytes": teacher.n_bytes() + (mix.ngrams.table.nbytes if mix.ngrams else 0),
        "microseconds": 1e6 * found["seconds"] / len(valid),
        "with_ngrams": mix.ngrams is not None,
        f"network_{metric}": dataset.score(logits),
    }
    if model and not teacher.is_trained:
        model, given = calibrate(model, dataset.columns.export(outputs), dataset.valid_targets)
        outputs = outputs if model.task == "score" else given
    return TrainedTeacher(result, outputs, model)


def teacher_vectors(teacher: Teacher, dataset: Dataset, run: Run) -> StartingVectors | None:
    vocabulary, plan = dataset.tokeniser.vocabulary, run.plan
    if not plan.teacher_vectors:
        return None
    with run.clock.stage("Taking its word vectors", _VECTOR_SHARE, reserve=run.reserve) as stage:
        vectors = stage.cached(
            lambda: {
                "all": read_vectors(teacher.word_vectors, vocabulary, stage, plan.n_word_vectors)
            }
        )["all"]
    run.decide(n_word_vectors=len(vectors))
    found = StartingVectors(vocabulary, vectors, are_given=False)
    wanted = min(_MIN_VECTOR_SIZE, plan.embedding_size or _MIN_VECTOR_SIZE)
    return found if found.size >= wanted and len(found) > 1 else None


def label_transfer_set(
    teacher: Teacher, dataset: Dataset, vectors: StartingVectors | None, run: Run
) -> TransferSet:
    plan, vocabulary = run.plan, dataset.tokeniser.vocabulary
    has_trials = plan.has_limits or plan.soft_weight == TUNE
    share = _SMALLER_LABELLING_SHARE if teacher.is_quick or has_trials else _LABELLING_SHARE
    with run.clock.stage("Labelling the transfer set", share, reserve=run.reserve) as stage:
        if vectors and plan.augment:
            likeness = vectors.reduced(vocabulary, min(vectors.size, _NEIGHBOUR_SIZE))
        else:
            likeness = torch.zeros(len(vocabulary), 1)
        transfer = build_transfer_set(
            teacher,
            dataset,
            likeness,
            stage,
            n_scored=plan.n_scored,
            augment=plan.augment,
            seed=plan.seed,
        )
    run.decide(n_scored=len(transfer.rows))
    return transfer
