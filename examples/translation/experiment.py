"""The stages: train a teacher, keep its answers, and train a student alone or on those answers.

Each stage has a folder of checkpoints, which are named by a digest of all that the stage depends
on. So a second run resumes, and repeats only the stages that a changed setting or file affects.
"""

import hashlib
import math
from contextlib import AbstractContextManager
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from textblend.progress import Reporter
from textblend.training.clock import Clock, Stage

from .networks import Sizes
from .text import Language, Pairs
from .training import Corpus, Recipe, SoftTargets, soft_targets, train
from .translator import Translator

TEACHER = Recipe(
    sizes=Sizes(is_recurrent=True, width=192, n_encoder_layers=1, n_decoder_layers=2), steps=6400
)
STUDENT = Recipe(
    sizes=Sizes(is_recurrent=False, width=128, n_encoder_layers=3, n_decoder_layers=3, dropout=0),
    steps=2400,
)
BEAM_SIZE = 5

# A source token costs only memory, but a target token is scored at every position.
_VOCABULARY_SIZES = 5000, 2560
_N_ALTERNATIVES = 16  # to the right token, whose probabilities are kept


class Model(StrEnum):
    TEACHER = "teacher"
    ALONE = "alone"
    WORD_LEVEL = "word-level"
    SEQUENCE_LEVEL = "sequence-level"


class Experiment:
    """Trains the models on `pairs`, and saves each in `folder` as NAME.pt."""

    def __init__(
        self, pairs: Pairs, folder: Path, teacher: Recipe, student: Recipe, reporter: Reporter
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._pairs, self._folder, self._reporter = pairs, folder, reporter
        self._teacher_recipe, self._student_recipe = teacher, student
        self._source, self._target = map(Language.learn, pairs, _VOCABULARY_SIZES)
        self._corpus = Corpus(
            [*map(self._source.encode, pairs.sources)], [*map(self._target.encode, pairs.targets)]
        )

    def translator(self, model: Model) -> Translator:
        """Run whichever stages this model still needs."""
        if model is Model.TEACHER:
            return self._teacher
        if model is Model.WORD_LEVEL:
            return self._train(model, self._corpus, self._teacher_predictions())
        if model is Model.SEQUENCE_LEVEL:
            targets = [*map(self._target.encode, self._teacher_translations())]
            return self._train(model, Corpus(self._corpus.sources, targets))
        return self._train(model, self._corpus)

    @cached_property
    def _teacher(self) -> Translator:
        return self._train(Model.TEACHER, self._corpus)

    def _teacher_predictions(self) -> SoftTargets:
        network, corpus = self._teacher.network, self._corpus
        with self._stage("teacher-predictions", self._teacher_recipe, _N_ALTERNATIVES) as stage:
            kept = stage.cached(lambda: soft_targets(network, corpus, _N_ALTERNATIVES)._asdict())
        return SoftTargets(**kept)

    def _teacher_translations(self) -> list[str]:
        teacher, sources = self._teacher, self._pairs.sources
        with self._stage("teacher-translations", self._teacher_recipe, BEAM_SIZE) as stage:
            kept = stage.cached(lambda: {"sentences": teacher.translate(sources, BEAM_SIZE)})
        return list(kept["sentences"])

    def _train(self, model: Model, corpus: Corpus, soft: SoftTargets | None = None) -> Translator:
        recipe = self._teacher_recipe if model is Model.TEACHER else self._student_recipe
        taught_by = None if soft is None else (self._teacher_recipe, _N_ALTERNATIVES)
        sizes = len(self._source.vocabulary), len(self._target.vocabulary)
        with self._stage(model.value, recipe, corpus.targets, taught_by) as stage:
            network = train(recipe, sizes, corpus, stage, soft)
        translator = Translator(network, self._source, self._target)
        translator.save(self._folder / f"{model}.pt")
        return translator

    def _stage(self, name: str, *inputs: object) -> AbstractContextManager[Stage]:
        """A stage with no time limit, which depends on the training data and on `inputs`."""
        data = self._pairs, self._source.vocabulary, self._target.vocabulary
        key = hashlib.sha256(repr((data, inputs)).encode()).hexdigest()[:16]
        clock = Clock(math.inf, self._reporter)
        clock.keep_checkpoints(self._folder / name, key)
        return clock.stage(name)
