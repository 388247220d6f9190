"""Choosing, loading and storing a pretrained encoder."""

import random
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging

from textblend.errors import ModelFileError, TeacherError
from textblend.models.transformer import TransformerClassifier
from textblend.runtime.container import Tensors
from textblend.text.folding import fold
from textblend.training.clock import Clock

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 2000, 500
_MAX_PLACEHOLDERS = 10
_DATA_FILE = re.compile(r"\w[\w.-]*\.(codes|json|model|safetensors|spm|txt)", re.ASCII)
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
    # The backward pass of fused attention is very slow in bfloat16 on a CPU, and not repeatable
    # on a GPU.
    encoder = _load(AutoModel, name, clock, dtype=torch.float32, attn_implementation="eager")
    tokeniser = _load(AutoTokenizer, name, clock)
    if not _has_vocabulary(tokeniser):
        raise TeacherError(f"The teacher {name!r} has no tokeniser files.")
    try:
        with torch.no_grad():
            network = TransformerClassifier(encoder_of(encoder), n_classes=2)
            token_ids = torch.tensor([tokeniser("a a")["input_ids"]])
            network(token_ids, torch.ones_like(token_ids, dtype=torch.bool))
    except Exception as error:
        raise TeacherError(f"The teacher {name!r} is not a text encoder: {error}") from error
    return encoder, tokeniser


def encoder_of(model: PreTrainedModel) -> PreTrainedModel:
    is_half = getattr(model.config, "is_encoder_decoder", False)
    encoder: PreTrainedModel = model.get_encoder() if is_half else model
    return encoder


def pack_encoder(model: PreTrainedModel, tokeniser: PreTrainedTokenizerBase) -> Tensors:
    """The bytes of each file of a Hugging Face folder, which later versions of it will read."""
    with TemporaryDirectory() as folder, _quiet():
        try:
            model.save_pretrained(folder)
            tokeniser.save_pretrained(folder)
        except Exception as error:  # a full disk comes as each library's own type
            raise ModelFileError(f"Cannot save the teacher by way of {folder}: {error}") from error
        paths = [path for path in Path(folder).iterdir() if _DATA_FILE.fullmatch(path.name)]
        return {path.name: np.fromfile(path, np.uint8) for path in paths}


def unpack_encoder(files: Tensors, clock: Clock) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            if not _DATA_FILE.fullmatch(name):
                raise TeacherError(f"A saved teacher cannot hold a file named {name!r}.")
            Path(folder, name).write_bytes(content.data)
        return load_encoder(folder, clock)


def _has_vocabulary(tokeniser: PreTrainedTokenizerBase) -> bool:
    """With its files missing, a tokeniser loads all the same, with a placeholder or two."""
    return len(tokeniser) > len(tokeniser.all_special_ids) + _MAX_PLACEHOLDERS


def _load(loader: Any, name: str, clock: Clock, **options: Any) -> Any:
    """Never runs a repository's own code. Downloading does not count against the time budget."""
    options["trust_remote_code"] = False
    with _quiet():
        try:
            try:
                loaded = loader.from_pretrained(name, local_files_only=True, **options)
                if loader is not AutoTokenizer or _has_vocabulary(loaded) or Path(name).exists():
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
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
            if isinstance(error, RepositoryNotFoundError | HFValidationError):
                reason = "there is no such folder, and no such model that you can read on the Hub."
            raise TeacherError(
                f"Cannot load the teacher {name!r}: {reason}\n"
                "Without a network, pass --teacher bilstm, which trains from scratch, "
                "--teacher none, or --teacher with the folder of a Hugging Face model."
            ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the report of unused weights and the bars, which would break up ours."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
