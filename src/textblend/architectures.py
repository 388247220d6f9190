"""The table of network architectures, with their sizes. Their code is in `networks`.

The table is here, apart from that code, so that settings and model files can be checked without
importing torch.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from textblend.errors import ConfigError

PRESETS = ("small", "published")

_MAXIMA = {
    "embedding_size": 1024,
    "widths": 8,
    "n_filters": 1024,
    "n_layers": 8,
    "hidden_sizes": 4096,
    "chunk_size": 2048,
    "n_buckets": 10_000_000,
    "max_length": 8192,
}
_LIST_KEYS, _MAX_LIST_LENGTH = ("widths", "hidden_sizes"), 8
_POOLINGS = ("last", "max")


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The shape of one network. An architecture uses only the fields that its presets set."""

    embedding_size: int = 0
    widths: tuple[int, ...] = ()  # of the convolutions' filters
    n_filters: int = 0
    n_layers: int = 0
    hidden_sizes: tuple[int, ...] = ()  # of each recurrent layer, or each dense one before the head
    chunk_size: int = 0  # the units of an ON-LSTM that share a master gate
    pooling: str = ""  # of an LSTM's states
    n_buckets: int = 0  # rows for hashed bigrams
    max_length: int = 0  # tokens or characters read of a text; 0 is all of them

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, as JSON stores them."""
        items = dataclasses.asdict(self).items()
        return {key: list(value) if key in _LIST_KEYS else value for key, value in items if value}


SIZE_KEYS = tuple(field.name for field in dataclasses.fields(Sizes))


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """One kind of network: where its code is, its two presets of sizes, and how it reads a text."""

    name: str
    network: str  # its class in `textblend.networks`, as "module:Class"
    small: Sizes  # quick to train on a CPU
    published: Sizes  # as in its paper
    reads: Literal["tokens", "characters"] = "tokens"
    keeps: Literal["both ends", "start", "end"] = "both ends"  # of a text that is too long
    has_tables: bool = False  # runs on the table runtime, with no torch
    has_batch_norm: bool = False
    # Set for a network that pads every text to `max_length`: the smallest that it works with.
    min_length: int = 0
    depths: tuple[int, ...] = ()  # the values that `n_layers` may take, if only some work

    def sizes(self, preset: str = "small", changes: Mapping[str, Any] | None = None) -> Sizes:
        """A preset's sizes with `changes`, which are checked as they come from users and files."""
        sizes = self.small if preset == "small" else self.published
        checked: dict[str, Any] = {}
        for key, value in (changes or {}).items():
            if key not in sizes.to_dict():
                known = ", ".join(sizes.to_dict())
                raise ConfigError(f"{self.name} has no size {key!r:.40}. Its sizes: {known}.")
            is_list = key in _LIST_KEYS and isinstance(value, int | list)
            checked[key] = tuple([value] if type(value) is int else value) if is_list else value
            if expected := self._unmet_requirement(key, checked[key]):
                raise ConfigError(f"{key} of {self.name} must be {expected}, not {value!r:.40}.")
        sizes = dataclasses.replace(sizes, **checked)
        chunk = sizes.chunk_size
        # An ON-LSTM never writes to its last chunk, so a layer of one chunk would output nothing.
        if chunk and (odd := [n for n in sizes.hidden_sizes if n % chunk or n == chunk]):
            raise ConfigError(
                f"Each of {self.name}'s hidden_sizes must be a multiple of its chunk_size of "
                f"{chunk} and at least twice that, and {odd[0]} is not. Change one of them."
            )
        return sizes

    def _unmet_requirement(self, key: str, value: Any) -> str | None:
        """What the size `key` must be, in words, or None if `value` is allowed."""
        if key == "pooling":
            return None if value in _POOLINGS else " or ".join(map(repr, _POOLINGS))
        if key == "n_layers" and self.depths:
            choices = f"{', '.join(map(str, self.depths[:-1]))} or {self.depths[-1]}"
            return None if type(value) is int and value in self.depths else choices
        minimum = max(self.min_length, 8) if key == "max_length" else 1
        numbers = value if key in _LIST_KEYS and isinstance(value, tuple) else (value,)
        if 1 <= len(numbers) <= _MAX_LIST_LENGTH and all(
            type(number) is int and minimum <= number <= _MAXIMA[key] for number in numbers
        ):
            return None
        kind = "at most eight whole numbers" if key in _LIST_KEYS else "a whole number"
        return f"{kind} from {minimum} to {_MAXIMA[key]:,}"


