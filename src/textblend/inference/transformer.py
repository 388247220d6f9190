"""A fine-tuned Hugging Face encoder as a `Model`, and how it is stored in a model file.

The file holds the files of the encoder's Hugging Face folder, one tensor of bytes each, because
that is the form that later versions of transformers can be relied on to read.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging

from textblend.errors import ModelFileError
from textblend.inference.runner import Runner, TorchModel, run_fork_safe
from textblend.networks.transformer import (
    Encoder,
    EncoderSettings,
    TransformerClassifier,
    has_vocabulary,
)
from textblend.runtime.container import (
    MAX_MAGNITUDE,
    Metadata,
    TensorReader,
    Tensors,
    parse,
    require,
    under,
)
from textblend.runtime.model import Label, Model
from textblend.runtime.model_file import TRANSFORMER, ModelFile, building, new_metadata, public_name

_FILES = "encoder."
_SETTINGS_VERSION = 2  # the first format in which an encoder has settings

# The backward pass of fused attention is very slow in bfloat16 on a CPU, and not repeatable
# on a GPU.
MODEL_OPTIONS: dict[str, Any] = {"dtype": torch.float32, "attn_implementation": "eager"}

LOCAL_OPTIONS: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# The files that may be stored. An adapter or an index would make transformers open other files.
_DATA_FILE = re.compile(
    r"(?!adapter_|.*\.index\.)\w[\w.-]{0,99}\.(codes|json|model|safetensors|spm|txt)", re.ASCII
)
_WEIGHTS = "model.safetensors"
_LAYER_COUNT = re.compile("(n|num)_.*(layers?|groups?)|.*coder_layers")
_MAX_LAYERS = 256
_PATH_KEY = re.compile(r"(.*_)?(path|file|dir|directory|folder)s?")
_ABSOLUTE_PATH = re.compile(r"(~?/|[A-Za-z]:[/\\]|\\\\).+", re.DOTALL)


class TransformerModel(TorchModel):
    """A model that runs a Hugging Face encoder under a linear head."""

    def __init__(self, file: ModelFile, *, kernel: str | None = None) -> None:
        super().__init__(file, kernel=kernel)
        settings: Any = file.settings("transformer")
        scale, shift = file.scaling
        self.name: str = settings.get("name")
        self.max_tokens: int = settings.get("max_tokens")
        require(isinstance(self.name, str), "its encoder has no name")
        with torch.random.fork_rng(devices=[]):  # a new head draws its initial weights
            self.encoder, self.network = run_fork_safe(self._read_network)
        require(
            type(self.max_tokens) is int and 1 <= self.max_tokens <= self.encoder.max_tokens,
            "its max_tokens is out of range",
        )
        self._predictor = self.runner = Runner(
            network=self.network,
            encode=partial(self.encoder.encode, max_tokens=self.max_tokens),
            task=self._task,
            scale=scale,
            shift=shift,
        )

    def _read_network(self) -> tuple[Encoder, TransformerClassifier]:
        tensors = self.file.tensors
        encoder = unpack_encoder(under(_FILES, tensors), _read_settings(self.file))
        network = encoder.network(self._n_labels)
        reader = TensorReader({n: t for n, t in tensors.items() if not n.startswith(_FILES)})
        weight = reader.take("head", np.float32, self._n_labels, network.head.in_features)
        bias = reader.take("head_bias", np.float32, self._n_labels)
        reader.finish()
        network.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        return encoder, network.requires_grad_(False).eval()

    def _sizes(self) -> tuple[int, dict[str, Any]]:
        config = self.encoder.body.config
        return len(self.encoder.tokeniser), {
            "encoder": self.name,
            "hidden_size": config.hidden_size,
            "n_layers": getattr(config, "num_hidden_layers", None),
            "max_length": self.max_tokens,
        }


def _read_settings(file: ModelFile) -> EncoderSettings:
    if file.version < _SETTINGS_VERSION:
        return EncoderSettings()
    return parse(file.settings("transformer").get("encoder"), EncoderSettings, "encoder")


def transformer_model(
    name: str,
    encoder: Encoder,
    head: nn.Linear,
    *,
    max_tokens: int,
    labels: Sequence[Label],
    task: str,
    scale: float = 1.0,
    shift: float = 0.0,
) -> Model:
    """A model with a copy of `encoder` and `head`. It passes the same checks as a loaded file."""
    tensors = {_FILES + file: content for file, content in pack_encoder(encoder).items()}
    for key, weight in (("head", head.weight), ("head_bias", head.bias)):
        tensors[key] = weight.detach().to("cpu", torch.float32, copy=True).numpy()
    settings: Metadata = {
        "name": public_name(name),
        "max_tokens": max_tokens,
        "scale": float(scale),
        "shift": float(shift),
    }
    with building():
        metadata = new_metadata(TRANSFORMER, labels, task, None)
        if encoder.settings != EncoderSettings():  # a reader of format 1 would ignore them
            metadata["format_version"] = _SETTINGS_VERSION
            settings["encoder"] = asdict(encoder.settings)
        return TransformerModel(ModelFile(metadata | {"transformer": settings}, tensors))


def pack_encoder(encoder: Encoder) -> Tensors:
    """The encoder's files as tensors of bytes, with any local paths in them removed."""
    with TemporaryDirectory() as folder, quiet():
        try:
            encoder.model.save_pretrained(folder, max_shard_size="1000GB")
            encoder.tokeniser.save_pretrained(folder)
        except Exception as error:  # each library reports a full disk with a type of its own
            raise ModelFileError(f"Cannot store the encoder by way of {folder}: {error}") from error
        paths = [path for path in Path(folder).iterdir() if _DATA_FILE.fullmatch(path.name)]
        return {path.name: np.frombuffer(_without_paths(path), np.uint8) for path in paths}


