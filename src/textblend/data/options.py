"""What a caller can say about how data is to be read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from textblend.errors import ConfigError
from textblend.tasks import SCORE, TASKS

# One column or several. A data frame's columns may be named by numbers.
ColumnNames = str | int | Iterable[str | int] | None


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is not given here is inferred from the data."""

    format: str | None = None
    encoding: str = "utf-8"
    text_columns: tuple[str, ...] = ()  # several are joined into one text
    label_columns: tuple[str, ...] = ()  # several means a column of numbers for each label
    weight_column: str | None = None
    task: str | None = None
    soft: bool = False  # the label columns hold probabilities
    no_header: bool = False  # the columns are then named 1, 2, ...
    merge_labels: bool = True  # treat spellings such as `Spam` and `spam` as one label
    mix_splits: bool = False  # read training and held-out files together, rather than refuse
    # The labels of a model or of the training data. For a score, the name of its column.
    known_labels: tuple[str, ...] = ()
    matrix_labels: tuple[str, ...] = ()  # of a matrix's columns, if not `known_labels`

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS):
            raise ConfigError(f"Unknown --task {self.task!r}. Choose from {', '.join(TASKS)}.")
        if self.soft and self.task == SCORE.name:
            raise ConfigError("Give --soft for probabilities or --task score, not both.")

    @classmethod
    def from_arguments(
        cls,
        *,
        text_column: ColumnNames = None,
        label_column: ColumnNames = None,
        weight_column: str | int | None = None,
        task: str | None = None,
        soft: bool = False,
        no_header: bool = False,
        keep_label_spellings: bool = False,
        encoding: str | None = None,
        format: str | None = None,
        known_labels: Iterable[object] = (),
    ) -> Self:
        """The options for the keyword arguments of a public function, or a command's flags."""
        return cls(
            format=format,
            encoding=cls.encoding if encoding is None else encoding,
            text_columns=_as_names(text_column),
            label_columns=_as_names(label_column),
            weight_column=None if weight_column is None else str(weight_column),
            task=task,
            soft=soft,
            no_header=no_header,
            merge_labels=not keep_label_spellings,
            known_labels=tuple(map(str, known_labels)),
        )


def _as_names(columns: ColumnNames) -> tuple[str, ...]:
    if columns is None:
        return ()
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return (str(columns),)
    return tuple(map(str, columns))
