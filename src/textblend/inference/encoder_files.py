"""An encoder in a model file: the files of its Hugging Face folder, which later versions read."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from textblend.errors import ModelFileError
from textblend.inference.encoder import Encoder, has_vocabulary
from textblend.runtime.checks import MAX_MAGNITUDE, require
from textblend.runtime.container import Tensors

# The backward pass of fused attention is very slow in bfloat16 on a CPU, and not repeatable
# on a GPU.
MODEL_OPTIONS: dict[str, Any] = {"dtype": torch.float32, "attn_implementation": "eager"}

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# An adapter or an index would send transformers to other files.
_DATA_FILE = re.compile(
    r"(?!adapter_|.*\.index\.)\w[\w.-]{0,99}\.(codes|json|model|safetensors|spm|txt)", re.ASCII
)
_WEIGHTS = "model.safetensors"
_LAYER_COUNT = re.compile("(n|num)_.*(layers?|groups?)|.*coder_layers")
_MAX_LAYERS = 256


def pack_encoder(encoder: Encoder) -> Tensors:
    with TemporaryDirectory() as folder, quiet():
        try:
            encoder.model.save_pretrained(folder, max_shard_size="1000GB")
            encoder.tokeniser.save_pretrained(folder)
        except Exception as error:  # a full disk comes as each library's own type
            raise ModelFileError(f"Cannot store the encoder by way of {folder}: {error}") from error
        paths = [path for path in Path(folder).iterdir() if _DATA_FILE.fullmatch(path.name)]
        return {path.name: np.fromfile(path, np.uint8) for path in paths}


def unpack_encoder(files: Tensors) -> Encoder:
    """The inverse of `pack_encoder`. It uses no network and runs none of the file's code."""
    for name, content in files.items():
        require(_DATA_FILE.fullmatch(name), f"its encoder cannot hold a file named {name!r:.60}")
        require(content.dtype == np.uint8 and content.ndim == 1, f"its {name:.60} is not bytes")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, quiet():
        for name, content in files.items():
            Path(folder, name).write_bytes(content.data)
        try:
            return _read(Path(folder))
        except ModelFileError:
            raise
        except Exception as error:  # each library below has its own types
            raise ModelFileError(f"its encoder is invalid ({first_line(error):.200})") from error


def _read(folder: Path) -> Encoder:
    _check_size(folder)
    model, report = AutoModel.from_pretrained(
        folder, use_safetensors=True, output_loading_info=True, **MODEL_OPTIONS, **_LOCAL
    )
    require(not report["missing_keys"], "its encoder lacks some weights")
    require(
        all(weight.abs().max() <= MAX_MAGNITUDE for weight in model.parameters()),
        "a weight of its encoder is out of range",
    )
    encoder = Encoder(model, AutoTokenizer.from_pretrained(folder, **_LOCAL))
    require(has_vocabulary(encoder.tokeniser), "its encoder has no tokeniser")
    encoder.try_out()
    return encoder


def _check_size(folder: Path) -> None:
    """Refuse settings that describe a larger network than the file has weights for."""

    def check_layers(settings: dict[str, Any]) -> dict[str, Any]:
        counts = (
            v for key, v in settings.items() if type(v) is int and _LAYER_COUNT.fullmatch(key)
        )
        require(max(counts, default=0) <= _MAX_LAYERS, "its encoder has too many layers")
        return settings

    json.loads((folder / "config.json").read_bytes(), object_hook=check_layers)
    with torch.device("meta"):
        config = AutoConfig.from_pretrained(folder, **_LOCAL)
        model = AutoModel.from_config(config, trust_remote_code=False, **MODEL_OPTIONS)
    n_bytes = 4 * sum(weight.numel() for weight in model.parameters())
    require(n_bytes <= (folder / _WEIGHTS).stat().st_size, "its encoder lacks some weights")


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


@contextmanager
def quiet() -> Iterator[None]:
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
