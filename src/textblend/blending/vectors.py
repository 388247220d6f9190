"""Word vectors taken from the teacher: where the student starts, and which words are alike."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from textblend.blending.teacher import Teacher
from textblend.text.tokeniser import UNK_ID
from textblend.training.clock import Stage

_CHUNK = 1024
_SCALE = 0.3  # root mean square of a vector's entries


def read_vectors(
    teacher: Teacher, vocabulary: Sequence[str], stage: Stage, n_words: int | None
) -> Tensor:
    """The teacher's vectors for the commonest `n_words` entries, or as many as time allows."""
    wanted = vocabulary[:n_words]
    chunks = []
    for start in range(0, len(wanted), _CHUNK):
        chunks.append(teacher.word_vectors(wanted[start : start + _CHUNK]))
        stage.report(start + len(chunks[-1]), len(wanted), timed=n_words is None)
        if n_words is None and stage.elapsed() >= stage.seconds:
            break
    return torch.cat(chunks)


def student_embeddings(vectors: Tensor, *, n_words: int, size: int) -> Tensor:
    """(n_words, size): the principal components. Entries without a vector start at zero."""
    centred = (vectors - vectors.mean(dim=0)).double()
    _, directions = torch.linalg.eigh(centred.T @ centred)  # by rising variance
    reduced = (centred @ directions.flip(1)[:, :size]).float()
    # Half-way whitening, or the few components that encode the label drown the rest.
    reduced /= reduced.square().mean(dim=0).clamp(min=1e-12) ** 0.25
    embeddings = torch.zeros(n_words, size)
    embeddings[: len(reduced), : reduced.shape[1]] = reduced
    embeddings *= _SCALE / embeddings[: len(reduced)].square().mean().sqrt().clamp(min=1e-9)
    embeddings[: UNK_ID + 1] = 0
    return embeddings


def nearest(vectors: Tensor, n_neighbours: int) -> Tensor:
    """(n_vectors, at most n_neighbours): the other rows closest to each by cosine."""
    units = functional.normalize(vectors, dim=1)
    found = []
    for start in range(0, len(units), _CHUNK):
        similarity = units[start : start + _CHUNK] @ units.T
        similarity.diagonal(start).fill_(-2.0)
        found.append(similarity.topk(min(n_neighbours, len(units) - 1), dim=1).indices)
    return torch.cat(found)
