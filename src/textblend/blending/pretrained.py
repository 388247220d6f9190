"""Choosing and loading a pretrained encoder."""

import random
import re
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from textblend.errors import TeacherError
from textblend.inference.encoder import Encoder, has_vocabulary
from textblend.inference.encoder_files import MODEL_OPTIONS, first_line, quiet
from textblend.text.folding import fold
from textblend.training.clock import Clock

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 2000, 500
_MAX_OTHER_SCRIPTS = 0.05
_MIN_KNOWN_LETTERS = 0.6  # English prose has 0.75 to 0.95, its European neighbours under 0.5


def choose_encoder(texts: Sequence[str], clock: Clock) -> str:
    """The English encoder if the texts are in Latin script and mostly in words that it knows."""
    drawn = random.Random(0).sample(texts, min(len(texts), _SAMPLE_TEXTS))
    sample = fold(" ".join(text[:_SAMPLE_CHARACTERS] for text in drawn))
    letters = [character for character in sample if character.isalpha()]
    if sum(not letter.isascii() for letter in letters) > _MAX_OTHER_SCRIPTS * len(letters):
        return MULTILINGUAL
    english = _load(AutoTokenizer, ENGLISH, clock).get_vocab()
    return ENGLISH if _known_share(sample, english) >= _MIN_KNOWN_LETTERS else MULTILINGUAL


def _known_share(folded: str, known: Container[str]) -> float:
    words = re.findall("[a-z\u0300-\u036f]+", folded)
    if not words:
        return 1.0
    return sum(len(word) for word in words if word in known) / sum(map(len, words))


def load_encoder(name: str, clock: Clock) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """An encoder and its tokeniser from a folder, the local cache or the Hugging Face Hub."""
    encoder = _load(AutoModel, name, clock, **MODEL_OPTIONS)
    tokeniser = _load(AutoTokenizer, name, clock)
    if not has_vocabulary(tokeniser):
        raise TeacherError(f"The teacher {name!r} has no tokeniser files.")
    try:
        Encoder(encoder, tokeniser).try_out()
    except Exception as error:
        raise TeacherError(f"The teacher {name!r} is not a text encoder: {error}") from error
    return encoder, tokeniser


def _load(loader: Any, name: str, clock: Clock, **options: Any) -> Any:
    """Never runs a repository's own code. Downloading does not count against the time budget."""
    options["trust_remote_code"] = False
    with quiet():
        try:
            try:
                loaded = loader.from_pretrained(name, local_files_only=True, **options)
                if loader is not AutoTokenizer or has_vocabulary(loaded) or Path(name).exists():
                    return loaded
            except (OSError, ValueError):
                if Path(name).exists():
                    raise
            with clock.paused():
                # This fails at once with no network, where from_pretrained retries for a minute.
                get_hf_file_metadata(hf_hub_url(name, "config.json"))
                part = "tokeniser" if loader is AutoTokenizer else "weights"
                clock.reporter.notice(f"Downloading the {part} of {name}.")
                return loader.from_pretrained(name, **options)
        except Exception as error:  # each layer below has its own types, HTTP clients included
            reason = first_line(error)
            if isinstance(error, RepositoryNotFoundError | HFValidationError):
                reason = "there is no such folder, and no such model that you can read on the Hub."
            raise TeacherError(
                f"Cannot load the teacher {name!r}: {reason}\n"
                "Without a network, pass --teacher bilstm, which trains from scratch, "
                "--teacher none, or --teacher with the folder of a Hugging Face model."
            ) from error
