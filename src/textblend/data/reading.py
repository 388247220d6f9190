"""The account of a reading: what was taken, what was left out, and why."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from textblend.errors import DataError

_MAX_PLACES_REPORTED = 5


class Place(NamedTuple):
    file: str  # empty when only one is read
    unit: str
    position: int | str

    def __str__(self) -> str:
        return f"{self.file} {self.unit} {self.position}".lstrip()


@dataclass
class Skipped:
    """The rows left out for one reason, and where the first few start."""

    count: int = 0
    first_places: list[Place] = field(default_factory=list)

    def add(self, file: str, unit: str, position: int | str) -> None:
        self.count += 1
        if len(self.first_places) < _MAX_PLACES_REPORTED:
            self.first_places.append(Place(file, unit, position))

    def __str__(self) -> str:
        """Such as `2 rows (lines 4, 9)`."""
        plural = "s" if self.count > 1 else ""
        first = self.first_places[0]
        if first.file:
            places = ", ".join(map(str, self.first_places))
        else:
            positions = ", ".join(str(place.position) for place in self.first_places)
            places = f"{first.unit}{plural} {positions}"
        more = ", ..." if self.count > len(self.first_places) else ""
        return f"{self.count:,} row{plural} ({places}{more})"


@dataclass(kw_only=True)
class Reading:
    """What was taken from some files. It is complete once their rows have been read.

    Until then, `task` can still go from single to multi, and a later file can add `columns`.
    Formats with no columns of their own leave `text_columns` and `label_columns` empty.
    """

    source: str
    format: str = ""
    columns: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    weight_column: str | None = None
    by_content: tuple[str, ...] = ()  # the columns that were not chosen by their names
    is_labelled: bool = False  # otherwise only texts are read, and `task` means nothing
    task: str = "single"
    soft: bool = False
    label_names: tuple[str, ...] = ()
    merged: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, Skipped] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    on_note: Callable[[str], None] | None = None  # is told of each later note

    @property
    def n_skipped(self) -> int:
        return sum(skipped.count for skipped in self.skipped.values())

    def skip(self, reason: str, file: str, unit: str, position: int | str) -> None:
        if reason not in self.skipped:
            self.skipped[reason] = Skipped()
        self.skipped[reason].add(file, unit, position)

    def describe_skipped(self) -> list[str]:
        """One phrase for each reason, such as `2 rows (lines 4, 9): no label`."""
        return [f"{skipped}: {reason}" for reason, skipped in self.skipped.items()]

    def no_text_error(self) -> DataError:
        """For a reading in which every row was left out."""
        reasons = "".join(f" Skipped {phrase}." for phrase in self.describe_skipped())
        advice = " To read another column, pass --text-column." if self.text_columns else ""
        return DataError(f"{self.source} has no text that can be read.{reasons}{advice}")

    def note(self, sentence: str) -> None:
        self.notes.append(sentence)
        if self.on_note:
            self.on_note(sentence)
