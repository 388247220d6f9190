"""The stages that learn the scope from the teacher, if there is time for them."""

import torch

from textblend.distil import shares, teaching
from textblend.distil.scope import similarity
from textblend.distil.scope.term import Familiarity
from textblend.distil.setup import Setup
from textblend.distil.transfer import Embedded
from textblend.settings import Settings
from textblend.supervised.dataset import Dataset
from textblend.supervised.vectors import StartingVectors
from textblend.teachers.protocol import Labeller
from textblend.training.checkpoints import State
from textblend.training.clock import Clock


def learn_scope(
    untrained: Labeller,
    limits: teaching.TeacherLimits,
    dataset: Dataset,
    vectors: StartingVectors | None,
    settings: Settings,
    clock: Clock,
    embedded: Embedded | None = None,
) -> Familiarity | None:
    """None if the teacher is not an encoder, or has no time."""
    seconds = similarity.n_tokens_to_read(dataset, embedded) * limits.seconds_per_token
    if not (embed := untrained.embed) or not (
        settings.fixed.learns_scope
        or clock.decide("scope", lambda: seconds < shares.SCOPE * clock.remaining())
    ):
        return None

    def compute() -> State:
        weights = similarity.fit_similarity(embed, dataset, vectors, settings.seed, embedded)
        return {"weights": torch.from_numpy(weights)}

    with clock.stage("Learning what is out of scope") as stage:
        return Familiarity(stage.cached(compute)["weights"].numpy(), vectors)


def scope_from_words(setup: Setup, vectors: StartingVectors | None) -> Familiarity | None:
    """`vectors` are the untrained teacher's, if they have been read already."""
    untrained, limits = setup.untrained, setup.teacher_limits
    dataset, settings = setup.dataset, setup.settings
    if not (untrained and limits and untrained.embed and untrained.word_vectors):
        return None
    if not vectors:
        with setup.clock.stage("Reading words for the scope") as stage:
            n_words = len(dataset.tokeniser.vocabulary)
            vectors = teaching.take_vectors(untrained, dataset, settings, stage, n_words)[0]
    return learn_scope(untrained, limits, dataset, vectors, settings, setup.clock)
