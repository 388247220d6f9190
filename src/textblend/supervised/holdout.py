"""Checking that examples can be learnt, and settling which of them are for validation."""

import dataclasses

from textblend.data.examples import Examples, shares
from textblend.data.split import split_examples, strata, without_repeats
from textblend.errors import DataError
from textblend.limits import MAX_LABELS
from textblend.progress import Reporter
from textblend.runtime.model import Model
from textblend.text.near_copies import group_near_copies

_MAX_SCORE = 1e8  # a model file's weights stay under ten times this


def hold_out(
    examples: Examples,
    valid: Examples | None,
    *,
    seed: int,
    reporter: Reporter,
    start: Model | None = None,
) -> tuple[Examples, Examples]:
    """Training and validation rows. `start` is the model to be trained further, if any.

    No validation row is a near copy of a training row, or of another with the same label.
    """
    examples = _with_weight(examples, reporter)
    known = _check_learnable(examples, start)
    if valid is not None:
        valid = _with_weight(valid, reporter)
        _check_labels(valid, known, reporter)
        examples, valid = _without_training_rows(examples, valid, reporter)
    if not valid:
        examples, valid = split_examples(examples, seed=seed)
        if not set(valid.groups or ()).isdisjoint(examples.groups or ()):
            reporter.notice(
                "Each label's texts are near copies of one another, so validation cannot say "
                "how the model does on other wording. Add more varied rows."
            )
    return examples, without_repeats(valid, reporter.notice)


def _without_training_rows(
    examples: Examples, valid: Examples, reporter: Reporter
) -> tuple[Examples, Examples]:
    """Both with their groups, and `valid` without the groups that have a training row."""
    labels = strata(examples) + strata(valid)
    groups = group_near_copies(examples.texts + valid.texts, labels).tolist()
    trained, others = groups[: len(examples)], groups[len(examples) :]
    seen = set(trained)
    kept = dataclasses.replace(valid, groups=others).take(
        row for row, group in enumerate(others) if group not in seen
    )
    if len(kept) < len(valid):
        reporter.notice(
            f"Left out {len(valid) - len(kept):,} validation rows that are copies or near copies "
            "of training rows." + ("" if kept else " A tenth of the data is held out instead.")
        )
    return dataclasses.replace(examples, groups=trained), kept


def _with_weight(examples: Examples, reporter: Reporter) -> Examples:
    if examples.weights is None or all(examples.weights):
        return examples
    kept = examples.take(row for row, weight in enumerate(examples.weights) if weight)
    if not kept:
        raise DataError("Every row has a weight of 0.")
    reporter.notice(f"Left out {len(examples) - len(kept):,} rows with a weight of 0.")
    return kept


def _labels(examples: Examples) -> set[str]:
    return set(map(str, examples.labels()))


def _check_learnable(examples: Examples, start: Model | None) -> set[str]:
    """Returns the labels that the model will have."""
    if not examples:
        raise DataError("There are no labelled rows to train on.")
    if start is not None and start.task != examples.task:
        raise DataError(f"The model's task is {start.task}, but the data's is {examples.task}.")
    first = examples.targets[0]
    if start is None and all(target == first for target in examples.targets):
        if examples.task == "score":
            raise DataError(f"Every row has the score {first}. A model needs at least two.")
        names = " and ".join(map(repr, shares(first))) or "at all"
        raise DataError(
            f"Every row has {'the' if shares(first) else 'no'} label {names}. "
            "A classifier needs at least two labels to tell apart."
        )
    if examples.task == "score":
        if any(abs(score) > _MAX_SCORE for score in examples.targets if isinstance(score, float)):
            raise DataError(f"Scores must be within ±{_MAX_SCORE:,.0f}. Scale them down.")
        return set()
    labels = _labels(examples).union(map(str, start.labels if start else ()))
    if len(labels) > MAX_LABELS:
        raise DataError(f"There are {len(labels):,} labels. The limit is {MAX_LABELS:,}.")
    return labels


def _check_labels(valid: Examples, known: set[str], reporter: Reporter) -> None:
    if valid.task == "score":
        return
    found = _labels(valid)
    columns = set(map(str, valid.label_names))
    if valid.task == "multi" and columns and (missing := known - columns):
        raise DataError(f"The validation rows have no column for the label {min(missing)!r}.")
    if not (unknown := found - known):
        return
    if valid.task == "multi":
        reporter.notice(
            f"Validation ignores {len(unknown):,} labels that no training row has, "
            f"such as {min(unknown)!r}."
        )
        return
    n_unknown = sum(str(label) in unknown for label in strata(valid))
    problem = f"a label that no training row has, such as {min(unknown)!r}"
    if n_unknown == len(valid):
        raise DataError(f"Every validation row has {problem}.")
    if n_unknown:
        reporter.notice(
            f"{n_unknown:,} validation rows have {problem}. Any answer to them counts as wrong."
        )
