"""From labelled texts to a finished student, within a time budget."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import textblend
from textblend.blending.corpus import Corpus, Examples, build_corpus
from textblend.blending.ngrams import NgramModel, fit_ngrams
from textblend.blending.recurrent_teacher import RecurrentTeacher
from textblend.blending.results import Candidate, finish_student, teacher_result
from textblend.blending.student import train_alone, train_blended
from textblend.blending.teacher import Teacher
from textblend.blending.transfer import build_transfer_set
from textblend.blending.vectors import read_vectors, student_embeddings
from textblend.config import TrainConfig
from textblend.data.split import split_validation
from textblend.errors import DataError, TextBlendError
from textblend.runtime.model import Model
from textblend.training.clock import Clock, Reporter
from textblend.training.device import best_device, best_precision

# Each stage's share of the time left when it starts. What one does not need goes to the rest.
_VALIDATION_SHARE = 0.06
_NGRAM_SHARE, _NGRAM_SHARE_WITHOUT_TEACHER = 0.08, 0.3
_ALONE_SHARE = 0.08
_TEACHER_SHARE = 0.5
_VECTOR_SHARE = 0.25
_LABELLING_SHARE, _RECURRENT_LABELLING_SHARE = 0.7, 0.4

_MIN_VALID, _MAX_VALID = 100, 20_000
_PROBE_TEXTS = 16
_MIN_TEACHER_TOKENS = 64
_MIN_TEACHER_TEXTS = 5000  # a teacher that cannot read this many once reads less of each
_TRAINING_COST = 3.5  # of a training step, in forward passes
_SAVING_SECONDS = 1.0


def train(
    examples: Examples,
    config: TrainConfig,
    *,
    valid: Examples | None = None,
    unlabelled: Sequence[str] = (),
    reporter: Reporter | None = None,
    spent: float = 0.0,
) -> Model:
    """The better of the lone and the blended student, with the plan and results recorded in it.

    `spent` is the part of the time budget, in seconds, that the caller has already used.
    """
    clock = Clock(config.time_budget, reporter or Reporter(), spent=spent)
    examples, valid = _hold_out(examples, valid, config.seed, clock.reporter)
    run = _Run(config, clock)
    try:
        with torch.random.fork_rng(devices=[0] if run.device.type == "cuda" else []):
            return run.train(examples, valid, unlabelled)
    except torch.OutOfMemoryError as error:
        raise TextBlendError(
            "The GPU is out of memory. Pass a smaller --teacher, "
            "or set CUDA_VISIBLE_DEVICES=-1 to train on the CPU."
        ) from error


def _hold_out(
    examples: Examples, valid: Examples | None, seed: int, reporter: Reporter
) -> tuple[Examples, Examples]:
    texts, labels = [text for text, _ in examples], [label for _, label in examples]
    if valid is None:
        train_rows, valid_rows = split_validation(texts, labels, seed=seed)
        return [examples[row] for row in train_rows], [examples[row] for row in valid_rows]
    known = set(labels)
    if len(known) < 2:
        raise DataError("The training rows have one label only. A classifier needs at least two.")
    usable = [(text, label) for text, label in valid if label in known]
    if unknown := [label for _, label in valid if label not in known]:
        problem = f"a label that no training row has, such as {unknown[0]!r}"
        if not usable:
            raise DataError(f"Every validation row has {problem}.")
        reporter.notice(f"Left out {len(unknown):,} validation rows with {problem}.")
    if shared := set(texts).intersection(text for text, _ in usable):
        reporter.notice(
            f"{len(shared):,} validation texts are also training texts, which flatters the scores."
        )
    return examples, usable


class _Run:
    """The stages in order. Each fills in its part of `plan`, or follows it if it is filled."""

    def __init__(self, config: TrainConfig, clock: Clock) -> None:
        self.plan, self.clock, self.device = config, clock, best_device()

    def train(self, examples: Examples, valid: Examples, unlabelled: Sequence[str]) -> Model:
        teacher = self._load_teacher([text for text, _ in examples])
        with self.clock.stage("Building the vocabulary"):
            corpus = build_corpus(
                examples,
                valid,
                unlabelled,
                pieces=teacher.pieces() if teacher else (),
                vocabulary_size=self.plan.vocabulary_size,
                seed=self.plan.seed,
            )
        n_valid = self._size_up(teacher, corpus) if teacher else _MAX_VALID
        n_valid = min(self.plan.n_valid or n_valid, len(corpus.valid))
        if n_valid < len(corpus.valid):
            self.clock.reporter.notice(f"Scoring on {n_valid:,} of the validation rows.")
        self._decide(n_valid=n_valid)
        corpus = dataclasses.replace(corpus, valid=corpus.valid.first(n_valid))

        share = _NGRAM_SHARE if teacher else _NGRAM_SHARE_WITHOUT_TEACHER
        with self.clock.stage("Fitting n-grams", share) as stage:
            ngrams, n_rows = fit_ngrams(corpus, stage, self.plan.ngram_rows)
        self._decide(ngram_rows=n_rows)

        share = _ALONE_SHARE if teacher else 0.9
        with self.clock.stage("Training the student alone", share) as stage:
            torch.manual_seed(self.plan.seed)
            network, steps = train_alone(corpus, self.plan, stage, self.device)
            trained = stage.elapsed()
            kept = finish_student("student alone", network, ngrams, corpus)
            finishing = stage.elapsed() - trained
        self._decide(alone_steps=steps)

        results = [kept.result]
        if teacher:
            taught, blended = self._blend(teacher, ngrams, corpus, finishing + _SAVING_SECONDS)
            results = [taught, kept.result, blended.result]
            kept = blended if blended.beats(kept) else kept
        return kept.model.with_training(
            {
                "version": textblend.__version__,
                "plan": self.plan.to_dict(),
                "n_train": len(corpus.train),
                "n_unlabelled": len(corpus.unlabelled),
                "device": self.device.type,
                "n_threads": torch.get_num_threads(),
                "seconds": self.clock.elapsed(),
                "results": results,
                "kept": kept.result["name"],
            }
        )

    def _decide(self, **fields: Any) -> None:
        self.plan = dataclasses.replace(self.plan, **fields)

    def _load_teacher(self, texts: Sequence[str]) -> Teacher | None:
        name = self.plan.teacher
        if name == "none":
            return None
        if name == RecurrentTeacher.name:
            return RecurrentTeacher(self.device)
        with self.clock.stage("Loading the teacher"):
            # transformers takes seconds to import, which the other teachers need not wait for.
            from textblend.blending.pretrained import choose_encoder, load_encoder
            from textblend.blending.transformer_teacher import TransformerTeacher

            if name == "auto":
                name = choose_encoder(texts, self.clock)
                self.clock.reporter.notice(f"Teacher: {name}")
            torch.manual_seed(self.plan.seed)  # weights that a checkpoint lacks start at random
            teacher = TransformerTeacher(name, *load_encoder(name, self.clock), self.device)
            self._decide(teacher=name)
        return teacher

    def _size_up(self, teacher: Teacher, corpus: Corpus) -> int:
        """Times the teacher and sets how much of a text it reads. Returns affordable n_valid."""
        precision = self.plan.precision or best_precision(self.device)
        self._decide(precision=precision)
        torch.manual_seed(self.plan.seed)
        teacher.prepare(corpus, precision=precision, seed=self.plan.seed)
        probe = corpus.train.first(_PROBE_TEXTS)
        teacher.logits(probe.texts[:1])  # the first call pays for setting up
        start = time.perf_counter()
        teacher.logits(probe.texts)
        per_token = (time.perf_counter() - start) / _n_tokens(probe.tokens.lengths, teacher)

        if self.plan.teacher_max_tokens:
            teacher.max_tokens = min(self.plan.teacher_max_tokens, teacher.max_tokens)
        else:
            lengths = corpus.train.tokens.lengths[:_MIN_TEACHER_TEXTS]
            affordable = _TEACHER_SHARE * self.clock.remaining() / (_TRAINING_COST * per_token)
            while (
                teacher.max_tokens >= 2 * _MIN_TEACHER_TOKENS
                and _n_tokens(lengths, teacher) > affordable
            ):
                teacher.max_tokens //= 2
        self._decide(teacher_max_tokens=teacher.max_tokens)

        per_text = per_token * _n_tokens(corpus.valid.tokens.lengths, teacher) / len(corpus.valid)
        n_valid = _VALIDATION_SHARE * self.clock.remaining() / per_text
        return int(np.clip(n_valid, _MIN_VALID, _MAX_VALID))

    def _blend(
        self, teacher: Teacher, ngrams: NgramModel | None, corpus: Corpus, reserve: float
    ) -> tuple[dict[str, Any], Candidate]:
        plan, clock, vocabulary = self.plan, self.clock, corpus.tokeniser.vocabulary
        with clock.stage("Training the teacher", _TEACHER_SHARE, reserve=reserve) as stage:
            torch.manual_seed(plan.seed)
            self._decide(teacher_steps=teacher.fit(corpus, stage, plan.teacher_steps))
            taught = teacher_result(teacher, ngrams, corpus)

        with clock.stage("Taking its word vectors", _VECTOR_SHARE, reserve=reserve) as stage:
            vectors = read_vectors(teacher, vocabulary, stage, plan.n_word_vectors)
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


def _n_tokens(lengths: np.ndarray[Any, Any], teacher: Teacher) -> int:
    """About how many tokens the teacher reads, going by the student's count."""
    return int(np.minimum(lengths + 2, teacher.max_tokens).sum())
