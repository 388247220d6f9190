"""From labelled texts to a finished student, within a time budget."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import textblend
from textblend.blending import teachers
from textblend.blending.corpus import Corpus, build_corpus
from textblend.blending.fingerprint import fingerprint
from textblend.blending.further import completed, shape_of, train_further, unmarked_labels
from textblend.blending.holdout import hold_out
from textblend.blending.ngrams import NgramModel, fit_ngrams
from textblend.blending.recurrent_teacher import RecurrentTeacher
from textblend.blending.results import Candidate, finish_student, teacher_result
from textblend.blending.student import train_alone, train_blended
from textblend.blending.teacher import Teacher
from textblend.blending.teacher_file import SavedTeacher, save_teacher
from textblend.blending.transfer import build_transfer_set
from textblend.blending.vectors import read_vectors, student_embeddings
from textblend.config import TrainConfig
from textblend.data.examples import Examples
from textblend.errors import ConfigError, TextBlendError
from textblend.runtime.model import Label, Model
from textblend.runtime.quantise import dequantise
from textblend.training.checkpoints import Checkpoints, State
from textblend.training.clock import Clock, Reporter
from textblend.training.device import best_device, best_precision

# Each stage's share of the time left when it starts. What one does not need goes to the rest.
_VALIDATION_SHARE = 0.06
_NGRAM_SHARE, _NGRAM_SHARE_WITHOUT_TEACHER = 0.08, 0.3
_ALONE_SHARE, _LAST_SHARE = 0.08, 0.9
_TEACHER_SHARE = 0.5
_VECTOR_SHARE = 0.25
_LABELLING_SHARE, _RECURRENT_LABELLING_SHARE = 0.7, 0.4

_MIN_VALID, _MAX_VALID = 100, 20_000
_MAX_VALID_LOGITS = 10_000_000
_SAVING_SECONDS = 1.0


def train(
    examples: Examples,
    config: TrainConfig,
    *,
    valid: Examples | None = None,
    unlabelled: Sequence[str] = (),
    start: Model | None = None,
    teacher_output: Path | None = None,
    checkpoints: Path | None = None,
    reporter: Reporter | None = None,
    spent: float = 0.0,
) -> Model:
    """The better of the lone and the blended student, with the plan and results recorded in it.

    With `start`, that model is trained further instead. `checkpoints` is a folder to keep the
    run's state in, and to resume from; the caller removes it once the model is safe.
    `spent` is the part of the time budget, in seconds, that the caller has already used.
    """
    if start and config.teacher != "none":
        raise ConfigError("A model is trained further on the labels alone, with no teacher.")
    if teacher_output and config.teacher == "none":
        raise ConfigError("This run has no teacher to save. Name one with --teacher.")
    clock = Clock(config.time_budget, reporter or Reporter(), spent=spent)
    unmarked = unmarked_labels(start, examples) if start and start.task == "multi" else []
    if start and start.task == "multi":
        examples, valid = completed(start, examples), valid and completed(start, valid)
    splits = hold_out(examples, valid, seed=config.seed, reporter=clock.reporter, start=start)
    run = _Run(config, clock, teacher_output)
    if checkpoints:
        key = fingerprint(config, splits, unlabelled, start, run.device)
        clock.checkpoints = Checkpoints(checkpoints, key)
        if clock.checkpoints.is_resumed:
            clock.reporter.notice(f"Resuming from the checkpoint in {checkpoints}.")
        elif checkpoints.exists():
            clock.reporter.notice(f"{checkpoints} is for other data or settings. Starting afresh.")
    try:
        with torch.random.fork_rng(devices=[0] if run.device.type == "cuda" else []):
            if start:
                return run.train_further(start, *splits, unlabelled, unmarked)
            return run.train(*splits, unlabelled)
    except torch.OutOfMemoryError as error:
        raise TextBlendError(
            "The GPU is out of memory. Pass a smaller --teacher, "
            "or set CUDA_VISIBLE_DEVICES=-1 to train on the CPU."
        ) from error


class _Run:
    """The stages in order. Each fills in its part of `plan`, or follows it if it is filled."""

    def __init__(self, config: TrainConfig, clock: Clock, teacher_output: Path | None) -> None:
        self.plan, self.clock, self.device = config, clock, best_device()
        self._teacher_output = teacher_output
        self._saved: SavedTeacher | None = None

    def train(self, examples: Examples, valid: Examples, unlabelled: Sequence[str]) -> Model:
        teacher, self._saved = teachers.open_teacher(
            self.plan, examples.texts, self.device, self.clock
        )
        if teacher and not self._saved:
            self._decide(teacher=teacher.name)
        with self.clock.stage("Building the vocabulary"):
            pieces = teacher.pieces() if teacher else ()
            corpus = build_corpus(examples, valid, unlabelled, self.plan, pieces=pieces)
        corpus = self._limit_validation(corpus, self._size_up(teacher, corpus) if teacher else None)

        share = _NGRAM_SHARE if teacher else _NGRAM_SHARE_WITHOUT_TEACHER
        with self.clock.stage("Fitting n-grams", share) as stage:
            ngrams, n_rows = fit_ngrams(corpus, stage, self.plan.ngram_rows)
        self._decide(ngram_rows=n_rows)

        share = _ALONE_SHARE if teacher else _LAST_SHARE
        with self.clock.stage("Training the student alone", share) as stage:
            torch.manual_seed(self.plan.seed)
            network, steps = train_alone(corpus, self.plan, stage, self.device)
            trained = stage.elapsed()
            alone = finish_student("student alone", network, ngrams, corpus)
            finishing = stage.elapsed() - trained
        self._decide(alone_steps=steps)
        if not teacher:
            return self._record(alone, [alone.result], corpus)

        taught, blended = self._blend(teacher, ngrams, corpus, finishing + _SAVING_SECONDS)
        kept = blended if blended.merit > alone.merit else alone
        return self._record(kept, [taught, alone.result, blended.result], corpus)

    def train_further(
        self,
        start: Model,
        examples: Examples,
        valid: Examples,
        unlabelled: Sequence[str],
        unmarked: Sequence[Label],
    ) -> Model:
        weights, vocabulary = dequantise(start)
        self._decide(**shape_of(weights))
        with self.clock.stage("Building the vocabulary"):
            corpus = build_corpus(
                examples, valid, unlabelled, self.plan, known_vocabulary=vocabulary, start=start
            )
        corpus = self._limit_validation(corpus, None)
        with self.clock.stage("Training further", _LAST_SHARE) as stage:
            torch.manual_seed(self.plan.seed)
            before, kept, steps = train_further(
                start, weights, corpus, self.plan, stage, self.device, unmarked
            )
        self._decide(alone_steps=steps)
        return self._record(kept, [before, kept.result], corpus)

    def _decide(self, **fields: Any) -> None:
        self.plan = dataclasses.replace(self.plan, **fields)

    def _record(self, kept: Candidate, results: list[dict[str, Any]], corpus: Corpus) -> Model:
        return kept.model.with_training(
            {
                "version": textblend.__version__,
                "plan": self.plan.to_dict(),
                "n_train": len(corpus.train),
                "n_unlabelled": len(corpus.unlabelled),
                "device": self.device.type,
                "n_threads": torch.get_num_threads(),
                "seconds": self.clock.elapsed(),
                "metric": corpus.task.metric,
                "weighted": bool(np.ptp(corpus.valid.weights) > 0),
                "results": results,
                "kept": kept.result["name"],
            }
        )

    def _limit_validation(self, corpus: Corpus, affordable: int | None) -> Corpus:
        most = min(affordable or _MAX_VALID, _MAX_VALID_LOGITS // corpus.n_classes)
        n_valid = min(self.plan.n_valid or most, len(corpus.valid))
        if n_valid < len(corpus.valid):
            self.clock.reporter.notice(f"Scoring on {n_valid:,} of the validation rows.")
        self._decide(n_valid=n_valid)
        return dataclasses.replace(corpus, valid=corpus.valid.first(n_valid))

    def _size_up(self, teacher: Teacher, corpus: Corpus) -> int:
        """Times the teacher and sets how much of a text it reads. Returns affordable n_valid."""
        plan, clock = self.plan, self.clock

        def prepare(precision: str) -> None:
            torch.manual_seed(plan.seed)
            teacher.prepare(corpus, precision=precision, seed=plan.seed)

        def measure() -> State:
            precision = plan.precision or best_precision(self.device)
            prepare(precision)
            n_tokens = clock.remaining() / teachers.seconds_per_token(teacher, corpus)
            length = min(plan.teacher_max_tokens or teacher.max_tokens, teacher.max_tokens)
            if not (plan.teacher_max_tokens or self._saved):
                length = teachers.affordable_length(teacher, corpus, _TEACHER_SHARE * n_tokens)
            per_text = teachers.n_tokens(corpus.valid.tokens.lengths, length) / len(corpus.valid)
            n_valid = int(np.clip(_VALIDATION_SHARE * n_tokens / per_text, _MIN_VALID, _MAX_VALID))
            return {"precision": precision, "length": length, "n_valid": n_valid}

        with clock.stage("Timing the teacher") as stage:
            found = stage.remember(measure)
            if stage.was_finished:
                prepare(found["precision"])
        if self._saved:
            self._saved.adopt(corpus, clock.reporter)
        teacher.max_tokens = found["length"]
        self._decide(precision=found["precision"], teacher_max_tokens=found["length"])
        return int(found["n_valid"])

    def _blend(
        self, teacher: Teacher, ngrams: NgramModel | None, corpus: Corpus, reserve: float
    ) -> tuple[dict[str, Any], Candidate]:
        plan, clock, vocabulary = self.plan, self.clock, corpus.tokeniser.vocabulary
        if not self._saved:
            with clock.stage("Training the teacher", _TEACHER_SHARE, reserve=reserve) as stage:
                torch.manual_seed(plan.seed)
                self._decide(teacher_steps=teacher.fit(corpus, stage, plan.teacher_steps))
        if self._teacher_output:
            save_teacher(self._teacher_output, teacher, corpus, self._saved)
            clock.reporter.notice(f"Wrote the teacher to {self._teacher_output}.")
        teacher.freeze()
        with clock.stage("Scoring the teacher") as stage:
            taught = stage.remember(lambda: teacher_result(teacher, ngrams, corpus))

        with clock.stage("Taking its word vectors", _VECTOR_SHARE, reserve=reserve) as stage:
            vectors = stage.remember(
                lambda: {"vectors": read_vectors(teacher, vocabulary, stage, plan.n_word_vectors)}
            )["vectors"]
            self._decide(n_word_vectors=len(vectors))
            embeddings = student_embeddings(
                vectors, n_words=len(vocabulary), size=plan.embedding_size
            )

        # A recurrent teacher labels a text about as quickly as the student learns it.
        is_quick = isinstance(teacher, RecurrentTeacher)
        share = _RECURRENT_LABELLING_SHARE if is_quick else _LABELLING_SHARE
        with clock.stage("Labelling the transfer set", share, reserve=reserve) as stage:
            lessons = build_transfer_set(
                teacher,
                corpus,
                embeddings,
                stage,
                n_scored=plan.n_scored,
                augment=plan.augment,
                seed=plan.seed,
            )
            self._decide(n_scored=lessons.n_scored)

        with clock.stage("Blending the student", reserve=reserve) as stage:
            torch.manual_seed(plan.seed)
            network, steps = train_blended(lessons, embeddings, plan, stage, self.device)
            self._decide(student_steps=steps)
            return taught, finish_student("blended student", network, ngrams, corpus)
