"""A fastai checkpoint as one of our language models."""

import re
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textblend.architectures import ARCHITECTURES, Sizes
from textblend.errors import ConfigError, ModelFileError
from textblend.lm.fastai_files import Checkpoint
from textblend.lm.model import LanguageModel
from textblend.networks.language import LanguageNetwork
from textblend.runtime.container import TensorReader, Tensors, loading, require
from textblend.text import fastai as fastai_words
from textblend.text.fastai import BOUNDARY, NEWLINE, UNKNOWN, FastaiWords

_CELL = "awd-lstm"
_EMBEDDING, _DECODER, _BIAS = "0.encoder.weight", "1.decoder.weight", "1.decoder.bias"
_COPY = re.compile(  # the last may have had dropout applied
    r"0\.(encoder_dp\.emb|encoder_with_dropout\.embed)\.weight|0\.rnns\.\d+\.module\.weight_hh_l0"
)
_LAYER = re.compile(r"0\.rnns\.(\d+)\.(?:module\.)?((?:weight|bias)_(?:ih|hh)_l0)(?:_raw)?")
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FILLER = "xxfake"
_UNSTORABLE = re.compile(f"[{NEWLINE}\ud800-\udfff]")
_OLD_NAMES = {  # in fastai 0.7, in order of preference
    BOUNDARY: ("xbos", "_bos_", "_pad_"),
    UNKNOWN: ("_unk_",),
    fastai_words.ALL_CAPITALS: ("t_up",),
    fastai_words.REPEATED_CHARACTER: ("tk_rep",),
    fastai_words.REPEATED_WORD: ("tk_wrep",),
}


def convert(checkpoint: Checkpoint, *, backward: bool | None = None) -> LanguageModel:
    """With no `backward`, the checkpoint's names say which way it reads."""
    with loading(checkpoint.source):
        reader, n_layers = _reader(checkpoint.weights)
        embedding = reader.take(_EMBEDDING, np.float32, None, None)
        n_entries, width = embedding.shape
        require(
            n_entries == len(checkpoint.vocabulary),
            f"its weights are for {n_entries:,} tokens and its vocabulary has "
            f"{len(checkpoint.vocabulary):,}; name the right one with --vocabulary",
        )
        require(
            np.array_equal(reader.take(_DECODER, np.float32, None, None), embedding),
            "its decoder is not tied to its embedding; only tie_weights=True can be imported",
        )
        has_bias = _BIAS in checkpoint.weights
        bias = reader.take(_BIAS, np.float32, n_entries) if has_bias else np.zeros(n_entries, "f4")
        sizes, state = _layers(reader, n_layers, width)
        rows = _rows(checkpoint.vocabulary)
    order = list(rows.values())
    state |= {"embedding.weight": embedding[order], "bias": bias[order]}
    with torch.device("meta"):
        network = LanguageNetwork(_CELL, sizes, len(rows))
    network.load_state_dict({name: torch.tensor(w) for name, w in state.items()}, assign=True)
    return LanguageModel(
        cell=_CELL,
        sizes=sizes,
        tokeniser=FastaiWords(list(rows)),
        network=network.requires_grad_(False).eval(),
        backward=_is_named_backward(checkpoint) if backward is None else backward,
        training={"imported_from": "fastai"},
    )


def _reader(weights: dict[Any, Any]) -> tuple[TensorReader, int]:
    """The tensors in single precision, with the layers of every version named alike."""
    require(
        "encoder.weight" not in weights,
        "it is only an encoder, from save_encoder; save the whole model with learn.save",
    )
    tensors: Tensors = {}
    layers = set()
    for key, tensor in weights.items():
        name = key if isinstance(key, str) else ""
        if _COPY.fullmatch(name):
            continue
        layer = _LAYER.fullmatch(name)
        require(
            layer or name in (_EMBEDDING, _DECODER, _BIAS),
            f"it is not a one-way AWD-LSTM language model from fastai, as it has {name!r:.60}",
        )
        if layer:
            layers.add(layer[1])
            name = f"0.rnns.{layer[1]}.{layer[2]}"
        tensors[name] = _array(name, tensor)
    return TensorReader(tensors), len(layers)


def _array(name: str, tensor: object) -> NDArray[np.float32]:
    if (
        isinstance(tensor, Tensor)
        and tensor.dtype in _FLOATS
        and (tensor.layout, tensor.device.type, tensor.is_nested) == (torch.strided, "cpu", False)
        and tensor.nbytes <= tensor.untyped_storage().nbytes()  # a view can claim any size
    ):
        return tensor.detach().float().numpy(force=True)
    raise ModelFileError(f"{name:.60} is not a dense tensor of floats")


def _layers(reader: TensorReader, n_layers: int, width: int) -> tuple[Sizes, Tensors]:
    state: Tensors = {}
    widths = [width]
    for layer in range(max(n_layers, 1)):
        theirs, ours = f"0.rnns.{layer}.", f"encoder.layers.{layer}."
        inward = reader.take(theirs + "weight_ih_l0", np.float32, None, widths[-1])
        n_gates = len(inward)
        require(n_gates % 4 == 0, f"its layer {layer} is not an LSTM")
        widths.append(n_gates // 4)
        state[ours + "weight_ih_l0"] = inward
        shapes = {"weight_hh_l0": [widths[-1]], "bias_ih_l0": [], "bias_hh_l0": []}
        for name, shape in shapes.items():
            state[ours + name] = reader.take(theirs + name, np.float32, n_gates, *shape)
    require(widths[-1] == width, "its last layer is not as wide as its embedding")
    try:
        changes = {"embedding_size": width, "hidden_sizes": widths[1:]}
        return ARCHITECTURES[_CELL].sizes(changes=changes), state
    except ConfigError as error:
        raise ModelFileError(f"it is too large: {str(error).rstrip('.')}") from error


def _rows(vocabulary: list[str]) -> dict[str, int]:
    """Our entries in order, each with its row in the checkpoint: the last, as fastai has it."""
    rows = {
        token.replace("\n", NEWLINE): row
        for row, token in enumerate(vocabulary)
        if token != _FILLER and not _UNSTORABLE.search(token)
    }
    if UNKNOWN not in rows:
        for name, old_names in _OLD_NAMES.items():
            if found := [old for old in old_names if old in rows]:
                rows[name] = rows.pop(found[0])
    require(
        not any(token.startswith("▁xx") for token in rows),
        "its vocabulary is of SentencePiece pieces, and only whole words can be imported",
    )
    for name in BOUNDARY, UNKNOWN:
        require(name in rows, f"its vocabulary lacks {name}, so fastai's tokeniser did not make it")
    return {BOUNDARY: rows[BOUNDARY], UNKNOWN: rows[UNKNOWN]} | rows


def _is_named_backward(checkpoint: Checkpoint) -> bool:
    named = re.search("(bwd|backward)|fwd|forward", " ".join(checkpoint.names).lower())
    return bool(named and named[1])
