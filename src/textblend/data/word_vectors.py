"""Pretrained word vectors in the text formats of GloVe, word2vec and fastText.

A row is a token and then numbers. The numbers are counted from the right, as a token may hold
spaces. Rows are split as bytes, so that no Unicode space or line break is a separator.
"""

import codecs
import io
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textblend.data.formats.files import InputFile
from textblend.errors import DataError
from textblend.text.folding import fold

MAX_VECTOR_SIZE = 4_096
MAX_LINE_BYTES = 64 * MAX_VECTOR_SIZE
_HEAD_LINES = 20
_HEADER = re.compile(rb"(\d{1,18})\s+(\d{1,18})\s*")
_ZIP_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile)
_FORMAT_ADVICE = (
    "Give a GloVe, word2vec or fastText text file: on each line a word and then its numbers, "
    "separated by spaces."
)
_DOWNLOAD_ADVICE = "Download or copy it again."

_Line = tuple[int, bytes]  # its number in the file, and its content


class VectorFile:
    """A file of word vectors, plain or compressed. Each method streams it from the start."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_dir():
            raise DataError(f"{path} is a folder. Name the file of word vectors in it.")
        if path.exists() and not path.is_file():
            raise DataError(f"{path} can be read only once. Save the word vectors to a file.")
        with closing(self._lines()) as lines:
            head = list(islice(lines, _HEAD_LINES))
        header = _HEADER.fullmatch(head[0][1]) if head else None
        rows = head[1:] if header else head
        if not rows:
            raise DataError(f"{path} holds no word vectors. {_FORMAT_ADVICE}")
        self._n_rows = int(header[1]) if header else None
        self.size = int(header[2]) if header else _usual_size(rows)
        self._check_head(rows)

    def first_words(self, n: int) -> list[str]:
        """The first `n` distinct folded words. Tokens with spaces are not words."""
        words: dict[str, None] = {}
        with closing(self._rows()) as rows:
            while len(words) < n and (row := next(rows, None)):
                word = fold(self._split(*row)[0])
                if word and " " not in word:
                    words[word] = None
        return list(words)

    def read(self, words: Sequence[str]) -> NDArray[np.float32]:
        """A vector for each folded word, or zeros if the file lacks it: (len(words), size).

        If several tokens fold to a word, the one spelt like the word is used, or else the first.
        """
        wanted = {word: index for index, word in enumerate(words)}
        vectors = np.zeros((len(words), self.size), np.float32)
        ranks: dict[str, int] = {}
        with closing(self._rows()) as rows:
            for number, line in rows:
                start = _decode(line.split(None, 1)[0])
                word = fold(start)
                if word not in wanted or ranks.get(word) == 0:
                    continue
                token, fields = self._split(number, line)
                rank = _rank(token, word)
                if token == start and (word not in ranks or rank < ranks[word]):
                    vectors[wanted[word]] = self._parse(number, fields)
                    ranks[word] = rank
        return vectors if len(wanted) == len(words) else vectors[[wanted[w] for w in words]]

    def _check_head(self, rows: list[_Line]) -> None:
        """Check, by its first rows, that the file holds word vectors of a usable size."""
        number, line = rows[0]
        shapes = [_shape(line) for _, line in rows]
        fits = (self.size, self.size) in shapes
        if self._n_rows is None:
            # Rule out word counts, texts that end in numbers, and a matrix without words.
            fits &= self.size > 1
            fits &= 2 * sum(n_numbers >= self.size for _, n_numbers in shapes) >= len(rows)
            starts = [line.split(None, 1)[0] for _, line in rows]
            fits &= not all(b"." in start and _is_number(start) for start in starts)
        if not fits or not self.size:
            self._refuse_binary(rows)
            if self._n_rows is not None and (found := _usual_size(rows)) not in (0, self.size):
                raise self._error(
                    number,
                    f"the vectors have {found:,} numbers, but the header says {self.size:,}. "
                    "Correct the header or remove it.",
                )
            shown = _decode(line).strip()[:40]
            raise self._error(number, f"{shown!r} does not start a word vector. {_FORMAT_ADVICE}")
        if self.size > MAX_VECTOR_SIZE:
            raise self._error(
                number,
                f"the vectors have {self.size:,} numbers, over the limit of {MAX_VECTOR_SIZE:,}. "
                "Use smaller vectors.",
            )

    def _refuse_binary(self, rows: list[_Line]) -> None:
        for number, line in rows:
            after_token = b"".join(line.split(None, 1)[-1:])
            if re.search("[\0-\b\ufffd]", after_token.decode(errors="replace")):
                raise self._error(
                    number,
                    "this is binary data, not UTF-8 text. Use the text form of the vectors: "
                    "fastText's .vec in place of .bin, or word2vec's output with -binary 0.",
                )

    def _split(self, number: int, line: bytes) -> tuple[str, list[bytes]]:
        """A row's token and the fields of its vector."""
        fields = line.rsplit(None, self.size)
        if len(fields) > self.size:
            return _decode(fields[0].lstrip()), fields[1:]
        if len(fields) == self.size and line[:1].isspace() and _is_number(fields[0]):
            return "", fields  # the token is itself a space
        raise self._error(
            number,
            f"the row has {len(fields) - 1:,} of its {self.size:,} numbers, so the file is damaged "
            f"or cut short. {_DOWNLOAD_ADVICE}",
        )

    def _parse(self, number: int, fields: list[bytes]) -> NDArray[np.float32]:
        try:
            with np.errstate(over="ignore"):
                vector = np.array(list(map(float, fields)), np.float32)
        except ValueError:
            bad = next(field for field in fields if not _is_number(field))
        else:
            if (is_finite := np.isfinite(vector)).all():
                return vector
            bad = fields[is_finite.argmin()]
        shown = _decode(bad)[:40]
        raise self._error(
            number, f"{shown!r} is not a finite number. Correct the row or remove it."
        )

    def _rows(self) -> Generator[_Line, None, None]:
        """The lines after any header. At their end, checks that none is missing."""
        n_rows, row = 0, (1, b"")
        with closing(self._lines()) as lines:
            for row in islice(lines, self._n_rows is not None, None):
                n_rows += 1
                yield row
        # More rows than promised are fine: GloVe's header does not count its <unk>.
        if self._n_rows and n_rows < self._n_rows:
            raise self._error(
                row[0],
                f"the file is cut short, after {n_rows:,} of the {self._n_rows:,} words that its "
                f"header promises. {_DOWNLOAD_ADVICE} If you shortened it, remove the header.",
            )
        self._split(*row)

    def _lines(self) -> Generator[_Line, None, None]:
        """The lines that are not blank."""
        number = 0
        with InputFile(str(self.path.absolute()), "utf-8") as file:
            file.name = str(self.path)
            try:
                stream = file.enter_context(io.BufferedReader(_unpack(file), 1 << 16))
                for line in iter(partial(stream.readline, MAX_LINE_BYTES + 1), b""):
                    number += 1
                    if len(line) > MAX_LINE_BYTES:
                        self._refuse_binary([(number, line)])
                        raise self._error(
                            number,
                            f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                            + _FORMAT_ADVICE,
                        )
                    if number == 1:
                        line = line.removeprefix(codecs.BOM_UTF8)
                    if line and not line.isspace():
                        yield number, line
            except _ZIP_ERRORS + file.corruption_errors as error:
                raise self._error(
                    number + 1, f"the file is damaged or cut short ({error}). {_DOWNLOAD_ADVICE}"
                ) from None

    def _error(self, number: int, problem: str) -> DataError:
        return DataError(f"{self.path}, line {number:,}: {problem}")


