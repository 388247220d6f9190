"""Import one of fastai's AWD-LSTM language models.

`read_checkpoint` finds the weights and the vocabulary, and `convert` makes a `LanguageModel` of
them. Both files are pickles, which can name code to run, and they usually come from the internet.
So neither is unpickled in the ordinary way, and every size is checked against a limit.
"""

import gzip
import io
import pickletools
import re
import tarfile
import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textblend.architectures import ARCHITECTURES, Sizes
from textblend.errors import ConfigError, ModelFileError
from textblend.lm.model import LanguageModel
from textblend.networks.language import LanguageNetwork
from textblend.runtime.container import TensorReader, Tensors, loading, require
from textblend.text import fastai as fastai_words
from textblend.text.fastai import BOUNDARY, NEWLINE, UNKNOWN, FastaiWords

MAX_BYTES = 2_000_000_000  # of the weights, and of all that an archive unpacks to
MAX_VOCABULARY_BYTES = 16_000_000
MAX_MEMBERS = 1000

# learn.save() puts these in the optimiser's state, which the import does not need.
_IGNORED_GLOBALS = (
    "fastcore.foundation.L",
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
)
_STRING_OPCODES = {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE"}
_LIST_OPCODES = {"LIST", "EMPTY_LIST"}
_STRUCTURE_OPCODES = {"PROTO", "FRAME", "MARK", "APPEND", "APPENDS", "STOP"}
_NOT_A_LIST = (
    "its vocabulary is not a plain list of strings; save it with pickle.dump(list(vocab), file)"
)

# The names in fastai's state dictionary and vocabulary.
_CELL = "awd-lstm"
_EMBEDDING, _DECODER, _BIAS = "0.encoder.weight", "1.decoder.weight", "1.decoder.bias"
_DUPLICATE = re.compile(  # duplicates of other tensors; the last may have had dropout applied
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

_Path = TypeVar("_Path", bound=PurePath)


@dataclass(frozen=True)
class _FileKind:
    """One of a checkpoint's two files: how to recognise it, and how large it may be."""

    name: str
    suffixes: tuple[str, ...]
    max_bytes: int
    advice: str

    def matches(self, path: PurePath) -> bool:
        # macOS packs a "._" file of attributes beside each real file.
        return path.suffix.lower() in self.suffixes and not path.name.startswith("._")

    def choose(self, paths: Iterable[_Path]) -> _Path:
        found = sorted(filter(self.matches, paths))
        require(found, f"found no {self.name} file ({', '.join(self.suffixes)}); {self.advice}")
        names = ", ".join(path.name for path in found)
        require(len(found) == 1, f"found several {self.name} files ({names:.200}); {self.advice}")
        return found[0]

    def check_size(self, n_bytes: int) -> None:
        require(
            n_bytes <= self.max_bytes,
            f"its {self.name} file is over the limit of {self.max_bytes:,} bytes",
        )

    def read(self, path: Path) -> bytes:
        self.check_size(path.stat().st_size)
        require(path.is_file(), f"its {self.name} file is not a regular file")
        return path.read_bytes()


_WEIGHTS = _FileKind("weights", (".pth", ".pt", ".h5"), MAX_BYTES, "give one such file as SOURCE")
_VOCABULARY = _FileKind("vocabulary", (".pkl",), MAX_VOCABULARY_BYTES, "name one with --vocabulary")


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    source: Path
    weights: dict[Any, Any]
    vocabulary: list[str]
    names: tuple[str, ...]  # of the weights file, then of its folder or archive
    paths: tuple[Path, ...]  # the files that were read


def read_checkpoint(source: Path, vocabulary: Path | None = None) -> Checkpoint:
    """Read a tar archive, a folder, or a weights file that has its vocabulary beside it."""
    tokens = None
    if vocabulary:
        with loading(vocabulary):
            tokens = load_vocabulary(_VOCABULARY.read(vocabulary))
    with loading(source):
        if source.is_dir() or _WEIGHTS.matches(source):
            path = _WEIGHTS.choose(_files_in(source)) if source.is_dir() else source
            weights = _WEIGHTS.read(path)
            names = path.name, path.absolute().parent.name
            if tokens is None:
                vocabulary = _VOCABULARY.choose(path.parent.iterdir())
                tokens = load_vocabulary(_VOCABULARY.read(vocabulary))
        else:
            path, members = source, _read_archive(source)
            member = _WEIGHTS.choose(members)
            weights, names = members[member], (member.name, str(member.parent / source.name))
            if tokens is None:
                tokens = load_vocabulary(members[_VOCABULARY.choose(members)])
        return Checkpoint(
            source=source,
            weights=load_weights(weights),
            vocabulary=tokens,
            names=names,
            paths=(path, vocabulary) if vocabulary else (path,),
        )


def _files_in(folder: Path) -> list[Path]:
    """The weights may be one level down, since unpacking an archive makes a folder of its own."""
    return list(filter(_WEIGHTS.matches, folder.iterdir())) or list(folder.glob("*/*"))


def _read_archive(path: Path) -> dict[PurePath, bytes]:
    with path.open("rb") as file:
        is_zipped = file.peek(2).startswith(b"\x1f\x8b")  # some browsers unzip what they download
        stream = gzip.GzipFile(fileobj=file) if is_zipped else file
        try:
            with tarfile.open(fileobj=stream, mode="r:") as archive:
                members = dict(_members(archive))
            stream.read(1 << 20)  # gzip verifies its checksum only at the end; torch has none
        except ModelFileError:
            raise
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            raise ModelFileError("it is damaged, or is not a .tgz, a .pth or a folder") from error
    return members


def _members(archive: tarfile.TarFile) -> Iterator[tuple[PurePath, bytes]]:
    n_bytes = 0
    for count, member in enumerate(archive, 1):
        n_bytes += member.size
        require(count <= MAX_MEMBERS, f"it is over the limit of {MAX_MEMBERS:,} files")
        require(n_bytes <= MAX_BYTES, f"it unpacks to over the limit of {MAX_BYTES:,} bytes")
        name = PurePath(member.name)
        for kind in _WEIGHTS, _VOCABULARY:
            if kind.matches(name) and member.isfile() and (file := archive.extractfile(member)):
                kind.check_size(member.size)
                yield name, file.read()


class _Ignored:
    """Stands in for each of `_IGNORED_GLOBALS` during unpickling, and keeps nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def load_weights(data: bytes) -> dict[Any, Any]:
    """The state dictionary, without the optimiser that may be saved beside it."""
    try:
        with (
            torch.serialization.safe_globals([(_Ignored, name) for name in _IGNORED_GLOBALS]),
            warnings.catch_warnings(action="ignore"),
        ):
            saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file raises nearly any kind
        if named := re.search(r"GLOBAL ([\w.]{1,80})", str(error)):
            raise ModelFileError(
                f"its weights hold pickled code ({named[1]}), which is never run; "
                "save them with learn.save(name, with_opt=False)"
            ) from error
        raise ModelFileError("its weights are damaged, or were not saved by torch") from error
    weights = saved.get("model", saved) if isinstance(saved, dict) else None
    if not isinstance(weights, dict):
        raise ModelFileError("its weights are not a model's state dictionary")
    return weights


def load_vocabulary(data: bytes) -> list[str]:
    """Read a pickled list of strings.

    Only the opcodes that build such a list are interpreted, so no global is ever looked up.
    """
    tokens: list[str] = []
    memo: dict[Any, str | None] = {}
    latest, n_lists = None, 0
    try:
        for opcode, argument, _ in pickletools.genops(data):
            name = opcode.name
            if name in _STRING_OPCODES or name.endswith("GET"):
                latest = argument if name in _STRING_OPCODES else memo.get(argument)
                if not isinstance(latest, str):
                    raise ModelFileError(_NOT_A_LIST)
                tokens.append(latest)
            elif name == "MEMOIZE" or name.endswith("PUT"):
                memo[len(memo) if argument is None else argument] = latest
            else:
                n_lists += name in _LIST_OPCODES
                require(name in _LIST_OPCODES or name in _STRUCTURE_OPCODES, _NOT_A_LIST)
    except ModelFileError:
        raise
    except ValueError as error:
        raise ModelFileError("its vocabulary is damaged, or is not a pickle") from error
    require(n_lists == 1, _NOT_A_LIST)
    return tokens


def convert(checkpoint: Checkpoint, *, backward: bool | None = None) -> LanguageModel:
    """Make a language model. If `backward` is None, the file names decide its direction."""
    with loading(checkpoint.source):
        reader, n_layers = _normalised_weights(checkpoint.weights)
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
        sizes, state = _lstm_layers(reader, n_layers, width)
        rows = _vocabulary_rows(checkpoint.vocabulary)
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


def _normalised_weights(weights: dict[Any, Any]) -> tuple[TensorReader, int]:
    """The float32 tensors, named alike for every fastai version, and the number of layers."""
    require(
        "encoder.weight" not in weights,
        "it is only an encoder, from save_encoder; save the whole model with learn.save",
    )
    tensors: Tensors = {}
    layers = set()
    for key, tensor in weights.items():
        name = key if isinstance(key, str) else ""
        if _DUPLICATE.fullmatch(name):
            continue
        layer = _LAYER.fullmatch(name)
        require(
            layer or name in (_EMBEDDING, _DECODER, _BIAS),
            f"it is not a one-way AWD-LSTM language model from fastai, as it has {name!r:.60}",
        )
        if layer:
            layers.add(layer[1])
            name = f"0.rnns.{layer[1]}.{layer[2]}"
        tensors[name] = _float_array(name, tensor)
    return TensorReader(tensors), len(layers)


def _float_array(name: str, tensor: object) -> NDArray[np.float32]:
    if (
        isinstance(tensor, Tensor)
        and tensor.dtype in _FLOATS
        and (tensor.layout, tensor.device.type, tensor.is_nested) == (torch.strided, "cpu", False)
        and tensor.nbytes <= tensor.untyped_storage().nbytes()  # a view can claim any size
    ):
        return tensor.detach().float().numpy(force=True)
    raise ModelFileError(f"{name:.60} is not a dense tensor of floats")


def _lstm_layers(reader: TensorReader, n_layers: int, width: int) -> tuple[Sizes, Tensors]:
    """The sizes of the LSTM layers, and their weights under this library's names."""
    state: Tensors = {}
    widths = [width]
    for layer in range(max(n_layers, 1)):
        theirs, ours = f"0.rnns.{layer}.", f"encoder.layers.{layer}."
        input_weights = reader.take(theirs + "weight_ih_l0", np.float32, None, widths[-1])
        n_gates = len(input_weights)
        require(n_gates % 4 == 0, f"its layer {layer} is not an LSTM")
        widths.append(n_gates // 4)
        state[ours + "weight_ih_l0"] = input_weights
        shapes = {"weight_hh_l0": [widths[-1]], "bias_ih_l0": [], "bias_hh_l0": []}
        for name, shape in shapes.items():
            state[ours + name] = reader.take(theirs + name, np.float32, n_gates, *shape)
    require(widths[-1] == width, "its last layer is not as wide as its embedding")
    try:
        changes = {"embedding_size": width, "hidden_sizes": widths[1:]}
        return ARCHITECTURES[_CELL].sizes(changes=changes), state
    except ConfigError as error:
        raise ModelFileError(f"it is too large: {str(error).rstrip('.')}") from error


def _vocabulary_rows(vocabulary: list[str]) -> dict[str, int]:
    """Map each entry of the new vocabulary, in order, to its row in the checkpoint.

    A token that occurs twice takes its last row, as it does in fastai.
    """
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
