"""Open what `--vectors` names: a file of word vectors, or an encoder to derive them from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from textblend.data.word_vectors import VectorFile
from textblend.errors import DataError, TeacherError
from textblend.progress import Reporter
from textblend.supervised.dataset import Dataset, learn_vocabulary
from textblend.supervised.vectors import StartingVectors, read_vectors
from textblend.text.tokeniser import UNK_ID
from textblend.training.clock import Clock, Stage
from textblend.training.device import best_device

_FILE_SUFFIXES = (".txt", ".vec", ".bin", ".gz", ".zip", ".zst", ".bz2", ".xz")
_MIN_WORDS = 2  # PCA needs at least this many
_NO_DEADLINE = 1e9


class WordVectors(ABC):
    """A source of word vectors. It caches what it has read, so that many runs can share it."""

    is_file: bool

    def __init__(self, name: str, reporter: Reporter) -> None:
        self.name, self._reporter = name, reporter
        self._known: dict[str, Tensor] = {}

    @abstractmethod
    def pieces(self, most: int) -> list[str]:
        """Its own words, commonest first, to fill a vocabulary with."""

    @abstractmethod
    def _fetch(self, words: Sequence[str]) -> Tensor:
        """(n_words, size), with zeros for a word that it lacks."""

    def warm_up(self, texts: Sequence[str], vocabulary_size: int) -> None:
        """Read now what runs on these texts will need, outside their time budgets."""
        with Clock(_NO_DEADLINE, self._reporter).stage("Reading the word vectors") as stage:
            vocabulary = learn_vocabulary(
                list(texts), self.pieces(vocabulary_size), vocabulary_size
            )
            self._read(vocabulary, stage, None)

    def for_dataset(
        self, dataset: Dataset, stage: Stage, n_words: int | None
    ) -> tuple[StartingVectors, int]:
        """The vectors of the vocabulary, and how many of its entries were looked up."""
        vocabulary = dataset.tokeniser.vocabulary
        vectors = stage.cached(lambda: {"all": self._read(vocabulary, stage, n_words)})["all"]
        found = np.flatnonzero(vectors.any(dim=1).numpy())
        found = found[found > UNK_ID]
        uses = np.bincount(dataset.train.tokens.ids, minlength=len(vocabulary))
        if len(found) < _MIN_WORDS or not uses[found].any():
            raise DataError(f"{self.name} has vectors for hardly any word of the training texts.")
        stage.reporter.notice(
            f"Word vectors cover {np.count_nonzero(uses[found]):,} of the training texts' "
            f"{np.count_nonzero(uses):,} distinct tokens, and "
            f"{uses[found].sum() / uses.sum():.1%} of their running text."
        )
        return StartingVectors(vocabulary, vectors, are_given=self.is_file), len(vectors)

    def _read(self, vocabulary: Sequence[str], stage: Stage, n_words: int | None) -> Tensor:
        if self.is_file:  # one pass costs the same for any number of words
            return self._look_up(vocabulary)
        return read_vectors(self._look_up, vocabulary, stage, n_words)

    def _look_up(self, words: Sequence[str]) -> Tensor:
        if new := [word for word in words if word not in self._known]:
            self._known.update(zip(new, self._fetch(new), strict=True))
        return torch.stack([self._known[word] for word in words])


class _FromFile(WordVectors):
    is_file = True

    def __init__(self, name: str, reporter: Reporter) -> None:
        super().__init__(name, reporter)
        self._file = VectorFile(Path(name))

    def pieces(self, most: int) -> list[str]:
        return self._file.first_words(most)

    def _fetch(self, words: Sequence[str]) -> Tensor:
        return torch.from_numpy(self._file.read(words))


class _FromEncoder(WordVectors):
    is_file = False

    def __init__(self, name: str, clock: Clock, device: torch.device) -> None:
        # transformers takes seconds to import, which a file need not wait for.
        from textblend.teachers.encoder_loading import load_encoder
        from textblend.teachers.transformer import EncoderReader

        super().__init__(name, clock.reporter)
        try:
            encoder = load_encoder(name, clock)
        except TeacherError as error:
            raise DataError(
                f"--vectors {name} is neither a file nor a Hugging Face encoder that loads. "
                f"{str(error.__cause__ or error).splitlines()[0]}"
            ) from error
        network = encoder.network(n_classes=1).to(device).eval()  # word vectors use no head
        self._reader = EncoderReader(encoder, network, encoder.max_tokens, device)
        self._pieces = encoder.pieces()

    def pieces(self, most: int) -> list[str]:
        return self._pieces

    def _fetch(self, words: Sequence[str]) -> Tensor:
        return self._reader.word_vectors(words)


def open_vectors(
    name: str, reporter: Reporter, clock: Clock | None = None, *, device: str | None = None
) -> WordVectors:
    """A download does not count on `clock`."""
    path = Path(name)
    if not path.is_dir() and (path.exists() or path.suffix.lower() in _FILE_SUFFIXES):
        return _FromFile(name, reporter)
    return _FromEncoder(name, clock or Clock(_NO_DEADLINE, reporter), best_device(device))
