"""A fine-tuned Hugging Face encoder as a model."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from textblend.errors import ModelFileError
from textblend.inference.encoder import Encoder, EncoderSettings
from textblend.inference.encoder_files import pack_encoder, unpack_encoder
from textblend.inference.runner import Runner, RunnerModel, despite_fork
from textblend.networks.transformer import TransformerClassifier
from textblend.runtime.checks import TensorReader, read_units, require, under
from textblend.runtime.container import Metadata, Tensors, version_of
from textblend.runtime.metadata import TRANSFORMER, building, new_metadata
from textblend.runtime.model import Label, Model
from textblend.settings import public_name

_FILES = "encoder."
_SETTINGS_VERSION = 2  # the first format in which an encoder has settings


class TransformerModel(RunnerModel):
    _section = "transformer"

    def __init__(self, metadata: Metadata, tensors: Tensors, *, kernel: str | None = None) -> None:
        super().__init__(metadata, tensors, kernel=kernel)
        settings: Any = metadata.get("transformer")
        scale, shift = read_units(settings)
        self.name: str = settings.get("name")
        self.max_tokens: int = settings.get("max_tokens")
        require(isinstance(self.name, str), "its encoder has no name")
        with torch.random.fork_rng(devices=[]):
            self.encoder, self.network = despite_fork(self._read_network)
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
        encoder = unpack_encoder(under(_FILES, self._tensors), _read_settings(self._metadata))
        network = encoder.network(self._n_labels)
        reader = TensorReader({n: t for n, t in self._tensors.items() if not n.startswith(_FILES)})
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


def _read_settings(metadata: Metadata) -> EncoderSettings:
    if version_of(metadata) < _SETTINGS_VERSION:
        return EncoderSettings()
    try:
        return msgspec.convert(metadata["transformer"].get("encoder"), EncoderSettings)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise ModelFileError(f"its encoder's settings are invalid ({error})") from error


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
    """A copy of `encoder` and `head` that has passed the same checks as a loaded file."""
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
        return TransformerModel(metadata | {"transformer": settings}, tensors)
