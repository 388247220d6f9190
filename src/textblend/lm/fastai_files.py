"""Finding a fastai checkpoint's weights and vocabulary in an archive or a folder."""

import gzip
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, TypeVar

from textblend.errors import ModelFileError
from textblend.lm.fastai_pickles import load_vocabulary, load_weights
from textblend.runtime.container import loading, require

MAX_BYTES = 2_000_000_000  # of the weights, and of all that an archive unpacks to
MAX_VOCABULARY_BYTES = 16_000_000
MAX_MEMBERS = 1000

_Name = TypeVar("_Name", bound=PurePath)


@dataclass(frozen=True)
class _Part:
    name: str
    suffixes: tuple[str, ...]
    max_bytes: int
    remedy: str

    def matches(self, path: PurePath) -> bool:
        """macOS packs a "._" file of attributes beside each real one."""
        return path.suffix.lower() in self.suffixes and not path.name.startswith("._")

    def choose(self, paths: Iterable[_Name]) -> _Name:
        found = sorted(filter(self.matches, paths))
        require(found, f"found no {self.name} file ({', '.join(self.suffixes)}); {self.remedy}")
        names = ", ".join(path.name for path in found)
        require(len(found) == 1, f"found several {self.name} files ({names:.200}); {self.remedy}")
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


_WEIGHTS = _Part("weights", (".pth", ".pt", ".h5"), MAX_BYTES, "give one such file as SOURCE")
_VOCABULARY = _Part("vocabulary", (".pkl",), MAX_VOCABULARY_BYTES, "name one with --vocabulary")


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    source: Path
    weights: dict[Any, Any]
    vocabulary: list[str]
    names: tuple[str, ...]  # of the weights file and what holds it, innermost first
    paths: tuple[Path, ...]  # the files that were read


def read_checkpoint(source: Path, vocabulary: Path | None = None) -> Checkpoint:
    """`source` is a tar archive, a folder, or a weights file with the vocabulary beside it."""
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
    """Unpacking an archive into a folder makes another inside it."""
    return list(filter(_WEIGHTS.matches, folder.iterdir())) or list(folder.glob("*/*"))


def _read_archive(path: Path) -> dict[PurePath, bytes]:
    with path.open("rb") as file:
        is_zipped = file.peek(2).startswith(b"\x1f\x8b")  # some browsers unzip what they download
        stream = gzip.GzipFile(fileobj=file) if is_zipped else file
        try:
            with tarfile.open(fileobj=stream, mode="r:") as archive:
                members = dict(_members(archive))
            stream.read(1 << 20)  # gzip checks its sum only at the end, and torch checks none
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
        for part in _WEIGHTS, _VOCABULARY:
            if part.matches(name) and member.isfile() and (file := archive.extractfile(member)):
                part.check_size(member.size)
                yield name, file.read()