def _unpack(file: InputFile) -> Any:
    stream = file.decompressed()
    if Path(file.path).suffix.lower() == ".zip":
        return _only_member(file.name, file.enter_context(zipfile.ZipFile(stream)))
    return stream


def _only_member(name: str, archive: zipfile.ZipFile) -> Any:
    members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX/" not in m]
    if not members:
        raise DataError(f"{name} holds no word vectors. {_FORMAT_ADVICE}")
    if len(members) > 1:
        listed = ", ".join(members[:10]) + (", ..." if members[10:] else "")
        raise DataError(
            f"{name} holds {len(members):,} files: {listed}. "
            "Unzip the one that you want, and name it instead."
        )
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or a compression method that Python lacks
        raise DataError(f"Cannot unpack {name}: {error}. Unzip it first.") from None


def _decode(token: bytes) -> str:
    """Bytes that are not UTF-8 become spaces, so that their token matches no word."""
    try:
        return token.decode()
    except UnicodeDecodeError:
        return token.decode(errors="replace").replace("\ufffd", " ")


def _rank(token: str, word: str) -> int:
    """How well a token stands for the word that it folds to. Lower is better.

    0 is the word itself, 1 has lower-case letters that folding rewrites (ß, ς, ı), 2 is any other.
    """
    if unicodedata.normalize("NFD", token) == word:
        return 0
    return 1 if token.islower() and unicodedata.is_normalized("NFKC", token) else 2


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _shape(line: bytes) -> tuple[int, int]:
    """How many fields follow the first, and how many of the last of them are numbers."""
    fields = line.split()[1:]
    return len(fields), len(list(takewhile(_is_number, reversed(fields))))


def _usual_size(rows: list[_Line]) -> int:
    """The size that most rows suggest. A tie goes to the smaller: "route 66" is a token."""
    votes = Counter(size for _, line in rows for size in _shape(line))
    return min(votes, key=lambda size: (-votes[size], size))
