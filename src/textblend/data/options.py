"""What a caller can say about the files to be read."""

from dataclasses import dataclass

from textblend.errors import ConfigError
from textblend.runtime.model_file import TASKS


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is left out is told from the files."""

    format: str | None = None
    encoding: str = "utf-8"
    text_columns: tuple[str, ...] = ()  # several are joined
    label_columns: tuple[str, ...] = ()  # several: a column of numbers for each label
    weight_column: str | None = None
    task: str | None = None
    soft: bool = False  # the label columns hold probabilities
    no_header: bool = False  # the columns are then named 1, 2, ...
    merge_labels: bool = True
    mix_splits: bool = False  # read training and held-out files as one, rather than refuse
    # A model's or a training file's labels. For a score, the name of its column.
    known_labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS):
            raise ConfigError(f"Unknown --task {self.task!r}. Choose from {', '.join(TASKS)}.")
        if self.soft and self.task == "score":
            raise ConfigError("Give --soft for probabilities or --task score, not both.")