def _recurrent(name: str, network: str) -> Architecture:
    """Pahwa (2018) gives no sizes, so these are those of Aggarwal et al. (2019)."""
    return Architecture(
        name=name,
        network=network,
        small=Sizes(embedding_size=128, hidden_sizes=(128,), pooling="max", max_length=512),
        published=Sizes(
            embedding_size=300, hidden_sizes=(400, 256), pooling="last", max_length=2048
        ),
    )


_CNN = Sizes(embedding_size=128, widths=(1, 3), n_filters=64)
_ALL = (
    Architecture(name="cnn", network="cnn:Cnn", small=_CNN, published=_CNN, has_tables=True),
    Architecture(  # Kim (2014)
        name="kim-cnn",
        network="cnn:KimCnn",
        small=Sizes(embedding_size=128, widths=(3, 4, 5), n_filters=100),
        published=Sizes(embedding_size=300, widths=(3, 4, 5), n_filters=100),
        has_tables=True,
    ),
    Architecture(  # Chia et al. (2018)
        name="deep-cnn",
        network="deep_cnn:DeepCnn",
        small=Sizes(embedding_size=128, widths=(3,), n_filters=96, n_layers=3, max_length=2048),
        published=Sizes(
            embedding_size=300, widths=(5,), n_filters=100, n_layers=8, max_length=2048
        ),
    ),
    Architecture(  # Zhang, Zhao and LeCun (2015)
        name="char-cnn",
        network="char_cnn:CharCnn",
        small=Sizes(n_filters=64, hidden_sizes=(256, 256), max_length=1014),
        published=Sizes(n_filters=256, hidden_sizes=(1024, 1024), max_length=1014),
        reads="characters",
        keeps="end",
        min_length=123,
    ),
    Architecture(  # Conneau et al. (2017)
        name="vdcnn",
        network="vdcnn:Vdcnn",
        small=Sizes(
            embedding_size=16, n_filters=16, n_layers=9, hidden_sizes=(256, 256), max_length=1014
        ),
        published=Sizes(
            embedding_size=16, n_filters=64, n_layers=29, hidden_sizes=(2048, 2048), max_length=1014
        ),
        reads="characters",
        keeps="start",
        has_batch_norm=True,
        min_length=64,
        depths=(9, 17, 29, 49),
    ),
    Architecture(  # Wang, Huang and Deng (2018)
        name="dense-cnn",
        network="dense_cnn:DenseCnn",
        small=Sizes(
            embedding_size=128, n_filters=32, n_layers=4, hidden_sizes=(64,), max_length=100
        ),
        published=Sizes(
            embedding_size=300, n_filters=64, n_layers=5, hidden_sizes=(64,), max_length=100
        ),
        keeps="start",
        has_batch_norm=True,
        min_length=16,
    ),
    Architecture(  # Joulin et al. (2016)
        name="fasttext",
        network="fasttext:FastText",
        small=Sizes(embedding_size=10, n_buckets=500_000, max_length=8192),
        published=Sizes(embedding_size=10, n_buckets=10_000_000, max_length=8192),
    ),
    _recurrent("lstm", "lstm:Lstm"),
    _recurrent("bilstm", "lstm:BiLstm"),
    Architecture(  # Merity et al. (2017), with the head of Howard and Ruder (2018)
        name="awd-lstm",
        network="awd_lstm:AwdLstm",
        small=Sizes(embedding_size=128, hidden_sizes=(192, 128), max_length=512),
        published=Sizes(embedding_size=400, hidden_sizes=(1150, 1150, 400), max_length=1400),
        has_batch_norm=True,
    ),
    Architecture(  # Shen et al. (2019), at the sizes of Aggarwal et al. (2019)
        name="on-lstm",
        network="on_lstm:OnLstm",
        small=Sizes(embedding_size=128, hidden_sizes=(192, 128), chunk_size=8, max_length=512),
        published=Sizes(embedding_size=300, hidden_sizes=(400, 256), chunk_size=8, max_length=1400),
        has_batch_norm=True,
    ),
)
ARCHITECTURES = {architecture.name: architecture for architecture in _ALL}
