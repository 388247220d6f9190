"""Labelled texts in memory, whatever the kind of label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from textblend.runtime.model import Label

# What a text should get. The task decides which forms can occur:
#   single: a label, or a mapping from labels to probabilities that sum to 1
#   multi:  a tuple of labels, or a mapping from labels to independent probabilities
#   score:  a finite float
# A mapping leaves out the labels whose probability is 0.
Target = Label | tuple[Label, ...] | Mapping[Label, float] | float
Example = tuple[str, Target, float]  # text, target, weight


@dataclass(frozen=True, kw_only=True)
class Examples:
    texts: list[str]
    targets: list[Target]
    task: str = "single"
    weights: list[float] | None = None
    # Labels that columns gave their names to, in order. For a score, the one name of its column.
    label_names: tuple[Label, ...] = ()
    groups: list[int] | None = None  # of near copies, once they have been worked out

    def __len__(self) -> int:
        return len(self.texts)

    def labels(self) -> list[Label]:
        """Those that columns name, then any others in sorted order. For a score, its name."""
        if self.task == "score":
            return list(self.label_names or ["score"])
        found = {label for target in self.targets for label in shares(target)}
        return list(dict.fromkeys([*self.label_names, *sorted(found)]))

    def take(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        return replace(
            self,
            texts=[self.texts[row] for row in rows],
            targets=[self.targets[row] for row in rows],
            weights=self.weights and [self.weights[row] for row in rows],
            groups=self.groups and [self.groups[row] for row in rows],
        )


def shares(target: Target) -> Mapping[Label, float]:
    """The probability of each label that a single- or multi-label target mentions."""
    if isinstance(target, str | int):
        return {target: 1.0}
    if isinstance(target, tuple):
        return dict.fromkeys(target, 1.0)
    if isinstance(target, float):
        raise TypeError("a score has no labels")
    return target


def held_labels(target: Target) -> list[Label]:
    """The labels that are at least as likely as not."""
    return [label for label, share in shares(target).items() if share >= 0.5]
