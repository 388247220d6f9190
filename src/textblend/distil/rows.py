"""The rows that a run learns from: label raw texts if need be, and set apart those out of scope."""

import dataclasses
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from textblend.data.descriptions import spellings_of
from textblend.data.examples import Examples, Target, held_labels
from textblend.data.split import strata
from textblend.data.training_data import like_training_rows
from textblend.distil.checks import check_task
from textblend.distil.scope.term import Outside
from textblend.labelling.raw_texts import Request, label_raw_texts
from textblend.runtime.model import Label
from textblend.settings import Settings
from textblend.tasks import TASKS
from textblend.text.near_copies import group_near_copies
from textblend.training.clock import Clock


@dataclass(frozen=True)
class Rows:
    train: Examples
    valid: Examples | None
    unlabelled: Sequence[str]
    outside: Outside
    teacher: object  # an LLM has made way for the default teacher, which learns from its answers
    settings: Settings
    are_made: bool  # the teacher gave the training rows their labels


def gather_rows(
    examples: Examples,
    valid: Examples | None,
    unlabelled: Sequence[str],
    request: Request | None,
    teacher: object,
    settings: Settings,
    clock: Clock,
    device: torch.device,
) -> Rows:
    """With no `request`, nothing is labelled."""
    label, made = settings.out_of_scope, None
    examples, outside = _set_apart(examples, label)
    if request:
        request = dataclasses.replace(request, outside=tuple(outside))
        if TASKS[examples.task].is_exclusive:
            for name in spellings_of(label, request.descriptions):
                outside += request.descriptions[name].examples
        taken = {*examples.texts, *outside, *(valid.texts if valid else ())}
        raw = [text for text in unlabelled if text not in taken]
        made = label_raw_texts(examples, raw, request, teacher, settings, clock, device)
    if made:
        given = set(examples.texts)
        examples, more = _set_apart(made.examples, label)
        outside, unlabelled, teacher = outside + more, made.unlabelled, made.teacher
        name = teacher if isinstance(teacher, str) else settings.teacher
        settings = settings.changed(teacher=name, **made.decisions)
        check_task(settings, examples)
        if valid:
            valid = like_training_rows(valid, examples)
            examples = _without_copies(examples, valid, given)
    valid, valid_outside = _set_apart(valid, label) if valid else (valid, [])
    if request and label is not None and not outside and TASKS[examples.task].is_exclusive:
        clock.reporter.notice(f"No training row has the out-of-scope label {label!r:.60}.")
    random.Random(settings.seed).shuffle(outside)
    both = Outside(list(dict.fromkeys(outside)), valid_outside)
    return Rows(examples, valid, unlabelled, both, teacher, settings, bool(made))


def _without_copies(examples: Examples, valid: Examples, given: set[str]) -> Examples:
    """Drop the teacher's rows that are near copies of validation rows, which are worth far more."""
    labels = strata(examples) + strata(valid)
    groups = group_near_copies(examples.texts + valid.texts, labels).tolist()
    held_out = set(groups[len(examples) :])
    rows = enumerate(examples.texts)
    kept = examples.take(row for row, text in rows if text in given or groups[row] not in held_out)
    return kept or examples


def _set_apart(examples: Examples, label: Label | None) -> tuple[Examples, list[str]]:
    """The rows without the out-of-scope `label`, and the texts that had it.

    In a multi-label task those rows stay, as examples of having no label.
    """
    if label is None or not TASKS[examples.task].has_labels:
        return examples, []
    same = set(map(str, spellings_of(label, examples.labels())))

    def without(target: Target) -> Target:
        if isinstance(target, tuple):
            return tuple(each for each in target if str(each) not in same)
        if isinstance(target, str | int | float):
            return target
        kept = {each: share for each, share in target.items() if str(each) not in same}
        total = sum(kept.values()) if TASKS[examples.task].is_exclusive else 1
        return {each: share / total for each, share in kept.items()}

    is_outside = [
        TASKS[examples.task].is_exclusive and not same.isdisjoint(map(str, held_labels(target)))
        for target in examples.targets
    ]
    inside = examples.take(row for row, is_out in enumerate(is_outside) if not is_out)
    inside = dataclasses.replace(
        inside,
        targets=list(map(without, inside.targets)),
        label_names=tuple(each for each in inside.label_names if str(each) not in same),
    )
    return inside, [text for text, is_out in zip(examples.texts, is_outside, strict=True) if is_out]
