"""Labelled texts, in the form that training and evaluation take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from textblend.runtime.model import Label
from textblend.tasks import SINGLE, TASKS

# The right answer for a text. The task decides which forms can occur:
#   single: a label, or a mapping from labels to probabilities that sum to 1
#   multi:  a tuple of labels, or a mapping from labels to independent probabilities
#   score:  a finite float
# A mapping leaves out the labels whose probability is 0.
Target = Label | tuple[Label, ...] | Mapping[Label, float] | float
Example = tuple[str, Target, float]  # text, target, weight


@dataclass(frozen=True, kw_only=True)
class Examples:
    """A dataset in memory. Row `i` is `texts[i]`, `targets[i]` and perhaps `weights[i]`."""

    texts: list[str]
    targets: list[Target]
    task: str = SINGLE.name
    weights: list[float] | None = None
    # The labels that have a column each, in order. For a score, the name of its one column.
    label_names: tuple[Label, ...] = ()
    groups: list[int] | None = None  # each row's group of near copies, if already computed

    def __len__(self) -> int:
        return len(self.texts)

    def labels(self) -> list[Label]:
        """`label_names`, followed by any other labels in sorted order. For a score, its name."""
        if not TASKS[self.task].has_labels:
            return list(self.label_names or ["score"])
        found = {label for target in self.targets for label in shares(target)}
        others = sorted(found, key=lambda label: (isinstance(label, str), label))
        return list(dict.fromkeys([*self.label_names, *others]))

    def take(self, rows: Iterable[int]) -> Self:
        """The examples at these indices."""
        rows = list(rows)
        return replace(
            self,
            texts=[self.texts[row] for row in rows],
            targets=[self.targets[row] for row in rows],
            weights=self.weights and [self.weights[row] for row in rows],
            groups=self.groups and [self.groups[row] for row in rows],
        )

    def renamed(self, names: Mapping[Label, Label]) -> Self:
        """The same examples, with each label that is a key of `names` replaced by its value."""

        def rename(target: Target) -> Target:
            if isinstance(target, tuple):
                return tuple(names.get(label, label) for label in target)
            if isinstance(target, Mapping):
                return {names.get(label, label): value for label, value in target.items()}
            return target if isinstance(target, float) else names.get(target, target)

        label_names = tuple(names.get(label, label) for label in self.label_names)
        return replace(self, targets=list(map(rename, self.targets)), label_names=label_names)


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
