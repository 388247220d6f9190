"""Check that a model can be trained on the examples, and hold out the validation rows."""

import dataclasses

from textblend.data.examples import Examples, shares
from textblend.data.split import split_examples, strata, without_repeats
from textblend.errors import DataError
from textblend.limits import MAX_LABELS
from textblend.progress import Reporter
from textblend.runtime.model import Model
from textblend.supervised.dataset import Dataset
from textblend.tasks import TASKS
from textblend.text.near_copies import group_near_copies

_MAX_SCORE = 1e8  # a model file's weights stay under ten times this
_MIN_VALID, _MAX_VALID = 100, 20_000
_MAX_VALID_LOGITS = 10_000_000


def hold_out(
    examples: Examples,
    valid: Examples | None,
    *,
    seed: int,
    reporter: Reporter,
    start: Model | None = None,
) -> tuple[Examples, Examples]:
    """Return the training and the validation rows. `start` is a model to train further.

    No validation row is a near copy of a training row, or of another with the same label.
    """
    examples = _without_zero_weights(examples, reporter)
    known = _check_learnable(examples, start)
    if valid is not None:
        valid = _without_zero_weights(valid, reporter)
        _check_validation_labels(valid, known, reporter)
        examples, valid = _without_training_rows(examples, valid, reporter)
    if not valid:
        examples, valid = split_examples(examples, seed=seed)
        if not set(valid.groups or ()).isdisjoint(examples.groups or ()):
            reporter.notice(
                "Each label's texts are near copies of one another, so validation cannot say "
                "how the model does on other wording. Add more varied rows."
            )
    return examples, without_repeats(valid, reporter.notice)


def keep_whole(examples: Examples, reporter: Reporter) -> Examples:
    """Check the rows for cross-validation, which holds none out, and group their near copies."""
    examples = _without_zero_weights(examples, reporter)
    _check_learnable(examples, None)
    groups = group_near_copies(examples.texts, strata(examples)).tolist()
    return dataclasses.replace(examples, groups=groups)


def limit_validation(
    dataset: Dataset, fixed: int | None, affordable: int, reporter: Reporter
) -> Dataset:
    """Keep the `fixed` number of validation rows, or as many as time and memory allow."""
    most = min(_MAX_VALID, _MAX_VALID_LOGITS // dataset.n_classes)
    n_valid = min(fixed or min(max(affordable, _MIN_VALID), most), len(dataset.valid))
    if n_valid < len(dataset.valid):
        reporter.info(f"Scoring on {n_valid:,} of the validation rows.")
    return dataset.with_n_valid(n_valid, most)


def _without_training_rows(
    examples: Examples, valid: Examples, reporter: Reporter
) -> tuple[Examples, Examples]:
    """Group near copies across both, and drop the validation rows that copy a training row."""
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


def _without_zero_weights(examples: Examples, reporter: Reporter) -> Examples:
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
    """Refuse rows that nothing can be learnt from. Return the labels that the model will have."""
    if not examples:
        raise DataError("There are no labelled rows to train on.")
    if start is not None and start.task != examples.task:
        raise DataError(f"The model's task is {start.task}, but the data's is {examples.task}.")
    first = examples.targets[0]
    if start is None and all(target == first for target in examples.targets):
        if not TASKS[examples.task].has_labels:
            raise DataError(f"Every row has the score {first}. A model needs at least two.")
        names = " and ".join(map(repr, shares(first))) or "at all"
        raise DataError(
            f"Every row has {'the' if shares(first) else 'no'} label {names}. "
            "A classifier needs at least two labels to tell apart."
        )
    if not TASKS[examples.task].has_labels:
        if any(abs(score) > _MAX_SCORE for score in examples.targets if isinstance(score, float)):
            raise DataError(f"Scores must be within ±{_MAX_SCORE:,.0f}. Scale them down.")
        return set()
    labels = _labels(examples).union(map(str, start.labels if start else ()))
    if len(labels) > MAX_LABELS:
        raise DataError(f"There are {len(labels):,} labels. The limit is {MAX_LABELS:,}.")
    return labels


def _check_validation_labels(valid: Examples, known: set[str], reporter: Reporter) -> None:
    if not TASKS[valid.task].has_labels:
        return
    found = _labels(valid)
    columns = set(map(str, valid.label_names))
    if TASKS[valid.task].is_multi_label and columns and (missing := known - columns):
        raise DataError(f"The validation rows have no column for the label {min(missing)!r}.")
    if not (unknown := found - known):
        return
    if TASKS[valid.task].is_multi_label:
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