def _without_paths(file: Path) -> bytes:
    """A file's content without local paths, which the tools that trained a model may have noted."""
    content = file.read_bytes()
    if file.name.endswith("config.json"):
        settings = json.loads(content, object_hook=_drop_paths)
        return json.dumps(settings, indent=2).encode()
    if file.suffix in (".model", ".spm"):
        return _sentencepiece_without_paths(content)
    return content


def _drop_paths(settings: dict[str, Any]) -> dict[str, Any]:
    def is_path(key: str, value: Any) -> bool:
        if isinstance(value, list):
            return any(is_path(key, item) for item in value)
        # A label, whose key is its number, or a token can look like a path.
        if (
            not isinstance(value, str)
            or key.isdigit()
            or key.endswith(("token", "tokens", "content"))
        ):
            return False
        return bool(_PATH_KEY.fullmatch(key) or _ABSOLUTE_PATH.fullmatch(value))

    return {key: value for key, value in settings.items() if not is_path(key, value)}


def _sentencepiece_without_paths(content: bytes) -> bytes:
    """A SentencePiece model names the files that it was trained on, and may quote them."""
    from sentencepiece import sentencepiece_model_pb2 as proto

    model = proto.ModelProto.FromString(content)  # type: ignore[attr-defined]
    model.trainer_spec.ClearField("input")
    model.trainer_spec.ClearField("model_prefix")
    model.normalizer_spec.ClearField("normalization_rule_tsv")
    if "self_test_data" in model.DESCRIPTOR.fields_by_name:  # 0.2.3 has dropped the field
        model.ClearField("self_test_data")
    model.DiscardUnknownFields()
    return bytes(model.SerializeToString())


def unpack_encoder(files: Tensors, settings: EncoderSettings) -> Encoder:
    """The inverse of `pack_encoder`. It uses no network and runs none of the file's code."""
    for name, content in files.items():
        require(_DATA_FILE.fullmatch(name), f"its encoder cannot hold a file named {name!r:.60}")
        require(content.dtype == np.uint8 and content.ndim == 1, f"its {name:.60} is not bytes")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, quiet():
        for name, content in files.items():
            Path(folder, name).write_bytes(content.data)
        try:
            return _read(Path(folder), settings)
        except ModelFileError:
            raise
        except Exception as error:  # transformers and the libraries under it raise many types
            raise ModelFileError(f"its encoder is invalid ({first_line(error):.200})") from error


def _read(folder: Path, settings: EncoderSettings) -> Encoder:
    _check_size(folder, settings.model_class)
    model, report = settings.model_class.from_pretrained(
        folder, use_safetensors=True, output_loading_info=True, **MODEL_OPTIONS, **LOCAL_OPTIONS
    )
    require(not report["missing_keys"], "its encoder lacks some weights")
    require(
        all(weight.abs().max() <= MAX_MAGNITUDE for weight in model.parameters()),
        "a weight of its encoder is out of range",
    )
    encoder = Encoder(model, AutoTokenizer.from_pretrained(folder, **LOCAL_OPTIONS), settings)
    require(has_vocabulary(encoder.tokeniser), "its encoder has no tokeniser")
    encoder.check_usable()
    return encoder


def _check_size(folder: Path, model_class: Any) -> None:
    """Refuse settings that describe a larger network than the file has weights for."""

    def check_layers(settings: dict[str, Any]) -> dict[str, Any]:
        counts = (
            v for key, v in settings.items() if type(v) is int and _LAYER_COUNT.fullmatch(key)
        )
        require(max(counts, default=0) <= _MAX_LAYERS, "its encoder has too many layers")
        return settings

    json.loads((folder / "config.json").read_bytes(), object_hook=check_layers)
    with torch.device("meta"):
        config = AutoConfig.from_pretrained(folder, **LOCAL_OPTIONS)
        model = model_class.from_config(config, trust_remote_code=False, **MODEL_OPTIONS)
    n_bytes = 4 * sum(weight.numel() for weight in model.parameters())
    require(n_bytes <= (folder / _WEIGHTS).stat().st_size, "its encoder lacks some weights")


def first_line(error: Exception) -> str:
    """The first line of an error's message, or the name of its type if it has no message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


@contextmanager
def quiet() -> Iterator[None]:
    """Hide transformers' warnings and progress bars, which would break up our own output."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
