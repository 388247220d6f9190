"""Checking that examples can be learnt, and settling which of them are for validation."""

from textblend.data.examples import Examples, shares
from textblend.data.split import split_examples
from textblend.errors import DataError
from textblend.limits import MAX_LABELS
from textblend.runtime.model import Model
from textblend.training.clock import Reporter

_MAX_SCORE = 1e8  # a model file's weights stay under ten times this


def hold_out(
    examples: Examples,
    valid: Examples | None,
    *,
    seed: int,
    reporter: Reporter,
    start: Model | None = None,
) -> tuple[Examples, Examples]:
    """Training and validation rows. `start` is the model to be trained further, if any."""
    examples = _with_weight(examples, reporter)
    known = _check_learnable(examples, start)
    if valid is None:
        return split_examples(examples, seed=seed)
    valid = _with_weight(valid, reporter)
    if valid.task == "single":
        valid = _with_known_labels(valid, known, reporter)
    elif (
        valid.task == "multi"
        and valid.label_names
        and (missing := known - set(map(str, valid.label_names)))
    ):
        raise DataError(f"The validation rows have no column for the label {min(missing)!r}.")
    elif valid.task == "multi" and (unknown := _labels(valid) - known):
        reporter.notice(
            f"Validation ignores {len(unknown):,} labels that no training row has, "
            f"such as {min(unknown)!r}."
        )
    if shared := set(valid.texts).intersection(examples.texts):
        reporter.notice(
            f"{len(shared):,} validation texts are also training texts, which flatters the scores."
        )
    return examples, valid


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


def _with_known_labels(valid: Examples, known: set[str], reporter: Reporter) -> Examples:
    unknown = _labels(valid) - known
    if not unknown:
        return valid
    usable = valid.take(
        row for row, t in enumerate(valid.targets) if unknown.isdisjoint(map(str, shares(t)))
    )
    problem = f"a label that no training row has, such as {min(unknown)!r}"
    if not usable:
        raise DataError(f"Every validation row has {problem}.")
    if len(usable) < len(valid):
        reporter.notice(f"Left out {len(valid) - len(usable):,} validation rows with {problem}.")
    return usable
