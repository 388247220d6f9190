"""The networks that textblend can train, and their sizes. Their code is in `models`."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from textblend.errors import ConfigError

PRESETS = ("small", "published")
VDCNN_BLOCKS = {9: (1, 1, 1, 1), 17: (2, 2, 2, 2), 29: (5, 5, 2, 2), 49: (8, 8, 5, 3)}

_MOST = {
    "embedding_size": 1024,
    "widths": 8,
    "n_filters": 1024,
    "n_layers": 8,
    "hidden_sizes": 4096,
    "chunk_size": 2048,
    "n_buckets": 10_000_000,
    "max_length": 8192,
}
_LISTS, _MAX_LIST = ("widths", "hidden_sizes"), 8
_POOLINGS = ("last", "max")


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The shape of one network. An architecture uses the fields that its presets have."""

    embedding_size: int = 0
    widths: tuple[int, ...] = ()
    n_filters: int = 0
    n_layers: int = 0
    hidden_sizes: tuple[int, ...] = ()  # of each recurrent layer, or each dense one before the head
    chunk_size: int = 0  # units that share a master gate
    pooling: str = ""
    n_buckets: int = 0
    max_length: int = 0  # tokens or characters read of a text; 0 is all of them

    def to_dict(self) -> dict[str, Any]:
        items = dataclasses.asdict(self).items()
        return {key: list(value) if key in _LISTS else value for key, value in items if value}


SIZE_KEYS = tuple(field.name for field in dataclasses.fields(Sizes))


@dataclass(frozen=True, kw_only=True)
class Architecture:
    name: str
    network: str
    small: Sizes
    published: Sizes
    reads: Literal["tokens", "characters"] = "tokens"
    keeps: Literal["both ends", "start", "end"] = "both ends"  # of a text over `max_length`
    has_tables: bool = False  # runs on the table runtime, with no torch
    has_batch_norm: bool = False
    min_length: int = 0  # set where every text is padded to `max_length`: the least that may be

    def sizes(self, preset: str = "small", changes: Mapping[str, Any] | None = None) -> Sizes:
        """A preset with `changes`, which are checked: they come from users and from files."""
        sizes = self.small if preset == "small" else self.published
        checked: dict[str, Any] = {}
        for key, value in (changes or {}).items():
            if key not in sizes.to_dict():
                known = ", ".join(sizes.to_dict())
                raise ConfigError(f"{self.name} has no size {key!r:.40}. Its sizes: {known}.")
            is_list = key in _LISTS and isinstance(value, int | list)
            checked[key] = tuple([value] if type(value) is int else value) if is_list else value
            if expected := self._unmet_requirement(key, checked[key]):
                raise ConfigError(f"{key} of {self.name} must be {expected}, not {value!r:.40}.")
        sizes = dataclasses.replace(sizes, **checked)
        chunk = sizes.chunk_size
        # The last chunk is never written, so a layer of one would be silent.
        if chunk and (odd := [n for n in sizes.hidden_sizes if n % chunk or n == chunk]):
            raise ConfigError(
                f"Each of {self.name}'s hidden_sizes must be 2 or more times its chunk_size "
                f"of {chunk} exactly, and {odd[0]} is not. Change one of them."
            )
        return sizes

    def _unmet_requirement(self, key: str, value: Any) -> str | None:
        if key == "pooling":
            return None if value in _POOLINGS else " or ".join(map(repr, _POOLINGS))
        if key == "n_layers" and self.name == "vdcnn":
            return None if type(value) is int and value in VDCNN_BLOCKS else "9, 17, 29 or 49"
        least = max(self.min_length, 8) if key == "max_length" else 1
        numbers = value if key in _LISTS and isinstance(value, tuple) else (value,)
        if 1 <= len(numbers) <= _MAX_LIST and all(
            type(number) is int and least <= number <= _MOST[key] for number in numbers
        ):
            return None
        kind = "at most eight whole numbers" if key in _LISTS else "a whole number"
        return f"{kind} from {least} to {_MOST[key]:,}"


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
