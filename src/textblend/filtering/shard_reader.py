"""What filtering needs from a file format: a shard's rows in batches, and a way to copy them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from textblend.data.formats.batches import TextBatch
from textblend.data.formats.files import too_long
from textblend.data.schema.cells import BadCell, as_text
from textblend.errors import DataError
from textblend.filtering.rules import Mask
from textblend.filtering.runner.storage import Location
from textblend.limits import MAX_TEXT_CHARACTERS
from textblend.runtime.container import Float32


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How all the shards are read and written."""

    format: str | None = None  # None goes by each shard's name
    text_columns: tuple[str, ...] = ()  # names or dotted paths, whose texts are joined
    score_column: str | None = None  # added to the rows that are written
    skip_invalid: bool = False  # a line that is not a JSON object does not fail its shard


class Batch(NamedTuple):
    rows: Any  # as the format holds them
    positions: Sequence[int]  # of each row in its shard, counting from 1


Write = Callable[[Batch, Mask, Float32], None]  # copies the marked rows, given all their scores


class ShardReader(ExitStack, ABC):
    """One open shard. It is read once, and closed as a context manager."""

    unit: str  # what a position counts

    def __init__(self, source: Location, layout: Layout) -> None:
        super().__init__()
        self.source, self.layout = source, layout
        self.has_text_column = False  # in any of the rows whose texts have been taken

    @property
    @abstractmethod
    def share_read(self) -> float: ...

    @abstractmethod
    def batches(self, *, only_texts: bool = False) -> Iterator[Batch]:
        """All the rows. With `only_texts`, they need not be fit to write."""

    @abstractmethod
    def records(self, batch: Batch) -> list[dict[str, Any]]:
        """The rows as Python values, for choosing the text columns from."""

    @abstractmethod
    def texts(self, batch: Batch) -> list[str] | TextBatch:
        """Each row's text, or "" if it has none. Several threads may call this at once."""

    @abstractmethod
    def writer(self, stream: IO[bytes]) -> AbstractContextManager[Write]:
        """Write rows to a file of this shard's format and compression."""

    def joined(self, values: Sequence[Any], position: int) -> str:
        """The text in a row's text columns, as `predict` would take it."""
        try:
            pieces = [as_text(value, "text") for value in values]
        except BadCell:
            return ""
        text = " ".join(piece for piece in pieces if piece and not piece.isspace())
        if len(text) > MAX_TEXT_CHARACTERS:
            raise too_long(f"{self.source}, {self.unit} {position:,}")
        return text


def column_taken(source: Location, layout: Layout) -> DataError:
    return DataError(
        f"{source} already has a column {layout.score_column!r}. Give --score-column another name."
    )
